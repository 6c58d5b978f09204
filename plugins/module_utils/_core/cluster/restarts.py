"""What a rolling restart costs a cluster: whatever has its only replica in a node's memory."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from ..base.errors import listing
from .roster import Roster
from .state import Group, SiteState


class Emptied(NamedTuple):
    messages: int
    warning: str


def emptied(roster: Roster, state: SiteState, nodes: Collection[str]) -> Emptied:
    """Count and name what is lost with the memory of these nodes. The warning is empty if nothing is."""
    lone = [group for group in state.groups if len(group.peers) == 1 and group.nodes[0] in nodes]
    counts = {
        roster.label(stream): stream.held[stream.nodes[0]]["messages"]
        for stream in lone
        if not stream.consumer and stream.storage == "memory" and not stream.is_lease_record
    }
    streams = [f"{label} ({count} messages)" for label, count in counts.items() if count]
    consumers = [roster.label(group) for group in lone if _loses_position(state, group)]
    costs = [f"empties {listing(streams)}"] if streams else []
    costs += [f"sets back {listing(consumers)}"] if consumers else []
    if not costs:
        return Emptied(0, "")
    return Emptied(
        sum(counts.values()),
        f"The rolling restart of {roster.site.name} {' and '.join(costs)}, since each has one replica, in memory. To "
        "keep them, first deploy them with three replicas.",
    )


def _loses_position(state: SiteState, group: Group) -> bool:
    """Only a durable is expected to outlast a restart. It follows its stream into memory."""
    if not group.config.get("durable_name") or not group.held[group.nodes[0]]["stream_seq"]:
        return False
    stream = state.groups_of(group.account, group.stream)[0]
    return bool(group.config.get("mem_storage") or (stream.storage == "memory" and len(stream.peers) > 1))
