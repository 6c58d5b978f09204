"""A site's nodes, and where its streams and consumers lie, as the nodes themselves report it in JSZ."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ..base import units
from ..jetstream import replicas, work
from ..nats.schema import JSON
from ..nats.server_tags import CLOSED_TAG
from ..nats.versions import Version
from ..topology import derived_names

_LATELY = 5 * units.SECOND


class Store(NamedTuple):
    """A node's file or memory store, in bytes."""

    limit: int = 0
    reserved: int = 0
    used: int = 0

    @property
    def room(self) -> int:
        """What the server counts as free when it places a stream."""
        return max(self.limit - max(self.reserved, self.used), 0)


@dataclass(frozen=True)
class Node:
    """A server that has answered, and that runs JetStream."""

    name: str
    version: Version
    cluster: str = ""
    tags: tuple[str, ...] = ()
    file: Store = field(default_factory=Store)
    memory: Store = field(default_factory=Store)
    # The prefix of the tags of which no two replicas of a stream may share one, such as `az:`.
    unique_tag: str = ""

    @property
    def is_closed(self) -> bool:
        return CLOSED_TAG in self.tags

    def store(self, storage: str) -> Store:
        return self.memory if storage == "memory" else self.file


class Peer(NamedTuple):
    """A member of a Raft group, as the group's leader sees it. A peer whose name is forgotten is named by its id."""

    id: str
    name: str
    is_current: bool = True
    # Whether it has answered the leader within the last few seconds.
    is_heard: bool = True
    # The servers take a minute or two to mark a killed node. Until then, they go on placing streams on it.
    is_marked_offline: bool = False
    # The nanoseconds since its last answer. This is 0 for a peer that has never answered, and for the leader itself.
    silent_for: int = 0


@dataclass(frozen=True)
class Group:
    """A stream, or a consumer of it, that at least one answering node holds. `account` is the server's id for it."""

    account: str
    stream: str
    consumer: str
    config: JSON
    # How many replicas it should have.
    replicas: int
    # Empty while no node that has answered leads it.
    leader: str
    peers: tuple[Peer, ...]
    # By node, the state of that node's own replica: a stream's `state`, or a consumer's `ack_floor`.
    held: Mapping[str, JSON]
    # Whether the server says that it is changing the group's peers. Only newer servers say so.
    is_changing: bool = False
    # The nodes whose replica of a stream lacks messages, and has stored none lately. Its leader may call it current.
    behind: tuple[str, ...] = ()

    @property
    def key(self) -> tuple[str, str, str]:
        return self.account, self.stream, self.consumer

    @property
    def nodes(self) -> tuple[str, ...]:
        return tuple(peer.name for peer in self.peers)

    @property
    def working_nodes(self) -> tuple[str, ...]:
        """The peers that hold the group, that keep up with it, and that its leader hears."""
        heard = (peer.name for peer in self.peers if peer.is_heard)
        return tuple(name for name in heard if name in self.held and name not in self.behind)

    @property
    def missing_replicas(self) -> int:
        # Only a stream is sure to name the number of replicas that the server has given it.
        wanted = min(self.replicas, len(self.peers)) if self.consumer else self.replicas
        return max(wanted - len(self.working_nodes), 0)

    @property
    def is_lease_record(self) -> bool:
        return self.stream == derived_names.work_record(work.MEMBERS)

    @property
    def is_moving(self) -> bool:
        return self.is_changing or len(self.peers) > self.replicas

    @property
    def storage(self) -> str:
        return str(self.config.get("storage", "file"))

    @property
    def max_bytes(self) -> int:
        """What a stream reserves on each of its nodes."""
        return int(max(self.config.get("max_bytes", 0), 0))

    @property
    def size(self) -> int:
        """The bytes that a stream holds, in its largest replica."""
        return int(max((state.get("bytes", 0) for state in self.held.values()), default=0))


@dataclass(frozen=True)
class SiteState:
    """`members` are the voters of the meta group. Only its leader lists them, so there are none without a leader."""

    nodes: Mapping[str, Node] = field(default_factory=dict)
    is_clustered: bool = False
    leader: str = ""
    members: tuple[Peer, ...] = ()
    # The size of the meta group, which every node knows.
    size: int = 0
    groups: tuple[Group, ...] = ()
    # The ids of the accounts that have JetStream.
    accounts: tuple[str, ...] = ()

    @property
    def streams(self) -> list[Group]:
        return [group for group in self.groups if not group.consumer]

    @property
    def down(self) -> list[Peer]:
        """The members that have not answered."""
        return [member for member in self.members if member.name not in self.nodes]

    @property
    def has_working_leader(self) -> bool:
        """Whether the site has a meta leader and a majority of answering nodes.

        A leader alone is no proof. One that has lost its majority goes on calling itself the leader for some seconds.
        """
        return bool(self.leader) and len(self.nodes) >= majority(self.size)

    @property
    def has_quorum(self) -> bool:
        """Whether the site is a single server, or a cluster with a working leader."""
        return not self.is_clustered or self.has_working_leader

    @property
    def left_out(self) -> list[str]:
        """The nodes that have answered, and that the meta leader does not count as members."""
        return [name for name in self.nodes if self.leader and not self.member(name)]

    @property
    def is_leased(self) -> bool:
        """Whether a run is changing the cluster, or a killed run has left the record of its lease."""
        return any(stream.is_lease_record for stream in self.streams)

    @property
    def replicas_for_a_lease(self) -> int:
        """How many replicas a new stream needs in order to work, even if the server puts some on dead nodes."""
        return 1 + 2 * sum(not member.is_marked_offline for member in self.down)

    def member(self, name: str) -> Peer | None:
        """Find a member by its server name or its peer id."""
        ids = (peer_id(name), name)
        return next((member for member in self.members if member.id in ids), None)

    def groups_of(self, account: str, stream: str) -> list[Group]:
        """A stream and its consumers, the stream first."""
        return [group for group in self.groups if (group.account, group.stream) == (account, stream)]


def peer_id(server_name: str) -> str:
    return derived_names.server_hash(server_name)


def majority(size: int) -> int:
    return size // 2 + 1


def best_of(earlier: SiteState, later: SiteState) -> SiteState:
    """Keep the better reading of each group that both have. A group lacks replicas for a moment when it is new."""
    before = {group.key: group for group in earlier.groups}
    both = ((group, before[group.key]) for group in later.groups if group.key in before)
    return replace(later, groups=tuple(min(readings, key=lambda group: group.missing_replicas) for readings in both))


def from_answers(answers: Iterable[JSON]) -> SiteState:
    """Put together the answers of a site's nodes to one JSZ request."""
    usable = {
        answer["server"]["name"]: answer
        for answer in answers
        if answer.get("data") and not answer["data"].get("disabled")
    }
    metas = {name: answer["data"].get("meta_cluster") or {} for name, answer in usable.items()}
    leader = next((name for name, meta in metas.items() if meta.get("leader") == name), "")
    sizes = [meta.get("cluster_size", 0) for meta in metas.values()]
    accounts = (account for answer in usable.values() for account in answer["data"].get("account_details") or ())
    return SiteState(
        nodes={name: _node(usable[name]) for name in sorted(usable)},
        is_clustered=any(metas.values()),
        leader=leader,
        members=_peers(leader, metas[leader]) if leader else (),
        size=metas[leader]["cluster_size"] if leader else max(sizes, default=0),
        groups=tuple(_groups(usable)),
        accounts=tuple(sorted({account["id"] for account in accounts})),
    )


def _node(answer: JSON) -> Node:
    server = answer["server"]
    jsz = answer["data"]
    config = jsz.get("config") or {}
    return Node(
        name=server["name"],
        version=Version.parse(server["ver"]),
        cluster=server.get("cluster", ""),
        tags=tuple(server.get("tags") or ()),
        file=Store(config.get("max_storage", 0), jsz.get("reserved_storage", 0), jsz.get("storage", 0)),
        memory=Store(config.get("max_memory", 0), jsz.get("reserved_memory", 0), jsz.get("memory", 0)),
        unique_tag=config.get("unique_tag", ""),
    )


def _peers(reporter: str, cluster: JSON) -> tuple[Peer, ...]:
    """List a group's peers from one node's report. Only a leader knows how the others are doing."""
    is_leader = cluster.get("leader") == reporter
    peers = {peer_id(reporter): Peer(peer_id(reporter), reporter)}
    for replica in cluster.get("replicas") or ():
        known_as = replica["name"] if peer_id(replica["name"]) == replica["peer"] else replica["peer"]
        is_heard = not (is_leader and replicas.is_absent(replica))
        is_offline = bool(replica.get("offline"))
        peer = Peer(replica["peer"], known_as, replica["current"], is_heard, is_offline, replica.get("active", 0))
        peers.setdefault(peer.id, peer)
    return tuple(sorted(peers.values(), key=lambda peer: peer.name))


def _groups(answers: Mapping[str, JSON]) -> Iterator[Group]:
    reports: dict[tuple[str, str, str], dict[str, JSON]] = defaultdict(dict)
    for node, answer in answers.items():
        for account in answer["data"].get("account_details") or ():
            for stream in account.get("stream_detail") or ():
                reports[account["id"], stream["name"], ""][node] = stream
                for consumer in stream.get("consumer_detail") or ():
                    reports[account["id"], stream["name"], consumer["name"]][node] = consumer
    stream_config: JSON = {}
    # A stream sorts before its consumers.
    for key, by_node in sorted(reports.items()):
        group = _group(key, by_node, stream_config)
        if group.leader and not group.consumer:
            group = replace(group, behind=_behind(group, answers[group.leader]["data"]["now"]))
        if not group.consumer:
            stream_config = group.config
        yield group


def _group(key: tuple[str, str, str], reports: Mapping[str, JSON], stream_config: JSON) -> Group:
    is_consumer = bool(key[2])
    leader = _leader(reports)
    reporter = leader or min(reports)
    config = reports[reporter].get("config") or {}
    cluster = reports[reporter].get("cluster") or {}
    return Group(
        *key,
        config=config,
        replicas=_replicas_of_consumer(config, stream_config) if is_consumer else config.get("num_replicas") or 1,
        leader=leader,
        peers=_peers(reporter, cluster),
        held={node: report["ack_floor" if is_consumer else "state"] for node, report in sorted(reports.items())},
        is_changing=bool(cluster.get("desired")),
    )


def _behind(stream: Group, now: str) -> tuple[str, ...]:
    last = stream.held[stream.leader]["last_seq"]
    lately = units.epoch_nanoseconds(now) - _LATELY
    short = (node for node, state in stream.held.items() if state["last_seq"] < last)
    return tuple(node for node in short if units.epoch_nanoseconds(stream.held[node]["last_ts"]) < lately)


def _leader(reports: Mapping[str, JSON]) -> str:
    """Find the node that says it leads the group. A node that is a group's only peer leads it."""
    for node, report in sorted(reports.items()):
        cluster = report.get("cluster") or {}
        if cluster.get("leader") == node or not (cluster.get("leader") or cluster.get("replicas")):
            return node
    return ""


def _replicas_of_consumer(config: JSON, stream: JSON) -> int:
    """A consumer that names no number follows its stream, unless it is an ephemeral one on a limits stream."""
    of_stream = int(stream.get("num_replicas") or 1)
    if config.get("num_replicas"):
        return int(min(config["num_replicas"], of_stream))
    is_ephemeral = not config.get("durable_name") and stream.get("retention", "limits") == "limits"
    return 1 if is_ephemeral else of_stream


CLASSES: Sequence[type] = (SiteState, Node, Store, Peer, Group)
