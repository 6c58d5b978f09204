"""Find out the histories of many links together, in a bounded number of rounds."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from .._client.trails import Lookups, Recalls, Trails
from .._core.base import units
from .._core.history.inquiry import Inquiry
from .._core.history.judging import judge_history
from .._core.history.outcome import History
from .._core.history.tracking import Ends, with_origin
from .._core.history.trail import Lookup, Tracked
from .._core.jetstream.snapshot import queries_by_name
from .._core.topology.objects import Place

T = TypeVar("T")
# Runs one job in each account, and returns the results of those that answered.
Ask = Callable[[Mapping[Place, Any]], Mapping[Place, Any]]

# Each round narrows an edge to a sixteenth.
_MOST_ROUNDS = 8


@dataclass(eq=False)
class Query:
    """One link to look into. Afterwards, `ends` shows its origin as it was last seen."""

    ends: Ends
    tracked: Tracked
    accept_before: str = ""
    moving: bool = True
    history: History | None = None


def in_batches(
    ask: Ask, items: Sequence[T], place_of: Callable[[T], Place], work_for: Callable[[list[T]], Any]
) -> list[tuple[T, Any]]:
    """One job for each account, whose result is a list with an entry for each of its items."""
    groups: dict[Place, list[T]] = defaultdict(list)
    for item in items:
        groups[place_of(item)].append(item)
    answers = ask({place: work_for(group) for place, group in groups.items()})
    return [pair for place, results in answers.items() for pair in zip(groups[place], results)]


def find_histories(ask: Ask, queries: Sequence[Query], for_repair: bool = False, settle: bool = False) -> None:
    """A query whose accounts do not answer gets no history."""
    traced = in_batches(
        ask, queries, lambda query: query.ends.link.copy.place, lambda some: Trails(tuple(map(_wanting, some)), settle)
    )
    origins = ask(
        queries_by_name((one.ends.link.origin for one in queries if one.ends.origin_account), with_consumers=True)
    )
    inquiries = {}
    for query, trail in traced:
        before, place = query.ends, query.ends.link.origin.place
        if before.origin_account and place not in origins:
            continue
        query.ends = with_origin(before, origins.get(place))
        accept_before = units.epoch_nanoseconds(query.accept_before) if query.accept_before else 0
        inquiries[query] = Inquiry(
            before, query.ends, query.tracked, trail, accept_before, query.moving, query.tracked.recent
        )
    seen = [inquiry for inquiry in inquiries.values() if inquiry.ends.origin]
    _look_up(ask, [(inquiry, inquiry.first_lookup()) for inquiry in seen])
    for _round in range(_MOST_ROUNDS):
        seen_more = _compare(ask, [(inquiry, inquiry.unclear()) for inquiry in seen])
        if not seen_more:
            break
    if for_repair:
        queues = [one for one in seen if one.origin["config"]["retention"] == "workqueue" and one.has_diverged()]
        _compare(ask, [(inquiry, inquiry.maybe_unacknowledged()) for inquiry in queues])
    for query, inquiry in inquiries.items():
        query.history = judge_history(inquiry)


def _wanting(query: Query) -> Tracked:
    """The ends of what the origin holds are the first places to compare."""
    state = query.ends.origin["state"] if query.ends.origin else {}
    return replace(query.tracked, wanted=tuple(filter(None, map(state.get, ("first_seq", "last_seq")))))


def _look_up(ask: Ask, lookups: list[tuple[Inquiry, Lookup]]) -> None:
    asked = [(inquiry, one) for inquiry, one in lookups if one.sequences or one.filtered_sequences]
    for (inquiry, lookup), found in in_batches(
        ask, asked, lambda pair: pair[0].ends.link.origin.place, lambda some: Lookups(tuple(one for _, one in some))
    ):
        inquiry.learn(lookup, found)


def _compare(ask: Ask, wanted: list[tuple[Inquiry, tuple[int, ...]]]) -> bool:
    """Fetch these origin sequences from both ends. False if that brought nothing new."""

    def recalls(some: list[tuple[Inquiry, tuple[int, ...]]]) -> Recalls:
        return Recalls(tuple((one.tracked, tuple(sorted(one.copied.values())), sequences) for one, sequences in some))

    asked = [(inquiry, sequences) for inquiry, sequences in wanted if sequences]
    lookups = []
    for (inquiry, _sequences), copies in in_batches(ask, asked, lambda pair: pair[0].ends.link.copy.place, recalls):
        inquiry.add_copied(copies)
        lookups.append((inquiry, inquiry.next_lookup()))
    _look_up(ask, lookups)
    return any(lookup.sequences for _inquiry, lookup in lookups)
