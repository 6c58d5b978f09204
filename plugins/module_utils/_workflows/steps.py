"""Single requests of a workflow that decides each from the answer before."""

from __future__ import annotations

from .._client.dispatch import Dispatcher
from .._core.jetstream.ownership import Replacement
from .._core.jetstream.snapshot import AccountQuery, AccountSnapshot
from .._core.planning.plan import Phase, Plan, Step, Wave
from .._core.recovery import detaching
from .._core.topology.model import Topology
from .._core.topology.objects import Address, Place
from .run_plan import carry_out
from .standings import standings_of


def do(dispatcher: Dispatcher, place: Place, *steps: Step) -> None:
    """Send these steps together."""
    plan = Plan()
    for step in steps:
        plan.add(Wave(Phase.UPDATE), place, step)
    carry_out(plan, dispatcher)


def read(dispatcher: Dispatcher, address: Address) -> AccountSnapshot:
    """One stream with its consumers and its work record."""
    query = AccountQuery((address.name,), consumers=(address.name,), with_work=True)
    found: AccountSnapshot = dispatcher.one(address.place, query)
    return found


def detach_copies(topology: Topology, origin: Address, replacement: Replacement, dispatcher: Dispatcher) -> None:
    """Detach every source that reads a stream which is about to be replaced."""
    links = [link for link in topology.present_links if link.origin == origin]
    for standing in standings_of(topology, links, dispatcher, traced=True):
        if step := detaching.detach(standing, replacement, topology.name):
            do(dispatcher, standing.ends.link.copy.place, step)
