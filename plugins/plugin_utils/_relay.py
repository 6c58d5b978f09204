"""Let a step on the controller use sites whose NATS client has to run on one of their hosts.

A task can reach only the host that it runs for, or is delegated to. So a step stops at the first round that needs
another host, and starts over in a later task, which replays the rounds so far from a journal.

- If the round needs one host, that later task is delegated to it. It then runs all rounds that need only that host, so
  the number of tasks does not grow with the work.
- If the round needs several hosts, they run their jobs side by side in a task of their own.
"""

from __future__ import annotations

import contextlib
import hashlib
import pickle
import tempfile
import threading
import zlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from ansible import constants

from ..module_utils._client.dispatch import REPEATABLE, Dispatcher, Job, JobFailure
from ..module_utils._client.progress import Pace
from ..module_utils._core.base.errors import Failure
from ._host_client import HostClient, HostLost
from ._host_record import HostBatch, read_host, update_host
from ._inputs import Inputs, client_hosts
from ._store import Stored

T = TypeVar("T")
# Stands in for a site, for the jobs that run on the controller.
_CONTROLLER = ""
_RENEWAL_SECONDS = 3


class WaitingForHosts(Exception):
    def __init__(self, hosts: list[str]) -> None:
        super().__init__()
        self.hosts = hosts


class _Entry(NamedTuple):
    """One round or value of the journal: a digest of what was asked, and its outcome, pickled and compressed."""

    question: str
    outcome: bytes


@dataclass(repr=False)
class Journal:
    """What the step at hand has asked and been answered so far."""

    entries: list[_Entry] = field(default_factory=list)
    # The round that waits for hosts: its question, the results that it has by site, and the host that has been asked
    # for each other site.
    open_question: str = ""
    answered: dict[str, list[Any]] = field(default_factory=dict)
    asked: dict[str, str] = field(default_factory=dict)
    # The hosts that could not run the client, each with the reason. This step does not try them again.
    silent_hosts: dict[str, JobFailure] = field(default_factory=dict)
    pace: Pace = field(default_factory=Pace)


JOURNAL: Stored[Journal] = Stored("journal")


class RelayingDispatcher(Dispatcher):
    """`client` is that of the host to which this task is delegated. `doubtful_hosts` are tried last."""

    def __init__(
        self,
        inputs: Inputs,
        journal: Journal,
        say: Callable[[str], None],
        client: HostClient | None = None,
        doubtful_hosts: Collection[str] = (),
    ) -> None:
        super().__init__(inputs.endpoints(inputs.readable_sites), say)
        self.outside = inputs.endpoints_outside()
        self._inputs = inputs
        self._journal = journal
        self._pace = journal.pace
        self._client = client
        self._hosts = {
            site.name: client_hosts(site, inputs.limit, doubtful_hosts)
            for site in inputs.topology.sites.values()
            if site.run_on_host and (site.name in inputs.readable_sites or site.retired)
            if site.hosts or site.retired_hosts
        }
        self._position = 0
        self._is_inside_once = False
        # A workflow may catch a Failure and go on, so every later round fails too.
        self._has_strayed = False

    def runs_on_host(self, site: str) -> bool:
        return site in self._hosts

    def once(self, value: Callable[[], T]) -> T:
        if not self._hosts or self._is_inside_once:
            return value()
        self._is_inside_once = True
        try:
            return self._journalled("a value", value)
        finally:
            self._is_inside_once = False

    def scratch_directory(self) -> str:
        return self.once(lambda: tempfile.mkdtemp(dir=str(constants.DEFAULT_LOCAL_TMP)))

    def say(self, message: str) -> None:
        """Drop the lines that come before the round that waited, since an earlier task has shown them."""
        if not self._is_replaying and not self._journal.open_question:
            super().say(message)

    def run(self, jobs: Sequence[Job], hold: threading.Event | None = None) -> list[Any]:
        if not self._hosts or self._is_inside_once:
            return super().run(jobs)
        question = hashlib.sha256(repr(list(jobs)).encode()).hexdigest()
        return self._journalled(question, lambda: self._run_everywhere(jobs))

    @property
    def _is_replaying(self) -> bool:
        return self._position < len(self._journal.entries)

    def _journalled(self, question: str, ask: Callable[[], T]) -> T:
        """Replay the next entry of the journal, or ask and add one. A failure is replayed like a result."""
        outcome: T | Failure = self._replay(question) if self._is_replaying else self._ask_anew(question, ask)
        if isinstance(outcome, Failure):
            raise outcome
        return outcome

    def _replay(self, question: str) -> Any:
        entry = self._journal.entries[self._position]
        self._require_same(entry.question, question)
        self._position += 1
        return pickle.loads(zlib.decompress(entry.outcome))

    def _ask_anew(self, question: str, ask: Callable[[], T]) -> T | Failure:
        journal = self._journal
        self._require_same(journal.open_question or question, question)
        journal.open_question = ""
        outcome: T | Failure
        try:
            outcome = ask()
        except WaitingForHosts:
            journal.open_question = question
            raise
        except Failure as failure:
            outcome = Failure(str(failure), **failure.fields)
        journal.entries.append(_Entry(question, zlib.compress(pickle.dumps(outcome), 1)))
        self._position += 1
        return outcome

    def _require_same(self, earlier_question: str, question: str) -> None:
        """Stop a replay that strays. The answer to another question could make a plan delete the wrong thing."""
        if earlier_question != question:
            self._has_strayed = True
        if self._has_strayed:
            raise Failure(
                f"step {self._position + 1} of this task's work came out differently when it was replayed for a site "
                "with run_on: host, so the work stopped there. That is a fault of the collection. Run this again."
            )

    def _run_everywhere(self, jobs: Sequence[Job]) -> list[Any]:
        """Run one round on the controller and on hosts, or raise WaitingForHosts with what it has in the journal."""
        carriers = [job.beside or (job.place.site if job.place.site in self._hosts else _CONTROLLER) for job in jobs]
        by_site: dict[str, list[Job]] = defaultdict(list)
        for carrier, job in zip(carriers, jobs):
            by_site[carrier].append(job)
        local_jobs = by_site.pop(_CONTROLLER, [])
        answered = self._journal.answered
        self._read_answers(by_site)
        while needed := self._choose_hosts(by_site):
            if not self._client or list(needed.values()) != [self._client.host]:
                self._ask_hosts(needed, by_site, local_jobs)
                raise WaitingForHosts(sorted(needed.values()))
            (site,) = needed
            with self._meanwhile(local_jobs):
                answers = self._client.run(self._batch(site, by_site[site]), self.say)
            self._take_answers(site, self._client.host, by_site[site], answers)
        self._run_locally(local_jobs)
        results = {site: iter(answers) for site, answers in answered.items()}
        answered.clear()
        return [next(results[carrier]) for carrier in carriers]

    def _read_answers(self, by_site: Mapping[str, Sequence[Job]]) -> None:
        """Take in what the hosts have done since this round stopped."""
        journal = self._journal
        for site, host in journal.asked.items():
            answers = read_host(host).answers
            update_host(host, batch=None, answers=None)
            if isinstance(answers, list):
                self._take_answers(site, host, by_site[site], answers)
            else:
                journal.silent_hosts[host] = answers or JobFailure(f"host {host} did not run its part.", offline=True)
        journal.asked.clear()

    def _take_answers(self, site: str, host: str, jobs: Sequence[Job], answers: list[Any]) -> None:
        """Keep a host's answers. If the host was lost meanwhile, another node of its site takes over.

        That node runs the jobs again only if all may be repeated. Otherwise the workflow gets their failures, and can
        undo its work through that node.
        """
        journal = self._journal
        lost = next((answer for answer in answers if isinstance(answer, HostLost)), None)
        others = set(self._hosts[site]) - {host, *journal.silent_hosts}
        if lost and others:
            journal.silent_hosts[host] = lost
            if all(type(job.work) in REPEATABLE for job in jobs):
                return
        journal.answered[site] = answers

    def _choose_hosts(self, by_site: Mapping[str, Sequence[Job]]) -> dict[str, str]:
        """Name a host for each site that has yet to answer. The jobs of a site with no host left fail."""
        journal = self._journal
        needed = {}
        for site in sorted(by_site.keys() - journal.answered.keys()):
            if host := next((host for host in self._hosts[site] if self._may_answer(host)), None):
                needed[site] = host
            else:
                journal.answered[site] = [journal.silent_hosts[self._hosts[site][0]]] * len(by_site[site])
        return needed

    def _may_answer(self, host: str) -> bool:
        silent_hosts = self._journal.silent_hosts
        is_at_hand = self._client and self._client.host == host and host not in silent_hosts
        if self._client and is_at_hand and (failure := self._client.start()):
            silent_hosts[host] = failure
        return host not in silent_hosts

    def _ask_hosts(self, needed: Mapping[str, str], by_site: Mapping[str, list[Job]], local_jobs: list[Job]) -> None:
        """Leave several hosts their jobs. A single host gets none, since the step itself goes on in its task."""
        if len(needed) == 1:
            return
        self._run_locally(local_jobs)
        for site, host in needed.items():
            update_host(host, batch=self._batch(site, by_site[site]), answers=None)
        self._journal.asked.update(needed)

    def _run_locally(self, jobs: Sequence[Job]) -> None:
        if jobs and _CONTROLLER not in self._journal.answered:
            self._journal.answered[_CONTROLLER] = super().run(jobs)

    @contextlib.contextmanager
    def _meanwhile(self, local_jobs: Sequence[Job]) -> Iterator[None]:
        """Run the controller's jobs of a round while the host runs its own, and keep the controller's leases alive."""
        has_ended = threading.Event()

        def work() -> None:
            self._run_locally(local_jobs)
            while not has_ended.wait(_RENEWAL_SECONDS):
                Dispatcher.run(self, [])

        with ThreadPoolExecutor(1) as pool:
            working = pool.submit(work)
            try:
                yield
            finally:
                has_ended.set()
        working.result()

    def _batch(self, site: str, jobs: Sequence[Job]) -> HostBatch:
        leases = tuple((place, lease) for place, lease in self.leases if place.site == site)
        places = {*(job.place for job in jobs), *(place for place, _lease in leases)}
        return HostBatch(site, tuple(jobs), {place: self.endpoint_of(place) for place in places}, leases)
