"""Let a task on the controller use sites whose NATS client has to run on one of their hosts.

One task cannot run a module on another host. So the work stops at the first round that needs one, the hosts do their
part in a task of their own, and the work starts over, taking the rounds that it has already done from a journal.
"""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from ansible.utils.display import Display

from ..module_utils._client.dispatch import Dispatcher, Job, Trouble
from ..module_utils._core.access import Endpoint
from ..module_utils._core.objects import Place
from . import _notes as notes
from ._inputs import Inputs

T = TypeVar("T")


class WaitingForHosts(Exception):
    def __init__(self, hosts: list[str]) -> None:
        super().__init__()
        self.hosts = hosts


@dataclass(frozen=True)
class Errand:
    """Jobs for one site's host. Those of other sites run on the controller meanwhile, and their logins stay there."""

    site: str
    jobs: tuple[Job, ...]
    endpoints: Mapping[Place, Endpoint]


@dataclass(frozen=True)
class _HalfRound:
    local: list[Any]


class RelayingDispatcher(Dispatcher):
    def __init__(self, inputs: Inputs, sites: Collection[str], resuming: bool) -> None:
        super().__init__(inputs.endpoints(sites), Display().display)
        self.outside = inputs.endpoints_outside()
        relayed = (site for site in inputs.topology.sites.values() if site.name in sites or site.retired)
        self._hosts = {
            site.name: min(site.hosts + site.retired_hosts, key=lambda host: host not in inputs.limit)
            for site in relayed
            if site.run_on_host and site.hosts + site.retired_hosts
        }
        self._journal: list[Any] = notes.get("journal", []) if resuming else []
        self._position = 0

    def runs_on_host(self, site: str) -> bool:
        return site in self._hosts

    def once(self, value: Callable[[], T]) -> T:
        if self._position == len(self._journal):
            self._journal.append(value())
        self._position += 1
        result: T = self._journal[self._position - 1]
        return result

    def say(self, message: str) -> None:
        if self._position == len(self._journal):
            super().say(message)

    def run(self, jobs: Sequence[Job], hold: threading.Event | None = None) -> list[Any]:
        carriers = [job.beside or (job.place.site if job.place.site in self._hosts else "") for job in jobs]
        by_site: dict[str, list[Job]] = defaultdict(list)
        for carrier, job in zip(carriers, jobs):
            by_site[carrier].append(job)
        local = by_site.pop("", [])
        if not by_site:
            return self.once(lambda: Dispatcher.run(self, local)) if self._hosts else super().run(local)
        if self._position == len(self._journal):
            notes.put("journal", [*self._journal, _HalfRound(super().run(local))])
            for site, carried in by_site.items():
                endpoints = {job.place: self.endpoint_of(job.place) for job in carried}
                notes.put(f"errand {self._hosts[site]}", Errand(site, tuple(carried), endpoints))
                notes.drop(f"answers {self._hosts[site]}")
            raise WaitingForHosts(sorted(self._hosts[site] for site in by_site))
        half = self._journal[self._position]
        if isinstance(half, _HalfRound):
            answers = {"": iter(half.local)}
            for site, carried in by_site.items():
                lost = [Trouble(f"host {self._hosts[site]} did not run its part.", offline=True)] * len(carried)
                answers[site] = iter(notes.get(f"answers {self._hosts[site]}", lost))
            self._journal[self._position] = [next(answers[carrier]) for carrier in carriers]
        return self.once(list)
