"""Ask both ends of every link where they stand: how far the copy has come, and whether it has missed anything."""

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
    """A link whose copy is being asked for its position and its newest message."""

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
    """Find the position of every link, and the history of each link that looks wrong or is about to change.

    `changes_only` asks just what decides whether a plan is refused: the positions of the links that change.
    """
    ask = partial(_all_answers, dispatcher)
    accounts = live if changes_only else {**live, **_copies_outside(topology, live, dispatcher)}
    tracker = Tracker(topology, accounts)
    standings = as_surveyed(topology, tracker)
    all_ends = [standing.ends for standing in standings.values()]
    links = []
    for ends in all_ends:
        if not (ends.copy and ends.copy["state"]["last_seq"]):
            continue
        is_changing = bool(ends.handover or changes_identity(ends) or changes_filters(ends))
        if is_changing or not changes_only:
            links.append(_Link(standings[ends.key], tracker.tracked(ends, ends.own_source), is_changing))
    for link, (position, newest) in in_batches(ask, links, lambda link: link.ends.link.copy.place, _positions_job):
        link.standing = replace(link.standing, position=position)
        link.newest = newest
    standings.update((link.ends.key, link.standing) for link in links)
    if changes_only:
        return standings

    def is_suspect(ends: Ends) -> bool:
        if not ends.is_attached and not standings[ends.key].position:
            return False
        may_await_repair = ownership.is_stopped(ends.consumer) or "recopy" in ends.link.allow
        return may_await_repair or looks_wrong(ends, standings[ends.key].position)

    differing = _differing(ask, [link for link in links if link.ends.origin and link.newest])
    suspects = differing | {link.ends.key for link in links if link.is_changing}
    queries = [
        Query(ends, tracker.tracked(ends, ends.own_source), ends.link.thresholds.get("history_since", ""))
        for ends in all_ends
        if ends.origin and ends.copy and not ends.handover and (ends.key in suspects or is_suspect(ends))
    ]
    settle = any(ownership.is_stopped(query.ends.consumer) for query in queries)
    find_histories(ask, queries, for_repair=True, settle=settle)
    for query in queries:
        standings[query.ends.key] = replace(standings[query.ends.key], history=query.history)
    # A durable that starts at a time can be set no lower than the origin's first message from that time on.
    timed = []
    for standing in standings.values():
        consumer = standing.ends.consumer
        if not (consumer and "opt_start_time" in consumer["config"]):
            continue
        if standing.history or not standing.ends.is_attached or "recreate" in _copy_allows(topology, standing):
            timed.append(standing)
    for standing, first in in_batches(ask, timed, lambda standing: standing.ends.link.origin.place, _starts_job):
        next_sequence = (standing.ends.origin or {})["state"]["last_seq"] + 1
        standings[standing.ends.key] = replace(standing, first_owed=first or next_sequence)
    return standings


def _copies_outside(
    topology: Topology, live: Mapping[Place, AccountSnapshot], dispatcher: Dispatcher
) -> dict[Place, AccountSnapshot]:
    """Read the copies of each missing origin that lie in accounts outside this run.

    Nothing but those copies knows their positions.
    """
    copies = []
    for link in topology.present_links:
        origin = live.get(link.origin.place)
        place = link.copy.place
        if origin and link.origin.name not in origin.streams and place in dispatcher.outside:
            copies.append(link.copy)
    answers = dispatcher.each(queries_by_name(copies))
    return {place: answer for place, answer in answers.items() if isinstance(answer, AccountSnapshot)}


def _copy_allows(topology: Topology, standing: Standing) -> frozenset[str]:
    return topology.streams[standing.ends.link.copy].allow


def _positions_job(links: list[_Link]) -> Positions:
    def effort(link: _Link) -> int:
        is_origin_missing = link.ends.is_attached and link.ends.origin_account and not link.ends.origin
        return THOROUGH if link.is_changing or is_origin_missing else GLANCE

    return Positions(tuple((link.tracked, effort(link)) for link in links), any(link.ends.handover for link in links))


def _differing(ask: Ask, links: list[_Link]) -> set[tuple[Address, Address]]:
    """Return the links whose newest copied message differs from the origin's message under the same sequence."""

    def lookups(batch: list[_Link]) -> Lookups:
        wanted = ((link.ends.link.origin.name, link.newest.origin_sequence) for link in batch if link.newest)
        return Lookups(tuple(Lookup(stream, (sequence,)) for stream, sequence in wanted))

    differing = set()
    held = [link for link in links if (link.ends.origin or {})["state"]["messages"]]
    for link, found in in_batches(ask, held, lambda link: link.ends.link.origin.place, lookups):
        original = found.messages[0]
        copy = link.newest
        if original and copy and original.sequence == copy.origin_sequence and original.digest != copy.digest:
            differing.add(link.ends.key)
    return differing


def _starts_job(standings: list[Standing]) -> StartsAt:
    return StartsAt(
        tuple(
            (standing.ends.link.origin.name, (standing.ends.consumer or {})["config"]["opt_start_time"])
            for standing in standings
        )
    )


def standings_of(
    topology: Topology, links: Sequence[Link], dispatcher: Dispatcher, traced: bool, copies_only: bool = False
) -> list[Standing]:
    """Read afresh, and exactly, where these links stand. Every end that is asked has to answer.

    `traced` also finds their histories. `copies_only` does not ask the origins.
    """
    streams = [end for link in links for end in ((link.copy,) if copies_only else (link.origin, link.copy))]
    ask = partial(_all_answers, dispatcher)
    tracker = Tracker(topology, ask(queries_by_name(streams, with_consumers=True)))
    found = [
        _Link(Standing(ends, 0), tracker.tracked(ends, ends.own_source), is_changing=True)
        for ends in map(tracker.ends, links)
    ]
    copied = [link for link in found if link.ends.copy]
    for link, (position, _newest) in in_batches(ask, copied, lambda link: link.ends.link.copy.place, _positions_job):
        link.standing = replace(link.standing, position=position)
    histories = {link: Query(link.ends, link.tracked) for link in copied if traced and link.ends.is_attached}
    find_histories(ask, list(histories.values()))
    return [replace(link.standing, history=histories[link].history if link in histories else None) for link in found]


def _all_answers(dispatcher: Dispatcher, work: Mapping[Place, Any]) -> dict[Place, Any]:
    """Run one job in each account, and raise if any of them fails.

    A plan that is made from half of the answers could put an origin behind its copy.
    """
    answers = dispatcher.each(work)
    for place, answer in answers.items():
        if isinstance(answer, JobFailure):
            raise answer.failure(place)
    return answers
