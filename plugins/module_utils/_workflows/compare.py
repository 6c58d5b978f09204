"""Compare copies with their origins, over the range that both still hold."""

from __future__ import annotations

import os
import random
import shutil
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from .._client.digests import Digests, HeldIds, SaveDigests, Window, saved_windows
from .._client.dispatch import Dispatcher, Job, JobFailure
from .._client.progress import Progress
from .._client.trails import Lookups
from .._core.base.errors import Failure
from .._core.history.tracking import Ends
from .._core.history.trail import Lookup, Message, Tracked
from .._core.jetstream import sources
from .._core.topology.model import Link
from .._core.topology.objects import Place
from .._core.verify.comparison import SAMPLES, Comparison, Digested
from .histories import Ask, in_batches

# How many links are read in full at once, which bounds the memory that it takes.
_AT_ONCE = 8


def compare_samples(dispatcher: Dispatcher, ask: Ask, links: Sequence[tuple[Ends, Tracked]]) -> list[Comparison]:
    """Pick messages of each copy at random, and look each up in its origin."""
    picks = dispatcher.once(lambda: [_pick(*_stretch(ends, tracked)) for ends, tracked in links])
    samples = [
        _Sample(Comparison(ends, finds_missing=False), tracked, picked) for (ends, tracked), picked in zip(links, picks)
    ]

    def in_copies(batch: list[_Sample]) -> Lookups:
        return Lookups(tuple(sample.lookup_in_copy() for sample in batch))

    def in_origins(batch: list[_Sample]) -> Lookups:
        return Lookups(tuple(sample.lookup_in_origin() for sample in batch))

    for sample, found in in_batches(ask, samples, lambda sample: sample.link.copy.place, in_copies):
        ends = sample.comparison.ends
        copies = {_of_copy(message, ends, sample.tracked) for message in found.filtered_messages if message}
        sample.comparison.copies.extend(sorted(filter(None, copies)))
    for sample, found in in_batches(ask, samples, lambda sample: sample.link.origin.place, in_origins):
        originals = {_digested(message, message.sequence) for message in found.messages if message}
        sample.comparison.originals.extend(sorted(originals))
        sample.comparison.advance()
    return [sample.comparison for sample in samples]


@dataclass(frozen=True)
class _Sample:
    """One link's comparison by samples. `picked` are sequences of the copy."""

    comparison: Comparison
    tracked: Tracked
    picked: tuple[int, ...]

    @property
    def link(self) -> Link:
        return self.comparison.ends.link

    def lookup_in_copy(self) -> Lookup:
        return Lookup(self.tracked.copy, (), self.tracked.subjects, self.picked)

    def lookup_in_origin(self) -> Lookup:
        return Lookup(self.link.origin.name, tuple(message.sequence for message in self.comparison.copies))


def compare_fully(dispatcher: Dispatcher, links: Sequence[tuple[Ends, Tracked]]) -> list[Comparison]:
    """Compare every message that both ends hold.

    An end that is read on its host is first saved there as a file of digests. That takes one round, however many
    messages there are.
    """
    readings = [_Reading(ends, tracked) for ends, tracked in links]
    on_hosts = [end for reading in readings for end in reading.ends if dispatcher.runs_on_host(end.place.site)]
    directory = dispatcher.scratch_directory() if on_hosts else ""
    try:
        _save_on_hosts(dispatcher, on_hosts, directory)
        comparisons = dispatcher.once(partial(_read_and_compare, dispatcher, readings))
    except Failure:
        shutil.rmtree(directory, ignore_errors=True)
        raise
    shutil.rmtree(directory, ignore_errors=True)
    _settle_suspects(dispatcher, [comparison for comparison in comparisons if comparison.suspects])
    return comparisons


def _save_on_hosts(dispatcher: Dispatcher, ends: Sequence[_End], directory: str) -> None:
    jobs = []
    for number, end in enumerate(ends):
        path = os.path.join(directory, str(number))
        jobs.append(Job(end.place, SaveDigests(end.next_window, path)))
        end.saved = saved_windows(path)
    _answers(dispatcher, jobs)


def _read_and_compare(dispatcher: Dispatcher, readings: Sequence[_Reading]) -> list[Comparison]:
    while active := [reading for reading in readings if reading.ends_to_read()][:_AT_ONCE]:
        due = [end for reading in active for end in reading.ends_to_read()]
        asked = _answers(dispatcher, [Job(end.place, end.next_window) for end in due if not end.saved])
        windows = iter(asked)
        for end in due:
            end.take(next(end.saved or windows))
        for reading in active:
            reading.comparison.advance(reading.copy.first_held)
        dispatcher.say(Progress(f"Compared {sum(reading.comparison.compared for reading in readings)} messages so far"))
    return [reading.comparison for reading in readings]


def _answers(dispatcher: Dispatcher, jobs: Sequence[Job]) -> list[Any]:
    """Run a round in which every job has to succeed."""
    answers = dispatcher.run(jobs) if jobs else []
    for job, answer in zip(jobs, answers):
        if isinstance(answer, JobFailure):
            raise answer.failure(job.place)
    return answers


def _settle_suspects(dispatcher: Dispatcher, comparisons: Sequence[Comparison]) -> None:
    """Search each copy for the ids of the messages that it lacks.

    A copy rightly drops a message whose id it has just stored, from whichever source.
    """
    jobs = []
    for comparison in comparisons:
        copy = comparison.ends.link.copy
        jobs.append(Job(copy.place, HeldIds(copy.name, tuple(one.id_digest for one in comparison.suspects))))
    for comparison, answer in zip(comparisons, _answers(dispatcher, jobs)):
        comparison.settle_suspects(set(answer["ids"]), answer["state"])


@dataclass
class _End:
    """How far one end of a link has been read. `waiting` holds the messages that are read and not yet compared."""

    place: Place
    next_window: Digests
    waiting: deque[Digested]
    # The windows of an end that was read on its host.
    saved: Iterator[Window] | None = None
    is_read: bool = False
    # The stream's first sequence when its last window was read.
    first_held: int = 0

    def take(self, window: Window) -> None:
        self.waiting.extend(window.messages)
        self.first_held = window.first_held
        self.is_read = not window.next_sequence
        self.next_window = replace(self.next_window, first=window.next_sequence)


class _Reading:
    """One link's full comparison, with its two ends."""

    def __init__(self, ends: Ends, tracked: Tracked) -> None:
        self.comparison = Comparison(ends, finds_missing=True)
        link = ends.link
        state = (ends.origin or {})["state"]
        identities = () if ends.is_mirror else sources.identities(tracked.source)
        of_copy = Digests(
            tracked.copy, *_stretch(ends, tracked), tracked.subjects, identities, sources.life_of(ends.origin or {})
        )
        of_origin = Digests(link.origin.name, max(state["first_seq"], 1), state["last_seq"], tuple(ends.filters))
        self.copy = _End(link.copy.place, of_copy, self.comparison.copies)
        self.ends = (self.copy, _End(link.origin.place, of_origin, self.comparison.originals))

    def ends_to_read(self) -> list[_End]:
        """List the ends that have no messages waiting. The comparison is over once either end has run out."""
        empty = [end for end in self.ends if not end.waiting]
        return [] if any(end.is_read for end in empty) else empty


def _stretch(ends: Ends, tracked: Tracked) -> tuple[int, int]:
    """Return the copy's first and last sequence since the link was last moved.

    Before that move, the origin's sequences may have meant other messages.
    """
    state = (ends.copy or {})["state"]
    return max(state["first_seq"], tracked.after + 1), state["last_seq"]


def _pick(first: int, last: int) -> tuple[int, ...]:
    every = range(first, last + 1)
    return tuple(every) if len(every) <= SAMPLES else tuple(sorted({first, last, *random.sample(every, SAMPLES)}))


def _of_copy(message: Message, ends: Ends, tracked: Tracked) -> Digested | None:
    if ends.is_mirror:
        return _digested(message, message.sequence)
    is_current = message.life in ("", sources.life_of(ends.origin or {}))
    is_mine = message.identity in sources.identities(tracked.source)
    return _digested(message, message.origin_sequence) if is_current and is_mine else None


def _digested(message: Message, origin_sequence: int) -> Digested:
    return Digested(origin_sequence, message.sequence, message.subject, message.digest)
