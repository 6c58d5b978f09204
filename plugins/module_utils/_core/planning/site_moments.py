"""Work out a site's load at three moments of a deploy, from the topology and from what is known of its servers."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ..cluster.state import Node, SiteState
from ..conf import store_limits
from ..deploy.messages import Inspection
from ..jetstream import compare
from ..jetstream.snapshot import AccountSnapshot
from ..nats import quotas
from ..nats.schema import JSON
from ..nats.server_tags import tags_in
from ..nats.versions import Version
from ..targets.whole_config import server_name
from ..topology.host_settings import Host
from ..topology.model import Site
from ..topology.objects import Address, Place, Stream
from .site_load import LoadedNode, LoadedStream, SiteLoad, peers_of

# An older server miscounts its reservations by a byte whenever a stream gains or loses its max_bytes. It reports a
# count below zero as nearly 2**64.
_BELIEVABLE = range(1024, 2**63)


@dataclass(frozen=True)
class SiteFacts:
    """What a run knows of one site. `validate` knows only the first four of these."""

    site: Site
    version: Version
    hosts: Mapping[str, Host]
    declared: Sequence[Stream]
    # The hosts that this run may change, each with its inspection. It is None if no host was looked at.
    inspections: Mapping[str, Inspection] | None = None
    state: SiteState | None = None
    # The site's accounts that answered, and the others that hold streams.
    live: Mapping[Place, AccountSnapshot] = field(default_factory=dict)
    unread: Collection[Place] = ()
    # The streams that the plan deletes, whether or not it creates them again.
    deleted: Collection[Address] = ()
    # Whether the plan deletes any of the site's messages.
    frees_bytes: bool = False


class SiteMoments:
    """A deploy changes the servers first and the streams afterwards, so a site passes through three loads."""

    def __init__(self, facts: SiteFacts) -> None:
        self._facts = facts
        self._site = facts.site
        self._running = facts.state.nodes if facts.state else {}
        self._is_hand_written = facts.site.is_hand_written(facts.hosts)
        self._present = self._present_streams()
        self._wanted = self._wanted_streams()
        self._accounts = self._declared_limits()
        self._nodes = self._found_nodes() if self._is_hand_written else self._own_nodes()

    def today(self, account_limits: Mapping[str, JSON]) -> SiteLoad:
        """The site as it is. `account_limits` has the live limits of accounts. The others count as declared."""
        nodes = [present for present, _wanted in self._nodes]
        streams = list(self._present.values())
        return SiteLoad(self._site.name, self._facts.version, nodes, streams, {**self._accounts, **account_limits})

    def meanwhile(self) -> SiteLoad:
        """Today's streams, once the servers have their new limits."""
        return self._load(list(self._present.values()))

    def afterwards(self) -> SiteLoad:
        """The site as the deploy leaves it."""
        load = self._load(list(self._wanted.values()))
        if self._may_free_bytes():
            return replace(load, nodes=[replace(node, used={}) for node in load.nodes])
        return load

    def _load(self, streams: Sequence[LoadedStream]) -> SiteLoad:
        """A replica on a node that has left the site needs a place on another."""
        nodes = [wanted for _present, wanted in self._nodes]
        names = {node.name for node in nodes}
        staying = [replace(one, peers=tuple(peer for peer in one.peers if peer in names)) for one in streams]
        return SiteLoad(self._site.name, self._facts.version, nodes, staying, self._accounts)

    def _may_free_bytes(self) -> bool:
        """Whether messages or replicas go, so that a node may store less than it does now."""
        pairs = ((one, self._wanted[address]) for address, one in self._present.items() if address in self._wanted)
        return self._facts.frees_bytes or any(
            wanted.peers != present.peers or wanted.number_of_peers < len(present.peers) for present, wanted in pairs
        )

    def _present_streams(self) -> dict[Address, LoadedStream]:
        present = {}
        for place, account in self._facts.live.items():
            for name, info in account.streams.items():
                address = Address(*place, name)
                peers = peers_of(info)
                present[address] = LoadedStream(address, info["config"], len(peers), peers)
        if not self._running:
            # Nothing tells what a stopped server holds, so it is taken to hold what is declared.
            for stream in self._facts.declared:
                if stream.address.place in self._facts.unread and not stream.absent:
                    present[stream.address] = replace(_created(stream), is_new=False)
        return present

    def _wanted_streams(self) -> dict[Address, LoadedStream]:
        facts = self._facts
        wanted = {address: one for address, one in self._present.items() if address not in facts.deleted}
        for stream in facts.declared:
            address = stream.address
            # The streams of an account that cannot be read are part of what the nodes report as reserved.
            if stream.absent or address.place in facts.unread:
                continue
            if address in wanted and stream.managed:
                wanted[address] = _updated(wanted[address], stream)
            elif address in self._present and stream.managed:
                wanted[address] = _created(replace(stream, defaults=self._present[address].config))
            elif address not in self._present and (stream.managed or address.place not in facts.live):
                wanted[address] = _created(stream)
        return wanted

    def _declared_limits(self) -> dict[str, JSON]:
        """The limits of someone else's servers are not ours to declare."""
        if self._site.servers:
            return {}
        hidden = self._facts.unread if self._running else ()
        return {
            name: quotas.declared(account.get("jetstream"))
            for name, account in self._site.accounts.items()
            if Place(self._site.name, name) not in hidden
        }

    def _own_nodes(self) -> list[tuple[LoadedNode, LoadedNode]]:
        """Each host of a site whose configs the collection writes, as it is and as it will be."""
        site = self._site
        inspections = self._facts.inspections
        nodes = []
        for name in site.hosts:
            host = self._facts.hosts[name]
            known_as = site.name if site.fleet else server_name(host)
            running = self._running.get(known_as)
            present = self._reported(running) if running else LoadedNode(known_as)
            present = replace(present, cluster=site.cluster_of(name)[0])
            if inspections is None:
                # The settings are empty only if they could not be read without the vault.
                tags = frozenset(tags_in(host.settings)) if host.settings else None
                nodes.append((present, replace(present, tags=tags, limits=store_limits.in_settings(host.settings))))
            elif name in inspections:
                on_disk = inspections[name].store_limits
                # A limit that leaves the config gives way to one that the server has yet to choose.
                chosen = {storage: limit for storage, limit in present.limits.items() if storage not in on_disk}
                limits = {**chosen, **store_limits.in_settings(host.settings)}
                wanted = replace(present, tags=frozenset(tags_in(host.settings)), limits=limits)
                nodes.append((replace(present, limits={**on_disk, **present.limits}), wanted))
            else:
                nodes.append((present, present))
        return nodes

    def _found_nodes(self) -> list[tuple[LoadedNode, LoadedNode]]:
        """Each server of a hand-written site, if all have answered. A single server will load its config on disk."""
        state = self._facts.state
        if state and len(state.nodes) < state.size:
            return []
        nodes = [self._reported(node) for node in self._running.values()]
        inspections = list((self._facts.inspections or {}).values())
        accounts = self._facts.live.values()
        if not nodes and accounts and inspections and not any(account.clustered for account in accounts):
            # Without a login to its system account, only a single server's config tells its limits.
            nodes = [LoadedNode(self._site.hosts[0], limits=inspections[0].store_limits)]
        if len(nodes) == len(inspections) == 1:
            return [(nodes[0], replace(nodes[0], limits={**nodes[0].limits, **inspections[0].store_limits}))]
        return [(node, node) for node in nodes]

    def _reported(self, node: Node) -> LoadedNode:
        stores = {storage: node.store(storage) for storage in store_limits.OPTIONS}
        unlisted = {storage: store.reserved for storage, store in stores.items()}
        is_clustered = bool(self._facts.state and self._facts.state.is_clustered)
        for stream in self._present.values():
            if node.name in stream.peers or not is_clustered:
                unlisted[stream.storage] -= stream.size
        return LoadedNode(
            node.name,
            node.cluster,
            frozenset(tag.lower() for tag in node.tags),
            {storage: store.limit for storage, store in stores.items()},
            {storage: store.used for storage, store in stores.items()},
            {storage: size for storage, size in unlisted.items() if size in _BELIEVABLE},
        )


def _created(stream: Stream) -> LoadedStream:
    config = {**stream.defaults, **stream.config}
    return LoadedStream(stream.address, config, config.get("num_replicas") or 1, is_new=True)


def _updated(present: LoadedStream, stream: Stream) -> LoadedStream:
    """A stream with a new placement is placed anew. One that lacks a peer today is not asked to find it."""
    config = {**present.config, **stream.config}
    replicas = config.get("num_replicas") or 1
    if stream.config.get("placement") and compare.differences(_placement(present.config), _placement(config)):
        return LoadedStream(stream.address, config, replicas)
    is_scaled = replicas != (present.config.get("num_replicas") or 1)
    return replace(present, config=config, number_of_peers=replicas if is_scaled else len(present.peers))


def _placement(config: JSON) -> JSON:
    return {"placement": config.get("placement")}
