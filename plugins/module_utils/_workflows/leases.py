"""Keep two runs from failing over, restoring or recreating the same stream, or changing the same cluster."""

from __future__ import annotations

import contextlib
import os
import secrets
import socket
from collections.abc import Iterable, Mapping
from datetime import datetime, timezone
from itertools import groupby

from .._client.dispatch import Dispatcher, Job
from .._client.leasing import NoteWork, ReleaseLease, TakeLease
from .._core.base.errors import Failure
from .._core.base.units import SECOND
from .._core.jetstream.snapshot import AccountQuery
from .._core.jetstream.work import MEMBERS, Lease, neighbours_with_note
from .._core.nats.schema import JSON
from .._core.planning.plan import Step
from .._core.topology.objects import Address, Place
from .run_plan import do

# For how long a lease outlives a killed run. A client on a host renews it only while one of its tasks runs.
SECONDS = 15
SECONDS_ACROSS_TASKS = 30
SECONDS_ON_A_HOST = 60
_SECONDS_TO_NOTICE = 10

# A token that no other run has, and the words by which a person can find this run.
Identity = tuple[int, str]


class Leases:
    """The leases of one run. The dispatcher renews them, and they are given back when the `with` block ends.

    `patience` is how long to wait for another run, in nanoseconds. A killed run's lease is always waited out.
    With an `identity`, a later task of the same run finds the leases that it has kept as its own.
    """

    def __init__(self, dispatcher: Dispatcher, patience: int, identity: Identity | None = None) -> None:
        self._identity = identity
        self._dispatcher = dispatcher
        self._patience = patience
        # A stream whose account can hold no lease has None.
        self._taken: dict[Address, Lease | None] = {}
        self._finished: set[Address] = set()
        self.warnings: list[str] = []

    def __enter__(self) -> Leases:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        # Work that only waits for a host goes on later, with its leases.
        if error is None or isinstance(error, (Failure, OSError)):
            self._release_all()

    def take(
        self,
        streams: Iterable[Address],
        purpose: str,
        new_streams: Mapping[Place, int] | None = None,
        replicas: int = 1,
    ) -> list[Address]:
        """Take the leases that this run lacks, and return their streams, which have to be read again.

        Every run takes them in the same order. `new_streams` says how many streams each account needs room for.
        """
        lacking = sorted(set(streams) - self._taken.keys())
        for address in lacking:
            seconds = self._seconds(address)
            token, run = self._identity or self._dispatcher.once(identify_run)
            lease = Lease(address.name, token, f"{purpose} {run}", seconds, replicas)
            patience = max(self._patience / SECOND, seconds + _SECONDS_TO_NOTICE)
            work = TakeLease(lease, patience, (new_streams or {}).get(address.place, 0))
            obstacle = self._dispatcher.one(address.place, work)
            self._taken[address] = None if obstacle else lease
            if obstacle:
                what = f"the nodes of {address.site}" if address.name == MEMBERS else address
                self.warnings.append(
                    f"Nothing keeps a second run off {what} while this one works on it, since no lease can be made "
                    f"there: {obstacle}"
                )
            else:
                self._dispatcher.leases.append((address.place, lease))
        return lacking

    def keep(self) -> None:
        """Leave the leases in the servers when the `with` block ends, since the work goes on in another task."""
        self._taken.clear()

    def _seconds(self, address: Address) -> int:
        if self._dispatcher.runs_on_host(address.site):
            return SECONDS_ON_A_HOST
        return SECONDS_ACROSS_TASKS if address.name == MEMBERS else SECONDS

    def has_record(self, address: Address) -> bool:
        """Tell whether a lease could be made for this stream, and with it a work record."""
        return bool(self._taken[address])

    def note(self, address: Address, unfinished: JSON) -> None:
        """Record unfinished work outside the stream, so that it outlives both the stream and this run."""
        self._finished.discard(address)
        if lease := self._taken[address]:
            self._dispatcher.one(address.place, NoteWork(lease, unfinished))
        else:
            self._note_on_neighbour(address, unfinished)

    def finish(self, address: Address) -> None:
        """Mark the work that is noted for this stream as done. The note is then removed together with the lease."""
        self._finished.add(address)

    def _note_on_neighbour(self, address: Address, unfinished: JSON | None) -> None:
        live = self._dispatcher.one(address.place, AccountQuery())
        for config in neighbours_with_note(live, address.name, unfinished):
            name = config["name"]
            do(self._dispatcher, address.place, Step(f"stream {name}", f"STREAM.UPDATE.{name}", config))

    def _clear_neighbours(self, place: Place, addresses: Iterable[Address]) -> None:
        """Take the notes about these streams off any other stream of their account."""
        live = self._dispatcher.one(place, AccountQuery())
        for address in addresses:
            if neighbours_with_note(live, address.name, None):
                # A note that cannot be removed must not keep the others from going.
                with contextlib.suppress(Failure):
                    self._note_on_neighbour(address, None)

    def _release_all(self) -> None:
        """Give back every lease. If that fails, the lease runs out, and the next deploy removes its record."""
        held = {address: lease for address, lease in self._taken.items() if lease}
        finished = sorted(self._finished & self._taken.keys())
        for place, addresses in groupby(finished, lambda address: address.place):
            with contextlib.suppress(Failure):
                self._clear_neighbours(place, addresses)
        self._taken.clear()
        self._dispatcher.leases = [one for one in self._dispatcher.leases if one[1] not in held.values()]
        if held:
            releases = [Job(one.place, ReleaseLease(lease, one in self._finished)) for one, lease in held.items()]
            self._dispatcher.run(releases)


def identify_run() -> Identity:
    since = f"{datetime.now(timezone.utc):%Y-%m-%dT%H:%M:%SZ}"
    return secrets.randbelow(2**52) + 1, f"by process {os.getpid()} on {socket.gethostname()}, since {since}"
