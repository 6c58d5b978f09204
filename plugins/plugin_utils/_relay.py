"""Let a task on the controller use sites whose NATS client has to run on one of their hosts.

One task cannot run a module on another host. So the work stops at the first round that needs one, the hosts do their
part in a task of their own, and the work starts over, taking the rounds that it has already done from a journal.
"""

from __future__ import annotations

import hashlib
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from ansible.utils.display import Display

from ..module_utils._client.dispatch import Dispatcher, Job, JobFailure
from ..module_utils._core.base.errors import Failure
from ..module_utils._core.jetstream.work import Lease
from ..module_utils._core.nats.endpoint import Endpoint
from ..module_utils._core.topology.objects import Place
from ._inputs import Inputs, client_host
from ._run_state import Slot

T = TypeVar("T")


class WaitingForHosts(Exception):
    def __init__(self, hosts: list[str]) -> None:
        super().__init__()
        self.hosts = hosts


@dataclass(frozen=True)
class HostBatch:
    """Jobs for one site's host. Those of other sites run on the controller meanwhile, and their logins stay there."""

    site: str
    jobs: tuple[Job, ...]
    endpoints: Mapping[Place, Endpoint]
    # The run's leases at that site, which the host renews while it works.
    leases: tuple[tuple[Place, Lease], ...] = ()


class _Entry(NamedTuple):
    """One step of the journal: what was asked, in short, and its result."""

    question: str
    result: Any


@dataclass(frozen=True)
class _HalfRound:
    """The results of a round's jobs on the controller, while those of its hosts are still to come."""

    local: list[Any]


HOST_BATCH: Slot[HostBatch] = Slot("host batch")
HOST_BATCH_RESULTS: Slot[list[Any]] = Slot("host batch results")
_JOURNAL: Slot[list[_Entry]] = Slot("journal")


class RelayingDispatcher(Dispatcher):
    def __init__(self, inputs: Inputs, sites: Collection[str], resuming: bool) -> None:
        super().__init__(inputs.endpoints(sites), Display().display)
        self.outside = inputs.endpoints_outside()
        relayed = (site for site in inputs.topology.sites.values() if site.name in sites or site.retired)
        self._hosts = {
            site.name: client_host(site, inputs.limit)
            for site in relayed
            if site.run_on_host and site.hosts + site.retired_hosts
        }
        self._journal = _JOURNAL.require() if resuming else []
        self._position = 0

    def runs_on_host(self, site: str) -> bool:
        return site in self._hosts

    def once(self, value: Callable[[], T]) -> T:
        return self._journalled("a value", value)

    def say(self, message: str) -> None:
        if not self._is_replaying:
            super().say(message)

    def run(self, jobs: Sequence[Job], hold: threading.Event | None = None) -> list[Any]:
        if not self._hosts:
            return super().run(jobs)
        question = hashlib.sha256(repr(list(jobs)).encode()).hexdigest()
        carriers = [job.beside or (job.place.site if job.place.site in self._hosts else "") for job in jobs]
        by_site: dict[str, list[Job]] = defaultdict(list)
        for carrier, job in zip(carriers, jobs):
            by_site[carrier].append(job)
        local = by_site.pop("", [])
        if not by_site:
            return self._journalled(question, lambda: Dispatcher.run(self, local))
        if not self._is_replaying:
            _JOURNAL.put([*self._journal, _Entry(question, _HalfRound(super().run(local)))])
            for site, carried in by_site.items():
                leases = tuple(held for held in self.leases if held[0].site == site)
                places = {*(job.place for job in carried), *(place for place, _lease in leases)}
                endpoints = {place: self.endpoint_of(place) for place in places}
                HOST_BATCH.of(self._hosts[site]).put(HostBatch(site, tuple(carried), endpoints, leases))
                HOST_BATCH_RESULTS.of(self._hosts[site]).drop()
            raise WaitingForHosts(sorted(self._hosts[site] for site in by_site))
        results: list[Any] | _HalfRound = self._replayed(question)
        if isinstance(results, _HalfRound):
            answers = {"": iter(results.local)}
            for site, carried in by_site.items():
                lost = [JobFailure(f"host {self._hosts[site]} did not run its part.", offline=True)] * len(carried)
                answers[site] = iter(HOST_BATCH_RESULTS.of(self._hosts[site]).get() or lost)
            results = [next(answers[carrier]) for carrier in carriers]
            self._journal[self._position - 1] = _Entry(question, results)
        return results

    @property
    def _is_replaying(self) -> bool:
        return self._position < len(self._journal)

    def _journalled(self, question: str, ask: Callable[[], T]) -> T:
        if not self._is_replaying:
            self._journal.append(_Entry(question, ask()))
        result: T = self._replayed(question)
        return result

    def _replayed(self, question: str) -> Any:
        """An answer to another question could make a plan delete the wrong thing, so a replay that strays stops."""
        entry = self._journal[self._position]
        self._position += 1
        if entry.question != question:
            raise Failure(
                f"step {self._position} of this task's work came out differently when it was replayed for a site with "
                "run_on: host, so the work stopped there. That is a fault of the collection. Run this again."
            )
        return entry.result
