"""Choose the moves that even out a cluster's replicas and leaders.

Replicated streams and streams with one replica are evened out apart, since the server places them by different rules.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

from ..topology import derived_names
from . import placement, replica_moves
from .roster import Roster
from .state import Group, Node, Peer, SiteState, peer_id


class Move(NamedTuple):
    """One replica, or one leadership, that goes from one node to another. `tags` steer the server to that node."""

    stream: Group
    source: str
    target: str
    is_of_leader: bool = False
    tags: tuple[str, ...] = ()

    @property
    def identity(self) -> tuple[object, ...]:
        return self.stream.key, self.source, self.is_of_leader


def next_move(roster: Roster, state: SiteState, done: Collection[tuple[object, ...]]) -> Move | None:
    """Choose a move that brings two nodes closer together. Replicas come first, since moving them changes leaders.

    No move is made twice, so a server that chooses otherwise than foreseen cannot keep a run going.
    """
    for moves in (_replica_moves(roster, state), _leader_moves(roster, state)):
        if move := next((move for move in moves if move.identity not in done), None):
            return move
    return None


def forecast(roster: Roster, state: SiteState) -> list[Move]:
    """List the moves that a run would make if each came out as foreseen."""
    moves: list[Move] = []
    while move := next_move(roster, state, {made.identity for made in moves}):
        moves.append(move)
        state = _after(state, move)
    return moves


def after(state: SiteState, moves: Iterable[Move]) -> SiteState:
    return reduce(_after, moves, state)


def left_uneven(roster: Roster, state: SiteState) -> Iterator[str]:
    """Say why streams stay on a node that has two more than another node which could take them."""
    for stream, source, counts in _crowded(state):
        if not any(counts[source] - counts[node.name] > 1 for node in _takers(state, stream, source)):
            continue
        if obstacle := _obstacle(roster, state, stream):
            yield obstacle
        elif stream.replicas == 1:
            yield (
                "Streams with one replica stay uneven, since the server moves each to the node with the most room. "
                "Give each node a server tag of its own, and rebalance can choose the node."
            )


def spread(state: SiteState) -> dict[str, tuple[int, int]]:
    """Count each node's replicas and the replicated streams that it leads."""
    replicas = Counter(node for stream in _streams(state) for node in stream.nodes)
    leaders = _leaders(state)
    return {name: (replicas[name], leaders[name]) for name in state.nodes}


def _streams(state: SiteState) -> list[Group]:
    return [stream for stream in state.streams if not derived_names.is_scratch(stream.stream)]


def _counts(state: SiteState, replicated: bool) -> Counter[str]:
    return Counter(node for stream in _streams(state) if (stream.replicas > 1) == replicated for node in stream.nodes)


def _leaders(state: SiteState) -> Counter[str]:
    return Counter(stream.leader for stream in _streams(state) if stream.replicas > 1)


def _crowded(state: SiteState) -> Iterator[tuple[Group, str, Counter[str]]]:
    """Yield each replica with the counts of its kind: those on the fullest node first, and of those the smallest."""
    for replicated in (True, False):
        counts = _counts(state, replicated)
        streams = (stream for stream in _streams(state) if (stream.replicas > 1) == replicated)
        replicas = [(stream, node) for stream in streams for node in stream.held]
        for stream, node in sorted(replicas, key=lambda replica: (-counts[replica[1]], replica[0].size)):
            yield stream, node, counts


def _replica_moves(roster: Roster, state: SiteState) -> Iterator[Move]:
    for stream, source, counts in _crowded(state):
        emptier = [node for node in _takers(state, stream, source) if counts[source] - counts[node.name] > 1]
        if not emptier or _obstacle(roster, state, stream):
            continue
        # For a replicated stream, the server's own choice is the emptiest node.
        tagged = [node for node in emptier if stream.replicas == 1 and _own_tag(state, node)]
        if tagged:
            target = min(tagged, key=lambda node: counts[node.name])
            yield Move(stream, source, target.name, tags=_own_tag(state, target))
        elif (chosen := _servers_choice(state, stream, source, counts)) in emptier:
            yield Move(stream, source, chosen.name)


def _keepers(state: SiteState, stream: Group, source: str) -> list[Node]:
    return [state.nodes[name] for name in stream.held if name != source]


def _takers(state: SiteState, stream: Group, source: str) -> list[Node]:
    cluster = state.nodes[source].cluster
    return placement.takers(stream, cluster, _keepers(state, stream, source), state.nodes.values())


def _servers_choice(state: SiteState, stream: Group, source: str, counts: Counter[str]) -> Node:
    """The server takes the node with the fewest replicated streams for such a stream, and then that with most room."""
    cluster = state.nodes[source].cluster
    choices = placement.servers_choices(stream, cluster, _keepers(state, stream, source), state.nodes.values())
    held = Counter(node for one in state.streams for node in one.nodes)

    def rank(node: Node) -> tuple[int, int, int]:
        return counts[node.name] if stream.replicas > 1 else 0, -node.store(stream.storage).room, held[node.name]

    return min(choices, key=rank)


def _own_tag(state: SiteState, node: Node) -> tuple[str, ...]:
    others = {tag for other in state.nodes.values() if other is not node for tag in other.tags}
    return tuple(sorted(set(node.tags) - others)[:1])


def _obstacle(roster: Roster, state: SiteState, stream: Group) -> str:
    """No balance is worth a risk to a stream's messages."""
    if stream.replicas == 1 and replica_moves.risk(roster, state, stream):
        return f"{roster.label(stream)} stays, since this server version can lose an only replica in a move."
    return next(replica_moves.refusals(roster, stream), replica_moves.rebuilding_fault(roster, state, stream))


def _leader_moves(roster: Roster, state: SiteState) -> Iterator[Move]:
    """Hand leaderships from the busiest nodes to nodes that lead at least two streams fewer.

    Only a login of the stream's own account can have its leader step down.
    """
    leaders = _leaders(state)
    streams = [stream for stream in _streams(state) if stream.replicas > 1 and stream.account in roster.places]
    for busy, count in leaders.most_common():
        yield from (move for move in _reachable(streams, busy) if count - leaders[move.target] > 1)


def _reachable(streams: list[Group], start: str) -> Iterator[Move]:
    """Yield, nearest first, the last hand-over of each chain that passes a leadership on from this node.

    A node may share no stream with the idle one. A third node then gives one up, and takes one in the next move.
    """
    nodes = [start]
    for node in nodes:
        for stream in (stream for stream in streams if stream.leader == node):
            for peer in stream.nodes:
                if peer not in nodes:
                    nodes.append(peer)
                    yield Move(stream, node, peer, is_of_leader=True)


def _after(state: SiteState, move: Move) -> SiteState:
    stream = move.stream
    nodes = dict(state.nodes)
    if move.is_of_leader:
        moved = replace(stream, leader=move.target)
    else:
        peers = (*(peer for peer in stream.peers if peer.name != move.source), Peer(peer_id(move.target), move.target))
        held = {peer.name: stream.held.get(peer.name, stream.held[move.source]) for peer in peers}
        leader = peers[0].name if stream.leader == move.source else stream.leader
        moved = replace(stream, peers=peers, held=held, leader=leader)
        nodes[move.target] = placement.with_replicas(nodes[move.target], stream, 1)
        nodes[move.source] = placement.with_replicas(nodes[move.source], stream, -1)
    groups = tuple(moved if group.key == stream.key else group for group in state.groups)
    return replace(state, nodes=nodes, groups=groups)
