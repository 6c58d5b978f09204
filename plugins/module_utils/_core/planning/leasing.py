"""Decide on which streams a round of a deploy has to hold a lease."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Mapping

from ..jetstream import warrants, work
from ..jetstream.snapshot import AccountSnapshot
from ..topology.model import Topology
from ..topology.objects import Address, Place
from .plan import JetStreamPlan


def streams_to_lease(
    topology: Topology, plan: JetStreamPlan, live: Mapping[Place, AccountSnapshot], writable: Collection[str]
) -> set[Address]:
    """List the streams that no other run may work on while this plan is carried out.

    - A stream that the plan recreates.
    - An end of a standby link that the plan updates, since that could lift another run's fence.
    - One end of each link whose consumer the plan resets.
    - A stream with a work record. Another run works on it and has to be waited for, or a killed run has left it.
    """
    ends = {end for link in topology.present_links if link.standby for end in (link.origin, link.copy)}
    recorded = {
        Address(*place, name)
        for place, account in live.items()
        for name, record in account.work.items()
        if place.site in writable
        if Address(*place, name) in topology.streams or not record["state"]["consumer_count"]
    }
    in_hand = {place for place in live if place.site in writable}
    return {
        *plan.replaced,
        *(ends & set(_updated_by(plan))),
        *_ends_of_reset_links(topology, plan, in_hand),
        *recorded,
    }


def _ends_of_reset_links(topology: Topology, plan: JetStreamPlan, in_hand: Collection[Place]) -> Iterator[Address]:
    """A second run must not reset a consumer after the first has attached the source that reads through it.

    A reset numbers the deliveries from 1 again. A source that is running takes those for deliveries that it has had,
    drops as many new messages as it had got before, and acknowledges them all the same.

    The lease is on the origin. For the links of a fleet into one copy, one lease on that copy serves them all.
    """
    for link in plan.reset_links:
        is_from_fleet = topology.sites[link.origin.site].fleet and link.copy.place in in_hand
        yield link.copy if is_from_fleet else link.origin


def _updated_by(plan: JetStreamPlan) -> Iterator[Address]:
    for wave in plan.waves.values():
        for place, steps in wave.items():
            for request in (warrants.guarded(step.api) for step in steps):
                if request and request.verb == warrants.UPDATE:
                    yield Address(*place, request.stream)


def new_streams(plan: JetStreamPlan, live: Mapping[Place, AccountSnapshot]) -> Counter[Place]:
    """How many streams the plan adds to each account. A work record may not take their room."""
    created = {
        Address(*place, step.api.removeprefix("STREAM.CREATE."))
        for wave in plan.waves.values()
        for place, steps in wave.items()
        for step in steps
        if step.api.startswith("STREAM.CREATE.") and not step.undo
    }
    return Counter(address.place for address in created if address.name not in live[address.place].streams)


def has_nothing_unfinished(account: AccountSnapshot, stream: str) -> bool:
    """Whether the stream's work record can go: what it notes has been done, or was never begun."""
    if work.unfinished(account, stream, work.MIRROR):
        return stream in account.streams
    return not work.is_being_restored(account, stream)
