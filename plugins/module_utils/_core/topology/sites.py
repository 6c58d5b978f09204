"""Turn declared sites into single ones, and resolve addresses that name a fleet."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

from ..base.errors import Problems, suggest
from ..nats.endpoint import is_websocket
from ..nats.schema import JSON
from . import derived_names, retired_nodes, site_checks, size
from .model import Site
from .objects import Place

HostsOf = Callable[[Sequence[str]], Sequence[str]]
# A host's nats_site_name, or an empty text.
SiteNameOf = Callable[[str], str]
MEMBER_PLACEHOLDER = "{site}"


class DeclaredSites:
    """`remembered` names fleet members that hubs know, although this inventory does not hold them."""

    def __init__(
        self,
        declared: Mapping[str, JSON],
        hosts_of: HostsOf,
        remembered: Mapping[str, Iterable[str]],
        problems: Problems,
        site_name_of: SiteNameOf | None = None,
    ) -> None:
        self._site_name_of = site_name_of
        self.by_name: dict[str, Site] = {}
        self.fleets: dict[str, tuple[str, ...]] = {}
        self._declared = declared
        self._problems = problems
        self._leaves_of: dict[str, list[JSON]] = defaultdict(list)
        for leaf_of in (given["leaf_of"] for given in declared.values() if "leaf_of" in given):
            self._leaves_of[leaf_of["site"]].append(leaf_of)
        for name, given in sorted(declared.items()):
            site_checks.check(name, declared, problems)
            self._check_bindings(name, given)
            if "each" in given:
                self._add_fleet(name, given, hosts_of(given["each"]), remembered.get(name, ()))
            else:
                warn_of_placeholder(given, f"sites.{name}", problems)
                self._add_single(name, given, hosts_of)
        self._check_unique()

    def is_known(self, site: str) -> bool:
        return site in self._declared or site in self.by_name

    def places(self, site: str, account: str, path: str) -> list[Place] | None:
        """The accounts that an address stands for: one, or one for each member. None if it is mistaken."""
        if not self.is_known(site):
            self._problems.add(path, f"there is no site '{site}'.{suggest(site, self._declared)}")
            return None
        accounts = self._declared[site]["accounts"] if site in self._declared else self.by_name[site].accounts
        if account not in accounts:
            self._problems.add(path, f"site {site} has no account '{account}'.{suggest(account, accounts)}")
            return None
        return [Place(member, account) for member in self.fleets.get(site, (site,))]

    def _add_single(self, name: str, given: JSON, hosts_of: HostsOf) -> None:
        listed = {
            cluster: hosts_of(its["hosts"]) if "hosts" in its else ()
            for cluster, its in sorted(given.get("clusters", {}).items())
        }
        hosts = hosts_of(given["hosts"]) if "hosts" in given else sorted(chain(*listed.values()))
        path = f"sites.{name}.retired"
        retired = retired_nodes.find(given.get("retired", ()), hosts, hosts_of, path, self._problems)
        for part, its_hosts in (listed or {name: hosts}).items():
            if its_hosts and set(its_hosts) <= set(retired.hosts):
                self._problems.add(path, f"this leaves {part} without a host. Add new hosts, or retire fewer.")

        def staying(names: Sequence[str]) -> tuple[str, ...]:
            return tuple(host for host in names if host not in retired.hosts)

        self._add(
            name,
            name,
            given,
            hosts=staying(hosts),
            clusters={cluster: staying(its_hosts) for cluster, its_hosts in listed.items()},
            retired_nodes=retired.nodes,
            leaving_hosts=retired.hosts,
        )

    def _add_fleet(self, fleet: str, given: JSON, hosts: Sequence[str], remembered: Iterable[str]) -> None:
        member_of = {host: self._member_name(host) for host in hosts}
        retired = {member_of.get(name) or derived_names.token(name) for name in given.get("retired", ())}
        members: dict[str, tuple[str, ...]] = dict.fromkeys([*remembered, *retired], ())
        for host, member in member_of.items():
            if members.get(member):
                self._problems.add(
                    f"sites.{fleet}.each", f"{members[member][0]} and {host} would both be site {member}. Rename one."
                )
            members[member] = (host,)
        has_placeholder = MEMBER_PLACEHOLDER in str(given)
        if has_placeholder:
            size.require_within(size.of(given) * len(members), f"sites.{fleet}")
        for member in sorted(members):
            own = for_member(given, member) if has_placeholder else given
            if self.is_known(member):
                if members[member]:
                    self._problems.add(f"sites.{fleet}.each", f"there already is a site named {member}. Rename one.")
                del members[member]
            elif member in retired:
                self._add(member, fleet, own, retired_hosts=members[member], fleet=fleet, retired=True)
            else:
                self._add(member, fleet, own, hosts=members[member], fleet=fleet)
        self.fleets[fleet] = tuple(sorted(members))

    def _member_name(self, host: str) -> str:
        return derived_names.token((self._site_name_of(host) if self._site_name_of else "") or host)

    def _add(self, name: str, declared_as: str, given: JSON, **specific: Any) -> None:
        leaf_of, leaves = given.get("leaf_of", {}), self._leaves_of.get(name, ())
        of_clusters = (url for cluster in given.get("clusters", {}).values() for url in cluster.get("servers", ()))
        self.by_name[name] = Site(
            name=name,
            path=f"sites.{declared_as}",
            accounts=given["accounts"],
            servers=(*given.get("servers", ()), *of_clusters),
            domain=given.get("domain", name if leaf_of or leaves else ""),
            system_account=given.get("system_account", "SYS"),
            subject_format=given.get("subject_format", "auto"),
            version=given.get("version"),
            hub=leaf_of.get("site", ""),
            bindings=leaf_of.get("accounts", {}),
            allow=leaf_of.get("allow", {}),
            is_hub=bool(leaves),
            leaf_urls=tuple(given.get("leaf_urls", ())),
            run_on_host=given.get("run_on") == "host",
            tls=given.get("tls"),
            has_operator=given.get("auth") == "operator",
            hub_cluster=leaf_of.get("cluster", ""),
            over_websocket=bool(leaf_of) and self._uses_websocket(leaf_of),
            login=leaf_of.get("login", "password"),
            certificate_name=leaf_of.get("certificate_name", name),
            takes_websockets=any(map(self._uses_websocket, leaves)),
            takes_certificates=any(leaf.get("login") == "certificate" for leaf in leaves),
            **specific,
        )

    def _uses_websocket(self, leaf_of: JSON) -> bool:
        urls = self._declared.get(leaf_of["site"], {}).get("leaf_urls", ())
        by_default = "websocket" if urls and all(map(is_websocket, urls)) else "tcp"
        return bool(leaf_of.get("transport", by_default) == "websocket")

    def _check_bindings(self, name: str, given: JSON) -> None:
        leaf_of = given.get("leaf_of", {})
        hub = self._declared.get(leaf_of.get("site", ""))
        for local, remote in leaf_of["accounts"].items() if hub else ():
            path = f"sites.{name}.leaf_of.accounts.{local}"
            if local == given.get("system_account", "SYS") or remote == (hub or {}).get("system_account", "SYS"):
                self._problems.add(
                    path,
                    "with the system account shared, the leaf can reload its hub, and under one domain it joins the "
                    "hub's JetStream. Either is full trust in the leaf, which is not supported. Leave this out.",
                )
            else:
                self.places(name, local, path)
                self.places(leaf_of["site"], remote, path)

    def _check_unique(self) -> None:
        owners: dict[str, Site] = {}
        domains: dict[str, Site] = {}
        for site in self.by_name.values():
            if len(set(site.hosts)) < len(site.hosts):
                twice = next(host for host in site.hosts if site.hosts.count(host) > 1)
                self._problems.add(f"{site.path}.clusters", f"host {twice} is in two clusters. Keep it in one.")
            for host in site.hosts:
                if owners.setdefault(host, site) is not site:
                    self._problems.add(site.path, f"host {host} also belongs to {owners[host].path}. Keep it in one.")
            if (site.hub or site.is_hub) and domains.setdefault(site.domain, site) is not site:
                other = domains[site.domain].path
                self._problems.add(
                    f"{site.path}.domain",
                    f"{other} has the domain {site.domain} too. Change one. A JetStream that extends over a leaf is "
                    "not supported, since that leaf would be trusted with all of it.",
                )
        for site in self.by_name.values():
            for host in (host for host in site.leaving_hosts if host in owners):
                self._problems.add(
                    f"{site.path}.retired",
                    f"{host} also belongs to {owners[host].path}, and a retired host is stopped. Deploy its retirement "
                    "first. Then take it out of retired, and give it to the other site.",
                )


def warn_of_placeholder(settings: JSON, path: str, problems: Problems) -> None:
    """For a declaration that belongs to no fleet."""
    if MEMBER_PLACEHOLDER in str(settings):
        problems.warn(path, f"{MEMBER_PLACEHOLDER} stays as it is, since this is no fleet's. Write the name itself.")


def for_member(value: Any, member: str) -> Any:
    """A fleet's declaration, with the member's site name in place of `{site}`."""
    if isinstance(value, str):
        return value.replace(MEMBER_PLACEHOLDER, member)
    if isinstance(value, dict):
        return {for_member(key, member): for_member(item, member) for key, item in value.items()}
    return [for_member(item, member) for item in value] if isinstance(value, list) else value
