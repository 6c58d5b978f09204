"""Turn declared sites into single ones, and resolve addresses that name a fleet."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from ..base.errors import Problems, suggest
from ..nats.schema import JSON
from . import derived_names, size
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
        self._hubs = {given["leaf_of"]["site"] for given in declared.values() if "leaf_of" in given}
        for name, given in sorted(declared.items()):
            self._check(name, given)
            if "each" in given:
                self._add_fleet(name, given, hosts_of(given["each"]), remembered.get(name, ()))
            else:
                warn_of_placeholder(given, f"sites.{name}", problems)
                self._add(name, name, given, hosts=tuple(hosts_of(given["hosts"])) if "hosts" in given else ())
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
        leaf_of = given.get("leaf_of", {})
        self.by_name[name] = Site(
            name=name,
            path=f"sites.{declared_as}",
            accounts=given["accounts"],
            servers=tuple(given.get("servers", ())),
            domain=given.get("domain", name if leaf_of or name in self._hubs else ""),
            system_account=given.get("system_account", "SYS"),
            subject_format=given.get("subject_format", "auto"),
            version=given.get("version"),
            hub=leaf_of.get("site", ""),
            bindings=leaf_of.get("accounts", {}),
            allow=leaf_of.get("allow", {}),
            is_hub=name in self._hubs,
            leaf_urls=tuple(given.get("leaf_urls", ())),
            run_on_host=given.get("run_on") == "host",
            tls=given.get("tls"),
            has_operator=given.get("auth") == "operator",
            **specific,
        )

    def _check(self, name: str, given: JSON) -> None:
        path, add = f"sites.{name}", self._problems.add
        if sum(key in given for key in ("hosts", "each", "servers")) != 1 or given.get("servers") == []:
            add(path, "give exactly one of hosts (a server or cluster), each (a fleet) and servers (someone else's).")
        if "each" in given and "domain" in given:
            add(f"{path}.domain", "each member of a fleet has its own domain, named after its host. Remove this.")
        if "retired" in given and "each" not in given:
            add(f"{path}.retired", "only a fleet has members to retire. Use each, or remove this.")
        if given.get("run_on") == "host" and "servers" in given:
            add(f"{path}.run_on", "a site with servers has no host to run on. Remove this.")
        if given.get("domain", name) in ("API", "ACK", "FC"):
            add(f"{path}.domain", "this domain would collide with the server's own $JS subjects. Choose another.")
        system = given.get("system_account", "SYS")
        if system in given["accounts"]:
            add(f"{path}.accounts", f"{system} is the system account, which holds no streams. Leave it out.")
        keys = {account: settings["key"] for account, settings in given["accounts"].items() if "key" in settings}
        if keys and given.get("auth") != "operator":
            add(
                f"{path}.accounts.{min(keys)}.key", "only accounts in JWTs have keys. Set auth: operator, or remove it."
            )
        if len(set(keys.values())) < len(keys):
            add(f"{path}.accounts", "two accounts have the same key. Correct one.")
        if "leaf_of" in given:
            self._check_leaf(name, given, f"{path}.leaf_of")

    def _check_leaf(self, name: str, given: JSON, path: str) -> None:
        add, hub_name = self._problems.add, given["leaf_of"]["site"]
        hub = self._declared.get(hub_name)
        if hub is None:
            add(f"{path}.site", f"there is no site '{hub_name}'.{suggest(hub_name, self._declared)}")
            return
        if "each" in hub:
            add(f"{path}.site", f"{hub_name} is a fleet, which cannot be a hub. Name a single site.")
        above = [name, hub_name]
        while above[-1] not in above[:-1] and "leaf_of" in self._declared.get(above[-1], {}):
            above.append(self._declared[above[-1]]["leaf_of"]["site"])
        if above[-1] == name:
            add(f"{path}.site", f"leaves form a circle ({' -> '.join(above)}). Remove one leaf_of.")
        bindings = given["leaf_of"]["accounts"]
        for local, remote in bindings.items():
            self.places(name, local, f"{path}.accounts.{local}")
            self.places(hub_name, remote, f"{path}.accounts.{local}")
        if not bindings or len(set(bindings.values())) < len(bindings):
            add(f"{path}.accounts", "connect at least one account, and each hub account at most once.")

    def _check_unique(self) -> None:
        owners: dict[str, Site] = {}
        domains: dict[str, Site] = {}
        for site in self.by_name.values():
            for host in site.hosts:
                if owners.setdefault(host, site) is not site:
                    self._problems.add(site.path, f"host {host} also belongs to {owners[host].path}. Keep it in one.")
            if (site.hub or site.is_hub) and domains.setdefault(site.domain, site) is not site:
                other = domains[site.domain].path
                self._problems.add(f"{site.path}.domain", f"{other} has the domain {site.domain} too. Change one.")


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
