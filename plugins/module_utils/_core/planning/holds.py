"""The streams that a plan has to leave alone, because a restore or a failover is at work on them."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

from ..base.errors import Problems
from ..jetstream import ownership, work
from ..jetstream.losses import Loss
from ..jetstream.snapshot import AccountSnapshot
from ..nats.schema import JSON
from ..topology.model import Link, Topology
from ..topology.objects import Address, Place
from . import terms

# The last word in the mark of a standby between its last message as a mirror and its first as a primary.
OPENING = "opening"


def streams_on_hold(topology: Topology, live: Mapping[Place, AccountSnapshot]) -> dict[Address, str]:
    """Each with what to tell the user. A failover speaks for itself."""
    info = partial(_info, live)
    holds = unfinished_restores(topology, live)
    for link in (link for link in topology.present_links if link.standby):
        primary, standby = info(link.origin), info(link.copy)
        if awaits_promotion(primary) or (not primary and is_former_primary(link, None, standby)):
            holds.setdefault(link.origin, "")
        elif link.origin.place in live and not primary and _would_be_left_behind(topology, link, standby):
            holds.setdefault(link.origin, _missing_primary(topology, link, standby or {}))
        if is_former_primary(link, primary, standby):
            holds.setdefault(link.copy, "")
    return holds


def unfinished_restores(topology: Topology, live: Mapping[Place, AccountSnapshot]) -> dict[Address, str]:
    """The topology's streams that a restore has closed, deleted or half filled, each with what to tell the user."""
    found = {}
    for place, account in live.items():
        for address in (Address(*place, name) for name in work.restores_under_way(account)):
            if address in topology.streams:
                found[address] = work.describe_restore(topology.name_of(address), account, address.name)
    return found


def _would_be_left_behind(topology: Topology, link: Link, standby: JSON | None) -> bool:
    """Whether the standby holds messages that a new, empty primary would lack. A declared start accepts that."""
    if not standby or not standby["state"]["messages"]:
        return False
    return bool(topology.streams[link.origin].config.get("first_seq", 0) <= standby["state"]["last_seq"])


def _missing_primary(topology: Topology, link: Link, standby: JSON) -> str:
    held = Loss(standby["state"]["messages"])
    return (
        f"{link.path}: the primary {topology.name_of(link.origin)} is missing, and is not created empty while its "
        f"standby {topology.name_of(link.copy)} holds {held}. Make the standby the primary, or restore a backup. To "
        f"start empty all the same, declare first_seq: {standby['state']['last_seq'] + 1} on the primary."
    )


def standby_marks(topology: Topology, live: Mapping[Place, AccountSnapshot]) -> dict[Address, dict[str, str]]:
    """The marks that a plan gives the ends of standby links. An empty one is removed."""
    marks = {}
    for link in (link for link in topology.present_links if link.standby):
        marks[link.origin], marks[link.copy] = terms.marks(link), terms.marks(link)
        if (_info(live, link.copy) or {"config": {}})["config"].get("mirror"):
            # The standby mirrors the primary, so no failover is at work any more.
            marks[link.origin].update(dict.fromkeys((ownership.FENCED, ownership.PROMOTED, ownership.TAIL), ""))
    return marks


def check_terms(topology: Topology, live: Mapping[Place, AccountSnapshot], problems: Problems) -> None:
    for link in (link for link in topology.present_links if link.standby):
        if refusal := terms.refusal(link, (_info(live, link.origin), _info(live, link.copy))):
            problems.add(f"{link.path}.term", refusal)


def awaits_promotion(primary: JSON | None) -> bool:
    """Whether the declared primary is still a mirror, or has stopped being one and is not open yet."""
    return bool(
        primary
        and (
            primary["config"].get("mirror") or ownership.metadata(primary).get(ownership.PROMOTED, "").endswith(OPENING)
        )
    )


def is_former_primary(link: Link, primary: JSON | None, standby: JSON | None) -> bool:
    """Whether the declared standby is no mirror, and shares a past with the other end or holds all there is."""
    if not standby or standby["config"].get("mirror"):
        return False
    if not primary or awaits_promotion(primary):
        return True
    return took_over(primary, link.copy) or took_over(standby, link.origin)


def took_over(info: JSON, other: Address) -> bool:
    """Whether this stream was the other's mirror, and was promoted, by a deploy or by hand."""
    return ownership.PROMOTED in ownership.metadata(info) or other in ownership.links(info)


def _info(live: Mapping[Place, AccountSnapshot], address: Address) -> JSON | None:
    return live[address.place].streams.get(address.name) if address.place in live else None
