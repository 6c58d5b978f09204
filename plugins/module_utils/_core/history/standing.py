"""Describe where a link's two ends stand. A plan has to know that before it creates, attaches or moves either end."""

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
    """The present state of one link: both of its ends, and how far its copy has come."""

    ends: Ends
    # The last origin sequence in the copy: 0 if there is no copy, None if it cannot be asked or no longer shows it.
    position: int | None = None
    # Only looked up for a link that looks wrong, or that is about to change.
    history: History | None = None
    # The lowest sequence to which the link's durable can be set.
    first_owed: int = 1


Standings = Mapping[tuple[Address, Address], Standing]


def changes_identity(ends: Ends) -> bool:
    """Whether the server would take the declared source for another source than the attached one.

    A change from a mirror to a source, or back, counts too.
    """
    wanted = respelling.resumed(ends.link.source, ends.resume)
    is_other = ends.source and sources.identity(ends.source) != sources.identity(wanted)
    return bool(ends.is_attached and (is_other or ends.is_mirror != ends.link.mirror))


def changes_filters(ends: Ends) -> bool:
    return ends.is_attached and sorted(ends.filters) != sorted(filters_of(ends.link.reading))


def looks_wrong(ends: Ends, position: int | None) -> bool:
    """Whether the sequence numbers alone call for a closer look at the link's history.

    On a busy link they can do so although nothing is amiss.
    """
    state = (ends.origin or {})["state"]
    reached = ends.acknowledged if position is None else position
    origin_is_behind = reached > state["last_seq"]
    acknowledged_uncopied = ends.acknowledged > reached
    origin_keeps_copied = ends.holds_back and state["messages"] and state["first_seq"] <= reached
    return bool(origin_is_behind or acknowledged_uncopied or origin_keeps_copied or ends.has_stray_filters)


def as_surveyed(topology: Topology, tracker: Tracker) -> dict[tuple[Address, Address], Standing]:
    """Return each link's standing as far as the stream infos alone show it.

    A copy that has ever stored a message gets the position None, because it has yet to be asked.
    """
    standings = {}
    for ends in map(tracker.ends, topology.present_links):
        is_empty = ends.copy_account and not (ends.copy and ends.copy["state"]["last_seq"])
        standings[ends.key] = Standing(
            ends, position=0 if is_empty else None, first_owed=ends.link.reading.get("opt_start_seq", 1)
        )
    return standings
