"""What it takes to move one replica of a stream to another node without losing a message."""

from __future__ import annotations

from collections.abc import Iterator

from ..jetstream import moves
from ..nats.versions import SEALED_REPLICAS_FILL
from .roster import Roster
from .state import Group, SiteState


def is_detached_for_the_move(stream: Group) -> bool:
    """A copy loses messages if all of it moves while it reads. One of several replicas moves safely."""
    return stream.replicas == 1 and bool(stream.config.get("sources"))


def cut_short(roster: Roster, state: SiteState) -> list[Group]:
    """List the copies whose sources a killed run has left off."""
    marked = (stream for stream in state.streams if moves.is_cut_short({"config": stream.config}))
    return [stream for stream in marked if stream.account in roster.places]


def refusals(roster: Roster, stream: Group) -> Iterator[str]:
    """Say what keeps this stream from moving: a login or a consent that taking off its sources needs."""
    if not is_detached_for_the_move(stream):
        return
    label = roster.label(stream)
    if stream.account not in roster.places:
        yield f"{label} has sources, which have to be taken off while it moves. Declare its account, with a login."
        return
    topology = roster.topology
    address = roster.address_of(stream)
    origins = (topology.streams[link.origin] for link in topology.links if link.copy == address)
    interest_origins = {origin.address.name for origin in origins if origin.retention == "interest"}
    declared = roster.declaration_of(stream)
    for consent, cost in moves.costs_of_detaching(stream.config, interest_origins):
        if not declared or consent not in declared.allow:
            yield f"{label} has to move, and that {cost}. Give the stream allow: [{consent}], or first more replicas."


def rebuilding_fault(roster: Roster, state: SiteState, stream: Group) -> str:
    """Say why a replicated stream cannot get a new replica. The text is empty if it can."""
    version = min(node.version for node in state.nodes.values())
    if version >= SEALED_REPLICAS_FILL or stream.replicas == 1 or not (stream.config.get("sealed") and stream.size):
        return ""
    return (
        f"{roster.label(stream)} is sealed, and on {version} a new replica of it stays empty and can still become its "
        f"leader. Upgrade to {SEALED_REPLICAS_FILL.floor} first, or back it up, delete it, and restore it later."
    )


def risk(roster: Roster, state: SiteState, stream: Group) -> str:
    """Warn of a move in which an older server can lose the stream's only replica. It is empty for any other move."""
    has_messages = any(held["messages"] for held in stream.held.values())
    if roster.replicas_to_keep(stream) > 1 or not has_messages:
        return ""
    return moves.risk_to_only_replica(min(node.version for node in state.nodes.values()))
