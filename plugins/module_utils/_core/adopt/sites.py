"""Group running servers into sites, and find which is a leaf of which."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from ..audit.network import AccountNode, LeafConnection, Network
from ..audit.outline import GLOBAL_ACCOUNT, Outline
from ..audit.report import Running
from ..base import graphs
from ..base.errors import listing
from ..jetstream.snapshot import AccountSnapshot
from ..nats.schema import JSON, NAME_PATTERN
from ..topology import derived_names
from ..topology.objects import Place


class RunningSites:
    """`live` holds each account that was listed, and `leaves` the connection of each account that a site binds."""

    def __init__(self, hosts: Sequence[Running], left_out: list[str]) -> None:
        self._left_out = left_out
        self.network = Network(host.config for host in hosts)
        self.members = _grouped(hosts)
        self._site_of = {host.config.name: name for name, members in self.members.items() for host in members}
        self.declared = {name: self._declare(name, members) for name, members in self.members.items()}
        self.live: dict[Place, AccountSnapshot] = {
            Place(name, account): live
            for name, members in self.members.items()
            for host in reversed(members)
            for account, live in host.accounts.items()
            if account in self.declared[name]["accounts"]
        }
        self.leaves: dict[Place, LeafConnection] = {}
        self._bind_leaves()
        left_out += self._blind_spots()

    def place(self, side: AccountNode) -> Place:
        return Place(self._site_of[side.config.name], side.name)

    def config(self, site: str) -> Outline:
        return self.members[site][0].config

    def with_jetstream(self) -> list[Place]:
        return [
            Place(name, account.name)
            for name, site in self.declared.items()
            for account in self.config(name).accounts
            if account.jetstream and account.name in site["accounts"]
        ]

    def _declare(self, name: str, members: Sequence[Running]) -> JSON:
        config, accounts = members[0].config, {}
        for account in config.accounts:
            is_unused = account.name == GLOBAL_ACCOUNT and not account.jetstream
            if not re.fullmatch(NAME_PATTERN, account.name):
                self._left_out.append(f"Account {account.name} of {name}: a topology cannot hold this name.")
            elif account.name != config.system_account and not is_unused:
                key = {"key": account.key} if account.key else {}
                accounts[account.name] = {**key, **({} if account.jetstream else {"jetstream": False})}
        clusters: JSON = {}
        for host in members:
            clusters.setdefault(host.config.cluster, {"hosts": []})["hosts"].append(host.config.name)
        site: JSON = {"clusters": clusters} if len(clusters) > 1 else clusters[config.cluster]
        site.update({"auth": "operator"} if config.has_operator else {})
        site.update({"domain": config.domain} if config.domain else {})
        if running := [live.version for host in members for live in host.accounts.values()]:
            site["version"] = str(min(running))
        if config.system_account not in ("", "SYS") or "SYS" in accounts:
            site["system_account"] = config.system_account or "$SYS"
        return {**site, "accounts": accounts if any(accounts.values()) else list(accounts)}

    def _bind_leaves(self) -> None:
        found: dict[str, dict[tuple[str, Place], LeafConnection]] = defaultdict(dict)
        for connection in (hop.connection for hop in self.network.hops if hop.upward):
            if connection and connection.leaf and connection.hub:
                leaf, hub = self.place(connection.leaf), self.place(connection.hub)
                if all(end.account in self.declared[end.site]["accounts"] for end in (leaf, hub)):
                    found[leaf.site][leaf.account, hub] = connection
                elif leaf.account != self.config(leaf.site).system_account:
                    self._left_out.append(f"The leaf connection from {leaf} to {hub}: an account of it is left out.")
            elif connection and connection.leaf and connection.remote:
                self._left_out.append(
                    f"The leaf connection from {self.place(connection.leaf)} to {listing(connection.remote.hosts)}: "
                    "no config that was read has its user."
                )
        owners: dict[str, str] = {}
        for site, connections in found.items():
            ((main, _count),) = Counter(hub.site for _account, hub in connections).most_common(1)
            domain = self.config(site).domain
            if domain and (domain == self.config(main).domain or owners.setdefault(domain, site) != site):
                self._left_out.append(f"That {site} is a leaf: its hub or another leaf has the domain {domain} too.")
                continue
            bindings: dict[str, str] = {}
            for (account, hub), connection in connections.items():
                if hub.site != main or account in bindings or hub.account in bindings.values():
                    self._left_out.append(
                        f"The leaf connection from {site}/{account} to {hub}: a site has one hub, and each account "
                        "one connection to it."
                    )
                else:
                    bindings[account], self.leaves[Place(site, account)] = hub.account, connection
            self.declared[site]["leaf_of"] = {"site": main, "accounts": bindings, **self._way_in(site, main)}

    def _way_in(self, leaf: str, hub: str) -> JSON:
        remotes = [one.remote for place, one in self.leaves.items() if place.site == leaf and one.remote]
        way: JSON = {"transport": "websocket"} if any(remote.over_websocket for remote in remotes) else {}
        if "clusters" in self.declared[hub] and len(self.members[leaf]) > 1:
            # A cluster of leaves has to name one, although a spliced config keeps its own URLs.
            hosts = {name for remote in remotes for name in remote.hosts}
            nodes = [host.config for host in self.members[hub]]
            way["cluster"] = next((node for node in nodes if node.name in hosts), nodes[0]).cluster
        return way

    def _blind_spots(self) -> Iterator[str]:
        for place in self.with_jetstream():
            if place not in self.live:
                yield f"The streams of {place}: nats_audit_logins has no login for this account."
        joined = {end for leaf in self.leaves for end in (leaf.site, self.declared[leaf.site]["leaf_of"]["site"])}
        for name, members in self.members.items():
            config = members[0].config
            if len(members) == 1 and (config.cluster or any(live.clustered for live in members[0].accounts.values())):
                yield f"The other nodes of the cluster of {config.name}: add them to the hosts of site {name}."
            unread = {one for host in members for one in host.config.gateways} - {
                host.config.cluster for host in members
            }
            if unread:
                yield f"The clusters {listing(sorted(unread))} behind the gateways of {name}: no config was read."
            if name in joined and config.jetstream and not config.domain:
                yield f"That {name} has no domain: a topology gives it one, so no link can read from it across a leaf."
            yield from (f"Part of {name}: {found.message}" for found in config.findings if found.code == "not_audited")
        for hop in self.network.hops:
            for passage in hop.toward.passages:
                if ".CONSUMER.MSG.NEXT." in passage.subject:
                    site = self._site_of[passage.rule.location.config]
                    yield f"The readers that use {passage.subject} at {site}: their grants stay in your config."


def _grouped(hosts: Sequence[Running]) -> dict[str, list[Running]]:
    """Edges often share a cluster name, so a cluster is the servers that agree in their domain as well."""
    systems: dict[tuple[object, ...], list[Running]] = defaultdict(list)
    # A gateway block need not name every cluster, so a supercluster is all that its nodes name between them.
    named = [(host.config.cluster, other) for host in hosts for other in host.config.gateways]
    supercluster = graphs.components([*named, *((second, first) for first, second in named)])
    for host in sorted(hosts, key=lambda host: host.config.name):
        config = host.config
        system = supercluster[config.cluster] if config.gateways else config.cluster
        systems[(system, config.domain) if config.cluster else (config.name,)].append(host)
    sites: dict[str, list[Running]] = {}
    for members in systems.values():
        config = members[0].config
        shared_name = (config.gateways and config.domain) or config.cluster
        name = stem = derived_names.token(shared_name if len(members) > 1 else config.name).lstrip("_-")[:100] or "site"
        while name in sites:
            name = f"{stem}-{len(sites) + 1}" if name == stem else f"{name}-2"
        sites[name] = members
    return sites
