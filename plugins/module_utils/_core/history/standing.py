"""Where a link's two ends stand, which a plan has to know before it creates, attaches or moves either."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from ..jetstream import respelling, sources
from ..topology.model import Topology
from ..topology.objects import Address, filters_of
from .outcome import History
from .tracking import Ends, Tracker


@dataclass(frozen=True)
class Standing:
    ends: Ends
    # The last origin sequence in the copy: 0 if there is no copy, None if it cannot be asked or no longer shows it.
    position: int | None = None
    # Only of a link that looks wrong, or that is about to change.
    history: History | None = None
    # The lowest sequence to which its durable can be set.
    first_owed: int = 1


Standings = Mapping[tuple[Address, Address], Standing]


def changes_identity(ends: Ends) -> bool:
    wanted = respelling.resumed(ends.link.source, ends.resume)
    is_other = ends.source and sources.identity(ends.source) != sources.identity(wanted)
    return bool(ends.is_attached and (is_other or ends.is_mirror != ends.link.mirror))


def changes_filters(ends: Ends) -> bool:
    return ends.is_attached and sorted(ends.filters) != sorted(filters_of(ends.link.reading))


def looks_wrong(ends: Ends, position: int | None) -> bool:
    """Whether the numbers alone call for a closer look. On a busy link they can, with nothing amiss."""
    state = (ends.origin or {})["state"]
    reached = ends.acknowledged if position is None else position
    keeps_copied = ends.holds_back and state["messages"] and state["first_seq"] <= reached
    return bool(reached > state["last_seq"] or ends.acknowledged > reached or keeps_copied or ends.has_stray_filters)


def as_surveyed(topology: Topology, tracker: Tracker) -> dict[tuple[Address, Address], Standing]:
    """What the streams' infos alone show. A copy that has stored anything has yet to be asked for its position."""
    standings = {}
    for ends in map(tracker.ends, topology.present_links):
        is_empty = ends.copy_account and not (ends.copy and ends.copy["state"]["last_seq"])
        standings[ends.key] = Standing(ends, 0 if is_empty else None, None, ends.link.reading.get("opt_start_seq", 1))
    return standings
