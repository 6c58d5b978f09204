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

# Each round narrows the range in which two ends begin to differ to a sixteenth.
_MOST_ROUNDS = 8


@dataclass(eq=False)
class Query:
    """A request for one link's history.

    `find_histories` fills in `history`, and updates `ends` to show the origin as it was last seen.
    """

    ends: Ends
    tracked: Tracked
    accept_before: str = ""
    moving: bool = True
    history: History | None = None


def in_batches(
    ask: Ask, items: Sequence[T], place_of: Callable[[T], Place], work_for: Callable[[list[T]], Any]
) -> list[tuple[T, Any]]:
    """Run one job in each account for all of that account's items, and pair each item with its result.

    `work_for` builds a job from the items of one account. The job's result is a list with an entry for each item.
    """
    groups: dict[Place, list[T]] = defaultdict(list)
    for item in items:
        groups[place_of(item)].append(item)
    answers = ask({place: work_for(group) for place, group in groups.items()})
    return [pair for place, results in answers.items() for pair in zip(groups[place], results)]


def find_histories(ask: Ask, queries: Sequence[Query], for_repair: bool = False, settle: bool = False) -> None:
    """Read each link's trail from its copy, compare it with the origin, and store the history in the query.

    A query whose accounts do not answer gets no history. `for_repair` also compares the messages that a workqueue
    in need of a repair may not have had acknowledged yet. `settle` first waits for messages that are on their way.
    """

    def trails_job(batch: list[Query]) -> Trails:
        return Trails(tuple(map(_tracked_with_origin_bounds, batch)), settle)

    traced = in_batches(ask, queries, lambda query: query.ends.link.copy.place, trails_job)
    reachable_origins = [query.ends.link.origin for query in queries if query.ends.origin_account]
    origins = ask(queries_by_name(reachable_origins, with_consumers=True))
    inquiries = {}
    for query, trail in traced:
        before = query.ends
        place = query.ends.link.origin.place
        if before.origin_account and place not in origins:
            continue
        query.ends = with_origin(before, origins.get(place))
        accept_before = units.epoch_nanoseconds(query.accept_before) if query.accept_before else 0
        inquiries[query] = Inquiry(
            before, query.ends, query.tracked, trail, accept_before, query.moving, query.tracked.recent
        )
    with_origins = [inquiry for inquiry in inquiries.values() if inquiry.ends.origin]
    _look_up(ask, [(inquiry, inquiry.first_lookup()) for inquiry in with_origins])
    for _round in range(_MOST_ROUNDS):
        seen_more = _compare(ask, [(inquiry, inquiry.unclear()) for inquiry in with_origins])
        if not seen_more:
            break
    if for_repair:
        queues = [
            inquiry
            for inquiry in with_origins
            if inquiry.origin["config"]["retention"] == "workqueue" and judge_history(inquiry).needs_repair
        ]
        _compare(ask, [(inquiry, inquiry.maybe_unacknowledged()) for inquiry in queues])
    for query, inquiry in inquiries.items():
        query.history = judge_history(inquiry)


def _tracked_with_origin_bounds(query: Query) -> Tracked:
    """Have the search also sample the origin's first and last message, which are the first places to compare."""
    state = query.ends.origin["state"] if query.ends.origin else {}
    bounds = (state.get("first_seq"), state.get("last_seq"))
    return replace(query.tracked, wanted=tuple(sequence for sequence in bounds if sequence))


def _look_up(ask: Ask, lookups: list[tuple[Inquiry, Lookup]]) -> None:
    """Send each lookup to its origin, and give the answers to its inquiry."""

    def lookups_job(batch: list[tuple[Inquiry, Lookup]]) -> Lookups:
        return Lookups(tuple(lookup for _inquiry, lookup in batch))

    asked = [(inquiry, lookup) for inquiry, lookup in lookups if lookup.sequences or lookup.filtered_sequences]
    for (inquiry, lookup), found in in_batches(ask, asked, lambda pair: pair[0].ends.link.origin.place, lookups_job):
        inquiry.learn(lookup, found)


def _compare(ask: Ask, wanted: list[tuple[Inquiry, tuple[int, ...]]]) -> bool:
    """Fetch the messages with these origin sequences from both ends. Return whether that brought anything new."""

    def recalls(batch: list[tuple[Inquiry, tuple[int, ...]]]) -> Recalls:
        return Recalls(
            tuple((inquiry.tracked, tuple(sorted(inquiry.copied.values())), sequences) for inquiry, sequences in batch)
        )

    asked = [(inquiry, sequences) for inquiry, sequences in wanted if sequences]
    lookups = []
    for (inquiry, _sequences), copies in in_batches(ask, asked, lambda pair: pair[0].ends.link.copy.place, recalls):
        inquiry.add_copied(copies)
        lookups.append((inquiry, inquiry.next_lookup()))
    _look_up(ask, lookups)
    return any(lookup.sequences for _inquiry, lookup in lookups)
