"""Gather evidence on many links, until each has a verdict or its time is up.

The links are watched together, in windows of a few seconds, and are judged after each window.
"""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from .._client.dispatch import Dispatcher, JobFailure
from .._client.progress import Progress
from .._client.system import HiddenConsumers, WhoAmI
from .._client.trails import Lookups
from .._client.watching import WINDOW_SECONDS, Peek, Peeks, TestTraffic, Watch, last_sign_of_life
from .._core.base import units
from .._core.base.errors import Failure, listing
from .._core.history.outcome import UNKNOWN, WHOLE, History
from .._core.history.tracking import Tracker
from .._core.history.trail import Tracked
from .._core.jetstream import sources
from .._core.jetstream.snapshot import AccountQuery, AccountSnapshot, queries_by_name
from .._core.nats import subjects
from .._core.topology import crosstalk
from .._core.topology.model import Link, Site, Topology, Wiring
from .._core.topology.objects import Place
from .._core.verify import full_copies, leaderless, storage
from .._core.verify.evidence import Evidence, Judgement, ProbeResult, Thresholds, Watched
from .._core.verify.headroom import headroom_warnings
from .._core.verify.patience import Patience, Undecided
from .._core.verify.verdicts import judge
from .compare import compare_fully, compare_samples
from .histories import Query, find_histories, in_batches
from .probe import RouteProber
from .site_readings import SiteReadings


@dataclass(eq=False)
class _Case:
    """One link under verification, with the evidence so far and its latest judgement."""

    link: Link
    thresholds: Thresholds
    evidence: Evidence
    judgement: Judgement | None = None
    # The first origin sequence that was neither copied nor dropped when verification began.
    watched_from: int = 0


class Verification:
    """Watches links until each has a verdict.

    An account without an endpoint is not asked. `live` holds the accounts that answered, and `failures` the others.
    The nodes and the storage of `sites` are read too.
    """

    def __init__(
        self,
        topology: Topology,
        dispatcher: Dispatcher,
        queries: Mapping[Place, AccountQuery],
        guessed_routes: bool = False,
        sites: Collection[Site] = (),
    ) -> None:
        self._topology = topology
        self._dispatcher = dispatcher
        self.live: dict[Place, AccountSnapshot] = {}
        self.failures: dict[Place, JobFailure] = {}
        self.readings = SiteReadings(sites, dispatcher)
        askable = {place: query for place, query in queries.items() if place in dispatcher.endpoints}
        self._queries = askable
        self.live.update(self._answered(self.readings.read_with(askable)))
        self._route_prober = RouteProber(topology, self.live, dispatcher, guessed_routes)
        self._tracker = Tracker(topology, self.live)
        # The leaves through which a copy moved in the last window.
        self._busy_leaves: set[str] = set()
        self._patience = Patience()

    def unreachable(self, wiring: Wiring) -> Place | None:
        """Return an account on the wiring's route that did not answer, or None if there is none."""
        route = self._topology.routes.of(wiring)
        stops = [wiring.origin.place, *(boundary.copy_side for boundary in route)]
        failed = [place for place in stops if place in self.failures]

        def is_excused(place: Place) -> bool:
            return self.failures[place].offline and self._topology.may_be_offline(place.site)

        # A failure that cannot be excused is named first.
        return min(failed, key=is_excused, default=None)

    def application_fault(self, wiring: Wiring) -> str:
        """Say what keeps an application from its stream, apart from its grants. The text is empty if nothing does."""
        if place := self.unreachable(wiring):
            return f"{place}: {self.failures[place].message}"
        if fault := leaderless.fault_of(wiring, self.live):
            return fault
        live = self.live.get(wiring.origin.place)
        stream = wiring.origin.name
        exists = not live or not stream or stream in live.streams
        if not exists or (live and wiring.consumer != "*" and wiring.consumer not in live.consumers.get(stream, {})):
            return f"{wiring.owner} does not exist."
        for mixup in self._shared_acks.get(wiring, ()):
            if not self._route_prober.sends_v2(mixup.own.stream.site):
                return f"As the servers run now, {crosstalk.describe_shared_acks(self._topology, mixup)}"
        return ""

    @cached_property
    def _shared_acks(self) -> dict[Wiring, list[crosstalk.Mixup]]:
        by_wiring: dict[Wiring, list[crosstalk.Mixup]] = {}
        for mixup in crosstalk.shared_acks(self._topology):
            for wiring in mixup.wirings:
                by_wiring.setdefault(wiring, []).append(mixup)
        return by_wiring

    def run(
        self, links: Sequence[tuple[Link, Thresholds]], readers: Sequence[Wiring] = ()
    ) -> tuple[list[Judgement], list[ProbeResult]]:
        """Verify the links and probe the readers.

        Return a judgement for each link, and a probe result for each reader.
        """
        started = self._dispatcher.once(time.monotonic)
        cases = [_Case(link, thresholds, self._first_evidence(link)) for link, thresholds in links]
        open_cases = self._still_reachable(cases)
        self._publish_tests(open_cases)
        reader_results = self._probe(open_cases, readers)
        open_cases = self._settle_at_a_glance(open_cases)
        elapsed = 0.0
        watching_since = self._dispatcher.once(time.monotonic)
        while open_cases:
            if elapsed:
                self._probe([case for case in open_cases if case.evidence.probed.silent])
            self._observe(open_cases, max(WINDOW_SECONDS, min(elapsed / 4, 15)))
            self._look_for_room(open_cases)
            elapsed = self._dispatcher.once(time.monotonic) - started
            watched_for = int((started + elapsed - watching_since) * units.SECOND)
            waiting = self._judge(self._still_reachable(open_cases), watched_for, int(elapsed * units.SECOND))
            open_cases = list(waiting)
            if waiting:
                states = (
                    f"{case.link.name} ({judgement.verdict}, {judgement.behind} behind)"
                    for case, judgement in waiting.items()
                )
                notes = listing(states, 3)
                self._dispatcher.say(
                    Progress(f"After {elapsed:.0f} s, waiting for {len(waiting)} of {len(cases)} links: {notes}")
                )
        self._compare(cases)
        held_up = [index for index, probed in enumerate(reader_results) if probed.silent]
        for index, probed in zip(held_up, self._probe([], [readers[index] for index in held_up])):
            is_busy = self._busy_leaves & self._leaves_of(readers[index])
            reader_results[index] = replace(probed, black_hole="") if is_busy else probed
        return [_with_headroom(case.judgement, case.evidence) for case in cases if case.judgement], reader_results

    def _judge(self, cases: list[_Case], watched_for: int, now: int) -> dict[_Case, Judgement]:
        """Give each link a verdict, and return the links that get another window."""
        judgements = {}
        undecided = {}
        for case in cases:
            case.evidence = replace(case.evidence, watched_for=watched_for)
            judgement = judge(case.evidence, case.thresholds)
            case.judgement = judgement
            leaves = self._leaves_of(case.link.wiring)
            has_backlog = case.evidence.has_backlog
            if has_backlog:
                self._patience.note_backlog(leaves, now)
            if not judgement.final:
                judgements[case] = judgement
                undecided[case] = Undecided(leaves, case.thresholds.timeout, bool(judgement.cause), has_backlog)
        watched_on = self._patience.keeps_watching(list(undecided.values()), now)
        return {case: judgements[case] for case, is_kept in zip(undecided, watched_on) if is_kept}

    def _look_for_room(self, cases: list[_Case]) -> None:
        """For each copy that stands before a message, find out whether its account or its store is full."""
        standing = [
            case
            for case in cases
            if case.evidence.peeked.next_sequence and case.evidence.watched and not case.evidence.watched.moved
        ]
        self.readings.read_again({case.link.copy.site for case in standing})
        usages = self.readings.usages if standing else []
        for case in cases:
            evidence = case.evidence
            full = None
            if case in standing and evidence.copy:
                full = storage.without_room(usages, case.link.copy.place, evidence.copy, evidence.peeked.next_size)
            case.evidence = replace(evidence, without_room=full)

    def _settle_at_a_glance(self, cases: list[_Case]) -> list[_Case]:
        """Give a verdict to the links that a short look proves healthy, and return the other links.

        A link that is up to date and has had a heartbeat need not wait out a window. Any other link is judged by a
        window.
        """
        hopeful = {
            case: replace(case)
            for case in cases
            if case.evidence.source and not (case.evidence.probed.missing or case.evidence.probed.silent)
            if not case.evidence.probed.disconnected and _heard_at(case)
        }
        self._observe(list(hopeful.values()), None)
        for case, trial in hopeful.items():
            judgement = judge(trial.evidence, trial.thresholds)
            is_alive = (
                trial.evidence.watched and trial.evidence.watched.fresh and not self.unreachable(case.link.wiring)
            )
            is_whole = judgement.history.kind in (WHOLE, UNKNOWN) and not judgement.history.is_healing
            if is_alive and is_whole and judgement.verdict == "caught_up" and not judgement.behind:
                case.evidence = trial.evidence
                case.judgement = judgement
        return self._still_reachable([case for case in cases if not case.judgement])

    def _compare(self, cases: list[_Case]) -> None:
        """Compare the messages of origin and copy for the links that ask for it, and update their judgements.

        A link that has already failed is not compared, and keeps its cause.
        """
        wanted = [
            case
            for case in cases
            if case.thresholds.compare != "none" and case.judgement and not case.judgement.cause
            if case.evidence.origin and case.evidence.source and not case.evidence.history.is_healing
        ]
        copies = self._ask(queries_by_name(case.link.copy for case in wanted))
        links = {}
        for case in self._still_reachable(wanted):
            ends = replace(case.evidence.ends, copy=copies[case.link.copy.place].streams.get(case.link.copy.name))
            tracked = self._tracker.tracked(case.evidence.ends)
            if ends.copy and ends.copy["config"].get("subject_transform"):
                tracked = replace(tracked, subjects=(">",))
            if ends.copy:
                links[case] = ends, tracked
        sampled = [case for case in links if case.thresholds.compare == "sample"]
        full = [case for case in links if case.thresholds.compare == "full"]
        comparisons = compare_samples(self._dispatcher, self._ask, [links[case] for case in sampled]) if sampled else []
        if full:
            comparisons += compare_fully(self._dispatcher, [links[case] for case in full])
        for case, comparison in zip([*sampled, *full], comparisons):
            if case.judgement:
                case.judgement = comparison.applied_to(case.judgement)
        self._still_reachable(sampled)

    def _probe(self, cases: list[_Case], readers: Sequence[Wiring] = ()) -> list[ProbeResult]:
        """Probe links and readers. The links' results go into their evidence, and the readers' results are returned."""
        if not cases and not readers:
            return []
        wirings = [(self._live_wiring(case), case.evidence.source or case.link.source) for case in cases]
        probe_results = self._route_prober.probe([*wirings, *((reader, {}) for reader in readers)])
        for case, (wiring, _source), probed in zip(cases, wirings, probe_results):
            grants = self._route_prober.grants.of(wiring) if wiring.kind == "durable" else []
            delivery = tuple(grant for grant in grants if grant.need.purpose == "delivery")
            sends_v2 = case.evidence.sees_origin and self._route_prober.sends_v2(wiring.origin.site)
            case.evidence = replace(case.evidence, probed=probed, delivery=delivery, origin_sends_v2=sends_v2)
        return probe_results[len(wirings) :]

    def _leaves_of(self, wiring: Wiring) -> set[str]:
        route = self._topology.routes.of(wiring)
        return {boundary.leaf.site for boundary in route if boundary.leaf}

    def _ask(self, work: Mapping[Place, Any]) -> dict[Place, Any]:
        """Run one job in each account that has not failed yet. Note new failures, and return the other answers."""
        jobs = {place: job for place, job in work.items() if place not in self.failures}
        for place, job in jobs.items():
            if isinstance(job, AccountQuery) and place in self.live:
                jobs[place] = replace(job, needed=leaderless.still_needed(self._queries[place], self.live[place]))
        return self._answered(self._dispatcher.each(jobs))

    def _answered(self, answers: Mapping[Place, Any]) -> dict[Place, Any]:
        self.failures.update((place, answer) for place, answer in answers.items() if isinstance(answer, JobFailure))
        return {place: answer for place, answer in answers.items() if place not in self.failures}

    def _still_reachable(self, cases: list[_Case]) -> list[_Case]:
        """Return the links whose ends can still be asked, and give the others the verdict `unreachable`."""
        reachable = []
        for case in cases:
            copy = case.link.copy.place
            if place := self.unreachable(case.link.wiring):
                failure = self.failures[place]
                case.judgement = Judgement(
                    "unreachable", f"{place}: {failure.message}", "offline" if failure.offline else "refused"
                )
            elif copy not in self.live:
                fix = f"Add nats_credentials.accounts.{copy}."
                case.judgement = Judgement("unreachable", f"There is no login for {copy}.", "no_login", fix)
            elif fault := leaderless.fault_of(case.link.wiring, self.live):
                case.judgement = Judgement("unreachable", fault, "refused")
            else:
                reachable.append(case)
        return reachable

    def _first_evidence(self, link: Link) -> Evidence:
        ends = self._tracker.ends(link)
        return Evidence(ends, goal=ends.origin["state"]["last_seq"] if ends.origin else 0)

    def _live_wiring(self, case: _Case) -> Wiring:
        """Return the link's wiring with the subjects that its live source uses, which may not be the declared ones."""
        evidence = case.evidence
        declared = case.link.wiring
        if not evidence.source or not evidence.copy:
            return declared
        if durable := evidence.source.get("consumer"):
            return declared._replace(kind="durable", consumer=durable["name"], deliver=durable["deliver_subject"])
        prefix = (evidence.source.get("external") or {}).get("deliver") or "$JS"
        if declared.deliver != f"{prefix}.>":
            kind_token = "M" if evidence.copy["config"].get("mirror") else "S"
            declared = declared._replace(deliver=f"{prefix}.{kind_token}.>")
        holds_back = (
            evidence.origin["config"]["retention"] != "limits" if evidence.origin else declared.kind == "managed"
        )
        return declared._replace(
            kind="managed" if holds_back and declared.kind != "ephemeral" else "ephemeral", consumer="*"
        )

    def _publish_tests(self, cases: list[_Case]) -> None:
        """Publish test messages for the links that have a `test_subject`, and make the last one each link's goal."""
        tested = [
            case for case in cases if case.thresholds.test_subject and case.evidence.origin and case.evidence.source
        ]
        for case in tested:
            subject = case.thresholds.test_subject
            evidence = case.evidence
            stored = (evidence.origin or {})["config"].get("subjects") or ()
            is_stored = subjects.any_overlap([subject], stored)
            if not is_stored or not subjects.any_overlap([subject], evidence.ends.filters):
                raise Failure(
                    f"{case.link.path}.verify.test_subject: {subject} is not among the subjects that "
                    f"{case.link.origin} stores and this link copies. Choose one that is."
                )
        goals: dict[tuple[Place, str], int] = {}
        for case in tested:
            key = case.link.origin.place, case.thresholds.test_subject
            if key not in goals:
                goals[key] = self._dispatcher.one(key[0], TestTraffic(key[1]))
            case.evidence = replace(case.evidence, goal=goals[key])

    def _observe(self, cases: list[_Case], seconds: float | None) -> None:
        """Watch the links for one window, find their histories, look into their origins, and update their evidence.

        Without `seconds`, the window lasts only until each source has had a heartbeat.
        """

        def watch(batch: list[_Case]) -> Watch:
            links = tuple(tracked[case] for case in batch)
            return Watch(links, seconds) if seconds else Watch(links, heard_at=tuple(map(_heard_at, batch)))

        def peek(batch: list[_Case]) -> Peeks:
            return Peeks(tuple(map(_peek, batch)))

        linked = [case for case in cases if case.evidence.source]
        tracked = {case: self._tracker.tracked(case.evidence.ends) for case in linked}
        for case, watched in self._batch(linked, lambda case: case.link.copy.place, watch):
            ends = case.evidence.ends if watched else replace(case.evidence.ends, source=None)
            case.evidence = replace(case.evidence, watched=watched, ends=ends)
        self._note_neighbours(linked)
        queries = {case: self._query(case, tracked[case]) for case in linked if case.evidence.watched}
        find_histories(self._ask, list(queries.values()))
        for case, query in queries.items():
            evidence = case.evidence
            history = query.history or History()
            watched = evidence.watched
            if watched and history.position is not None:
                watched = _ending_at(watched, history)
            elif watched and query.ends.acknowledged > evidence.ends.acknowledged:
                watched = replace(watched, stored_more=True)
            case.evidence = replace(
                evidence,
                ends=query.ends,
                history=history,
                watched=watched,
                was_bound=bool(evidence.consumer and evidence.consumer.get("push_bound")),
            )
        present = [case for case in queries if case.evidence.origin]
        for case, peeked in self._batch(present, lambda case: case.link.origin.place, peek):
            case.evidence = replace(case.evidence, peeked=peeked, subject_is_full=False)
        self._find_full_subjects(present)
        self._find_ephemerals(
            [case for case in present if case.evidence.peeked.next_sequence and not case.evidence.consumer]
        )

    def _note_neighbours(self, cases: list[_Case]) -> None:
        """Add to each link's evidence what the other links on its leaves did in the last window."""
        leaves = {case: self._leaves_of(case.link.wiring) for case in cases}
        moving = {case for case in cases if case.evidence.watched and case.evidence.watched.moved}
        busy = Counter(leaf for case in moving for leaf in leaves[case])
        backlogs = Counter(leaf for case in cases if case.evidence.has_backlog for leaf in leaves[case])
        self._busy_leaves = set(busy)
        for case in cases:
            # The counts include the link itself.
            is_busy = any(busy[leaf] > int(case in moving) for leaf in leaves[case])
            has_backlog = any(backlogs[leaf] > int(case.evidence.has_backlog) for leaf in leaves[case])
            case.evidence = replace(case.evidence, leaf_is_busy=is_busy, leaf_has_backlog=has_backlog)

    def _query(self, case: _Case, tracked: Tracked) -> Query:
        evidence = case.evidence
        if not case.watched_from and evidence.origin and evidence.watched:
            case.watched_from = max(evidence.origin["state"]["first_seq"], (evidence.watched.started_at or 0) + 1)
        moving = bool(evidence.watched and evidence.watched.moved) or evidence.leaf_has_backlog
        return Query(evidence.ends, replace(tracked, recent=case.watched_from), case.thresholds.history_since, moving)

    def _find_full_subjects(self, cases: list[_Case]) -> None:
        """Ask the copies that refuse messages by subject whether they have room for their link's next message."""
        lookups = {case: lookup for case in cases if (lookup := full_copies.subject_lookup(case.evidence))}
        if not lookups:
            return

        def job(batch: list[_Case]) -> Lookups:
            return Lookups(tuple(lookups[case] for case in batch))

        for case, found in self._batch(list(lookups), lambda case: case.link.copy.place, job):
            case.evidence = replace(case.evidence, subject_is_full=full_copies.is_subject_full(case.evidence, found))

    def _find_ephemerals(self, cases: list[_Case]) -> None:
        """Look up the ephemeral consumers of the links whose position seems to fall short of the origin.

        The consumer's position may explain what the copy's does not. Only the system account sees such a consumer.
        """
        unclear = [
            case
            for case in cases
            if case.evidence.watched and (case.evidence.watched.position is None or case.evidence.peeked.next_has_id)
        ]
        for place in sorted({case.link.origin.place for case in unclear}):
            site = self._topology.sites[place.site]
            if site.system not in self._dispatcher.endpoints:
                continue
            # A server in operator mode knows an account by its key.
            account = self._dispatcher.each({place: WhoAmI()})[place] if site.has_operator else place.account
            asked = HiddenConsumers(account if isinstance(account, str) else "", max(len(site.hosts), 1))
            found = self._dispatcher.each({site.system: asked})[site.system]
            if isinstance(found, JobFailure):
                continue
            for case in unclear:
                deliver = self._live_wiring(case).deliver
                mine = [
                    info
                    for info in found
                    if (info["stream_name"], place) == (case.link.origin.name, case.link.origin.place)
                    and info.get("push_bound")
                    and subjects.covers(deliver, info["config"]["deliver_subject"])
                ]
                if len(mine) == 1:
                    case.evidence = replace(case.evidence, ends=replace(case.evidence.ends, consumer=mine[0]))

    def _batch(
        self, cases: list[_Case], place_of: Callable[[_Case], Place], work_for: Callable[[list[_Case]], Any]
    ) -> list[tuple[_Case, Any]]:
        return in_batches(self._ask, cases, place_of, work_for)


def _heard_at(case: _Case) -> int:
    copy = case.evidence.copy
    source = case.evidence.source
    return last_sign_of_life(copy, copy and source and sources.state_of(copy, source))


def _with_headroom(judgement: Judgement, evidence: Evidence) -> Judgement:
    return replace(judgement, warnings=(*judgement.warnings, *headroom_warnings(evidence, judgement.behind)))


def _ending_at(watched: Watched, history: History) -> Watched:
    """Return what was watched, with the position that the history has found.

    A source that is about to start over has copied nothing of the recreated origin, so it counts as starting at 0.
    """
    return replace(watched, position=history.position, started_at=0 if history.is_healing else watched.started_at)


def _peek(case: _Case) -> Peek:
    """Build the request for the origin's next message that the link has yet to copy."""
    evidence = case.evidence
    reading = evidence.ends.reading
    position = (evidence.watched.position or 0) if evidence.watched else 0
    return Peek(
        stream=case.link.origin.name,
        filters=tuple(evidence.ends.filters),
        after=max(position, reading.get("opt_start_seq", 1) - 1),
        not_before=reading.get("opt_start_time", ""),
        last_seq=evidence.origin["state"]["last_seq"] if evidence.origin else 0,
    )
