"""Ask both ends of every link where they stand."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from .._client.dispatch import Dispatcher, JobFailure
from .._client.trails import GLANCE, THOROUGH, Lookups, Positions, StartsAt
from .._core.history.standing import Standing, Standings, as_surveyed, changes_filters, changes_identity, looks_wrong
from .._core.history.tracking import Ends, Tracker
from .._core.history.trail import Lookup, Message, Tracked
from .._core.jetstream import ownership
from .._core.jetstream.snapshot import AccountSnapshot, queries_by_name
from .._core.topology.model import Link, Topology
from .._core.topology.objects import Address, Place
from .histories import Ask, Query, find_histories, in_batches


@dataclass(eq=False)
class _Link:
    standing: Standing
    tracked: Tracked
    is_changing: bool
    newest: Message | None = None

    @property
    def ends(self) -> Ends:
        return self.standing.ends


def find_standings(
    topology: Topology, live: Mapping[Place, AccountSnapshot], dispatcher: Dispatcher, changes_only: bool = False
) -> Standings:
    """`changes_only` asks just what decides whether a plan is refused."""
    ask = partial(_all_answers, dispatcher)
    tracker = Tracker(topology, live if changes_only else {**live, **_copies_outside(topology, live, dispatcher)})
    standings = as_surveyed(topology, tracker)
    every = [standing.ends for standing in standings.values()]
    links = []
    for ends in (ends for ends in every if ends.copy and ends.copy["state"]["last_seq"]):
        is_changing = bool(ends.handover or changes_identity(ends) or changes_filters(ends))
        if is_changing or not changes_only:
            links.append(_Link(standings[ends.key], tracker.tracked(ends, ends.own_source), is_changing))
    for link, (position, newest) in in_batches(ask, links, lambda one: one.ends.link.copy.place, _positions):
        link.standing, link.newest = replace(link.standing, position=position), newest
    standings.update((link.ends.key, link.standing) for link in links)
    if changes_only:
        return standings

    def is_suspect(ends: Ends) -> bool:
        if not ends.is_attached and not standings[ends.key].position:
            return False
        unmoved = ownership.is_stopped(ends.consumer) or "recopy" in ends.link.allow
        return unmoved or looks_wrong(ends, standings[ends.key].position)

    differing = _differing(ask, [link for link in links if link.ends.origin and link.newest])
    suspects = differing | {link.ends.key for link in links if link.is_changing}
    queries = [
        Query(ends, tracker.tracked(ends, ends.own_source), ends.link.thresholds.get("history_since", ""))
        for ends in every
        if ends.origin and ends.copy and not ends.handover and (ends.key in suspects or is_suspect(ends))
    ]
    settle = any(ownership.is_stopped(query.ends.consumer) for query in queries)
    find_histories(ask, queries, for_repair=True, settle=settle)
    for query in queries:
        standings[query.ends.key] = replace(standings[query.ends.key], history=query.history)
    timed = [one for one in standings.values() if one.ends.consumer and "opt_start_time" in one.ends.consumer["config"]]
    timed = [one for one in timed if one.history or not one.ends.is_attached or "recreate" in _consent(topology, one)]
    for standing, first in in_batches(ask, timed, lambda one: one.ends.link.origin.place, _starts):
        after_all = (standing.ends.origin or {})["state"]["last_seq"] + 1
        standings[standing.ends.key] = replace(standing, first_owed=first or after_all)
    return standings


def _copies_outside(
    topology: Topology, live: Mapping[Place, AccountSnapshot], dispatcher: Dispatcher
) -> dict[Place, AccountSnapshot]:
    """The copies of a missing origin are read even outside the run, since nothing else knows their positions."""
    copies = []
    for link in topology.present_links:
        origin, place = live.get(link.origin.place), link.copy.place
        if origin and link.origin.name not in origin.streams and place in dispatcher.outside:
            copies.append(link.copy)
    answers = dispatcher.each(queries_by_name(copies))
    return {place: answer for place, answer in answers.items() if isinstance(answer, AccountSnapshot)}


def _consent(topology: Topology, standing: Standing) -> frozenset[str]:
    return topology.streams[standing.ends.link.copy].allow


def _positions(links: list[_Link]) -> Positions:
    def effort(link: _Link) -> int:
        is_origin_missing = link.ends.is_attached and link.ends.origin_account and not link.ends.origin
        return THOROUGH if link.is_changing or is_origin_missing else GLANCE

    return Positions(tuple((link.tracked, effort(link)) for link in links), any(link.ends.handover for link in links))


def _differing(ask: Ask, links: list[_Link]) -> set[tuple[Address, Address]]:
    """The links whose newest message is another in the origin."""

    def lookups(some: list[_Link]) -> Lookups:
        wanted = ((link.ends.link.origin.name, link.newest.origin_sequence) for link in some if link.newest)
        return Lookups(tuple(Lookup(stream, (sequence,)) for stream, sequence in wanted))

    differing = set()
    held = [link for link in links if (link.ends.origin or {})["state"]["messages"]]
    for link, found in in_batches(ask, held, lambda one: one.ends.link.origin.place, lookups):
        original, copy = found.messages[0], link.newest
        if original and copy and original.sequence == copy.origin_sequence and original.digest != copy.digest:
            differing.add(link.ends.key)
    return differing


def _starts(standings: list[Standing]) -> StartsAt:
    return StartsAt(
        tuple((one.ends.link.origin.name, (one.ends.consumer or {})["config"]["opt_start_time"]) for one in standings)
    )


def standings_of(
    topology: Topology, links: Sequence[Link], dispatcher: Dispatcher, traced: bool, copies_only: bool = False
) -> list[Standing]:
    """Where these links stand now, exactly. `traced` also finds their histories. Every end has to answer."""
    streams = [end for link in links for end in ((link.copy,) if copies_only else (link.origin, link.copy))]
    ask = partial(_all_answers, dispatcher)
    tracker = Tracker(topology, ask(queries_by_name(streams, with_consumers=True)))
    found = [
        _Link(Standing(ends, 0), tracker.tracked(ends, ends.own_source), is_changing=True)
        for ends in map(tracker.ends, links)
    ]
    copied = [link for link in found if link.ends.copy]
    for link, (position, _newest) in in_batches(ask, copied, lambda one: one.ends.link.copy.place, _positions):
        link.standing = replace(link.standing, position=position)
    histories = {link: Query(link.ends, link.tracked) for link in copied if traced and link.ends.is_attached}
    find_histories(ask, list(histories.values()))
    return [replace(link.standing, history=histories[link].history if link in histories else None) for link in found]


def _all_answers(dispatcher: Dispatcher, work: Mapping[Place, Any]) -> dict[Place, Any]:
    """A plan on half of the answers could put an origin behind its copy."""
    answers = dispatcher.each(work)
    for place, answer in answers.items():
        if isinstance(answer, JobFailure):
            raise answer.failure(place)
    return answers
