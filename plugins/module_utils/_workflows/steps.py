"""Single requests, for workflows that decide each request from the answer to the one before."""

from __future__ import annotations

from .._client.dispatch import Dispatcher
from .._client.trails import Lookups
from .._core.history.trail import Lookup
from .._core.jetstream.ownership import Replacement
from .._core.jetstream.snapshot import AccountQuery, AccountSnapshot
from .._core.jetstream.warrants import Warrant
from .._core.planning.plan import Step
from .._core.recovery import detaching
from .._core.topology import derived_names
from .._core.topology.model import Topology
from .._core.topology.objects import Address
from .run_plan import do
from .standings import standings_of


def read(dispatcher: Dispatcher, address: Address) -> AccountSnapshot:
    """Read one stream with its consumers and its work record."""
    query = AccountQuery((address.name,), consumers=(address.name,), with_work=True)
    found: AccountSnapshot = dispatcher.one(address.place, query)
    return found


def message_times(dispatcher: Dispatcher, stream: Address, sequences: list[int]) -> dict[int, int]:
    """Read the time of the next message at or after each of these sequences. The keys are those messages' sequences."""
    (found,) = dispatcher.one(stream.place, Lookups((Lookup(stream.name, tuple(sequences)),)))
    return {message.sequence: message.time for message in found.messages if message}


def remove_stream(dispatcher: Dispatcher, address: Address, warrant: Warrant) -> None:
    do(dispatcher, address.place, Step(f"stream {address}", f"STREAM.DELETE.{address.name}", warrant=warrant))


def purge_fillers(dispatcher: Dispatcher, address: Address, padded: str) -> None:
    """Purge the empty messages with which a stream was padded.

    `padded` is the name of that stream. `address` is either the same stream or its mirror.
    """
    fillers = {"filter": derived_names.idle_subject(padded)}
    do(dispatcher, address.place, Step(f"stream {address}", f"STREAM.PURGE.{address.name}", fillers))


def detach_copies(topology: Topology, origin: Address, replacement: Replacement, dispatcher: Dispatcher) -> None:
    """Detach every source that reads a stream which is about to be replaced."""
    links = [link for link in topology.present_links if link.origin == origin]
    for standing in standings_of(topology, links, dispatcher, traced=True):
        if step := detaching.detach(standing, replacement, topology.name):
            do(dispatcher, standing.ends.link.copy.place, step)
