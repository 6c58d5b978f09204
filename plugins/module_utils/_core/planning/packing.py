"""Decide whether any placement fits the replicas of some streams into the nodes of a cluster."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

# The search gives up after this many steps, and the streams then count as fitting.
_MOST_STEPS = 50_000


class Replicas(NamedTuple):
    """The replicas of one stream that have yet to be placed. All go to different nodes of one of the `groups`."""

    size: int
    number: int
    groups: tuple[tuple[str, ...], ...]

    @property
    def nodes(self) -> frozenset[str]:
        return frozenset(node for group in self.groups for node in group)


def may_fit(wanted: Sequence[Replicas], room: Mapping[str, int]) -> bool:
    """Return False only if it is certain that no placement exists. `room` has the free bytes of each node."""
    largest_first = sorted(wanted, key=lambda replicas: -replicas.size)
    if _fit_at_first_try(largest_first, room):
        return True
    return not _exceed_their_nodes(wanted, room) and _search(largest_first, room)


def _fit_at_first_try(wanted: Sequence[Replicas], room: Mapping[str, int]) -> bool:
    """Put each stream on the nodes that have the most room left."""
    left = dict(room)
    for replicas in wanted:
        emptiest = (sorted(group, key=lambda node: -left[node])[: replicas.number] for group in replicas.groups)
        choices = [nodes for nodes in emptiest if len(nodes) == replicas.number and left[nodes[-1]] >= replicas.size]
        if not choices:
            return False
        for node in max(choices, key=lambda nodes: left[nodes[-1]]):
            left[node] -= replicas.size
    return True


def _exceed_their_nodes(wanted: Sequence[Replicas], room: Mapping[str, int]) -> bool:
    """Whether the streams that are confined to some set of nodes need more bytes than those nodes can give them."""
    if not all(any(_choices(replicas, room)) for replicas in wanted):
        return True
    for nodes in {frozenset(room), *(replicas.nodes for replicas in wanted)}:
        confined = [replicas for replicas in wanted if replicas.nodes <= nodes]
        # A node takes at most one replica of each stream, however much room it has.
        usable = sum(min(room[node], sum(one.size for one in confined if node in one.nodes)) for node in nodes)
        if sum(one.size * one.number for one in confined) > usable:
            return True
    return False


def _search(wanted: Sequence[Replicas], room: Mapping[str, int]) -> bool:
    """Try every placement. Placements that leave each node the same room count as one."""
    outcomes = {tuple(room.values())}
    steps = 0
    for replicas in wanted:
        following = set()
        for outcome in outcomes:
            left = dict(zip(room, outcome))
            for nodes in _choices(replicas, left):
                following.add(tuple(free - replicas.size if node in nodes else free for node, free in left.items()))
                steps += 1
                if steps > _MOST_STEPS:
                    return True
        outcomes = following
    return bool(outcomes)


def _choices(replicas: Replicas, room: Mapping[str, int]) -> Iterator[tuple[str, ...]]:
    for group in replicas.groups:
        yield from combinations((node for node in group if room[node] >= replicas.size), replicas.number)
