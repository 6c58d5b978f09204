"""Gather the evidence on many links in shared windows, until each has a verdict or its time is up."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from .._core import subjects, units
from .._core.errors import Failure, listing
from .._core.jetstream import marks, sources
from .._core.jetstream.live import Live, Look
from .._core.objects import Place, filters_of
from .._core.shapes import JSON
from .._core.topology.model import Link, Topology, Wiring
from .._core.verify.evidence import Crossing, Evidence, Judgement, Thresholds
from .._core.verify.verdicts import judge, reading_of
from .crossings import Crossings
from .dispatch import Dispatcher, Trouble
from .system import HiddenConsumers
from .watching import WINDOW_SECONDS, Peek, Peeks, TestTraffic, Watch


@dataclass(eq=False)
class _Case:
    link: Link
    thresholds: Thresholds
    evidence: Evidence
    judgement: Judgement | None = None


class Verification:
    """Accounts without an endpoint have no login. `troubles` holds those that have one, and did not answer."""

    def __init__(
        self, topology: Topology, dispatcher: Dispatcher, looks: Mapping[Place, Look], guessed_routes: bool = False
    ) -> None:
        self._topology, self._dispatcher = topology, dispatcher
        self._live: dict[Place, Live] = {}
        self.troubles: dict[Place, Trouble] = {}
        self._live.update(self._ask({place: look for place, look in looks.items() if place in dispatcher.endpoints}))
        self._crossings = Crossings(topology, self._live, dispatcher, guessed_routes)

    def unreachable(self, wiring: Wiring) -> Place | None:
        route = self._crossings.grants.routes.between(wiring.origin.place, wiring.target.place) or ()
        stops = [wiring.origin.place, *(boundary.far for boundary in route)]
        failed = [place for place in stops if place in self.troubles]
        # What cannot be excused is named first.
        return min(
            failed, key=lambda p: self.troubles[p].offline and not self._topology.sites[p.site].is_hub, default=None
        )

    def reader_fault(self, wiring: Wiring) -> str:
        """What keeps a reader from reading, apart from its grants."""
        if place := self.unreachable(wiring):
            return f"{place}: {self.troubles[place].message}"
        live, stream = self._live.get(wiring.origin.place), wiring.origin.name
        exists = not live or not stream or stream in live.streams
        if not exists or (live and wiring.consumer != "*" and wiring.consumer not in live.consumers.get(stream, {})):
            return f"{wiring.owner} does not exist."
        return ""

    def run(
        self, links: Sequence[tuple[Link, Thresholds]], readers: Sequence[Wiring] = ()
    ) -> tuple[list[Judgement], list[Crossing]]:
        started = self._dispatcher.once(time.monotonic)
        cases = [_Case(link, thresholds, self._first_evidence(link)) for link, thresholds in links]
        open_cases = self._still_reachable(cases)
        self._publish_tests(open_cases)
        wirings = [(self._as_it_is(case), case.evidence.source or case.link.source) for case in open_cases]
        crossings = self._crossings.probe([*wirings, *((reader, {}) for reader in readers)])
        for case, (wiring, _source), crossing in zip(open_cases, wirings, crossings):
            delivery = (
                tuple(g for g in self._crossings.grants.of(wiring) if g.need.purpose == "delivery")
                if wiring.kind == "durable"
                else ()
            )
            sends_v2 = case.evidence.sees_origin and self._crossings.sends_v2(wiring.origin.site)
            case.evidence = replace(case.evidence, crossing=crossing, delivery=delivery, origin_sends_v2=sends_v2)
        elapsed = 0.0
        while open_cases:
            self._observe(open_cases, max(WINDOW_SECONDS, min(elapsed / 4, 15)))
            elapsed = self._dispatcher.once(time.monotonic) - started
            waiting = []
            for case in self._still_reachable(open_cases):
                case.judgement = judge(case.evidence, case.thresholds)
                if not case.judgement.final and elapsed * units.SECOND < case.thresholds.timeout:
                    waiting.append(
                        (case, f"{case.link.name} ({case.judgement.verdict}, {case.judgement.behind} behind)")
                    )
            open_cases = [case for case, _note in waiting]
            if waiting:
                notes = listing((note for _case, note in waiting), 3)
                self._dispatcher.say(
                    f"After {elapsed:.0f} s, waiting for {len(waiting)} of {len(cases)} links: {notes}"
                )
        return [case.judgement for case in cases if case.judgement], crossings[len(wirings) :]

    def _ask(self, work: Mapping[Place, Any]) -> dict[Place, Any]:
        answers = self._dispatcher.each({place: one for place, one in work.items() if place not in self.troubles})
        self.troubles.update((place, answer) for place, answer in answers.items() if isinstance(answer, Trouble))
        return {place: answer for place, answer in answers.items() if place not in self.troubles}

    def _still_reachable(self, cases: list[_Case]) -> list[_Case]:
        reachable = []
        for case in cases:
            copy = case.link.copy.place
            if place := self.unreachable(case.link.wiring):
                trouble = self.troubles[place]
                case.judgement = Judgement(
                    "unreachable", f"{place}: {trouble.message}", "offline" if trouble.offline else "refused"
                )
            elif copy not in self._live:
                fix = f"Add nats_credentials.accounts.{copy}."
                case.judgement = Judgement("unreachable", f"There is no login for {copy}.", "no_login", fix)
            else:
                reachable.append(case)
        return reachable

    def _first_evidence(self, link: Link) -> Evidence:
        home, away = self._live.get(link.copy.place), self._live.get(link.origin.place)
        copy = home.streams.get(link.copy.name) if home else None
        origin = away.streams.get(link.origin.name) if away else None
        candidates = sources.same_origin(sources.of(copy["config"]) if copy else (), link.source)
        source = min(candidates, key=lambda one: sources.identity(one) != sources.identity(link.source), default=None)
        evidence = Evidence(link.origin, link.copy, copy, source, home.version if home else None, bool(away), origin)
        return replace(
            evidence, goal=origin["state"]["last_seq"] if origin else 0, consumer=self._consumer(evidence, away)
        )

    def _consumer(self, e: Evidence, live: Live | None) -> JSON | None:
        """The link's durable, whether it is a user's or the server's own."""
        consumers = live.consumers.get(e.origin_address.name, {}) if live else {}
        if name := sources.durable_of(e.source or {}):
            return consumers.get(name)
        home = self._live.get(e.copy_address.place)
        domain = home.domain if home else ""
        return next((info for info in consumers.values() if marks.is_managed_for(info, e.copy_address, domain)), None)

    def _as_it_is(self, case: _Case) -> Wiring:
        """The subjects that the live source uses, which may not be the declared ones."""
        e, declared = case.evidence, case.link.wiring
        if not e.source or not e.copy:
            return declared
        if durable := e.source.get("consumer"):
            return declared._replace(kind="durable", consumer=durable["name"], deliver=durable["deliver_subject"])
        prefix = (e.source.get("external") or {}).get("deliver") or "$JS"
        if declared.deliver != f"{prefix}.>":
            declared = declared._replace(deliver=f"{prefix}.{'M' if e.copy['config'].get('mirror') else 'S'}.>")
        holds_back = e.origin["config"]["retention"] != "limits" if e.origin else declared.kind == "managed"
        return declared._replace(
            kind="managed" if holds_back and declared.kind != "ephemeral" else "ephemeral", consumer="*"
        )

    def _publish_tests(self, cases: list[_Case]) -> None:
        tested = [
            case for case in cases if case.thresholds.test_subject and case.evidence.origin and case.evidence.source
        ]
        for case in tested:
            subject, e = case.thresholds.test_subject, case.evidence
            stored = (e.origin or {})["config"].get("subjects") or ()
            if not subjects.any_overlap([subject], stored) or not subjects.any_overlap(
                [subject], filters_of(reading_of(e))
            ):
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

    def _observe(self, cases: list[_Case], seconds: float) -> None:
        linked = [case for case in cases if case.evidence.source]
        for case, watched in self._batch(
            linked, lambda c: c.link.copy.place, lambda some: Watch(tuple(map(_watched, some)), seconds)
        ):
            case.evidence = replace(case.evidence, watched=watched, source=case.evidence.source if watched else None)
        seen = [case for case in linked if case.evidence.sees_origin and case.evidence.watched]
        origins: dict[Place, set[str]] = defaultdict(set)
        for case in seen:
            origins[case.link.origin.place].add(case.link.origin.name)
        states = self._ask(
            {p: Look(tuple(sorted(names)), consumers=tuple(sorted(names))) for p, names in origins.items()}
        )
        for case in seen:
            if live := states.get(case.link.origin.place):
                before = case.evidence.consumer or {}
                case.evidence = replace(
                    case.evidence,
                    origin=live.streams.get(case.link.origin.name),
                    consumer=self._consumer(case.evidence, live),
                    was_bound=bool(before.get("push_bound")),
                    was_acknowledged=before.get("ack_floor", {}).get("stream_seq", 0),
                )
        present = [case for case in seen if case.evidence.origin]
        for case, peeked in self._batch(
            present, lambda c: c.link.origin.place, lambda some: Peeks(tuple(map(_peek, some)))
        ):
            case.evidence = replace(case.evidence, peeked=peeked)
        self._find_ephemerals(
            [case for case in present if case.evidence.peeked.next_sequence and not case.evidence.consumer]
        )

    def _find_ephemerals(self, cases: list[_Case]) -> None:
        """Where the copy's position falls short, the consumer's may explain it. Only the system account sees one."""
        unclear = [
            c
            for c in cases
            if c.evidence.watched and (c.evidence.watched.position is None or c.evidence.peeked.next_has_id)
        ]
        for place in sorted({case.link.origin.place for case in unclear}):
            site = self._topology.sites[place.site]
            if site.system not in self._dispatcher.endpoints:
                continue
            found = self._dispatcher.each({site.system: HiddenConsumers(place.account, max(len(site.hosts), 1))})[
                site.system
            ]
            for case in unclear if not isinstance(found, Trouble) else ():
                deliver = self._as_it_is(case).deliver
                mine = [
                    info
                    for info in found
                    if (info["stream_name"], place) == (case.link.origin.name, case.link.origin.place)
                    and info.get("push_bound")
                    and subjects.covers(deliver, info["config"]["deliver_subject"])
                ]
                if len(mine) == 1:
                    case.evidence = replace(case.evidence, consumer=mine[0])

    def _batch(
        self, cases: list[_Case], place_of: Callable[[_Case], Place], work_for: Callable[[list[_Case]], Any]
    ) -> list[tuple[_Case, Any]]:
        groups: dict[Place, list[_Case]] = defaultdict(list)
        for case in cases:
            groups[place_of(case)].append(case)
        answers = self._ask({place: work_for(group) for place, group in groups.items()})
        return [pair for place, results in answers.items() for pair in zip(groups[place], results)]


def _watched(case: _Case) -> tuple[str, JSON, bool]:
    """An origin that is younger than its copy may be a recreated one, which only the messages themselves can tell."""
    e = case.evidence
    born = [units.epoch_nanoseconds(info["created"]) for info in (e.origin, e.copy) if info]
    return case.link.copy.name, e.source or {}, len(born) == 2 and born[0] > born[1]


def _peek(case: _Case) -> Peek:
    e, reading = case.evidence, reading_of(case.evidence)
    position, digest = (e.watched.position or 0, e.watched.digest) if e.watched else (0, "")
    return Peek(
        stream=case.link.origin.name,
        filters=tuple(filters_of(reading)),
        after=max(position, reading.get("opt_start_seq", 1) - 1),
        not_before=reading.get("opt_start_time", ""),
        digest_of=position if digest else 0,
        last_seq=e.origin["state"]["last_seq"] if e.origin else 0,
    )
