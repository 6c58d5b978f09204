"""Compare copies with their origins, over the range that both still hold."""

from __future__ import annotations

import random
import time
from collections.abc import Sequence
from dataclasses import replace

from .._client.digests import Digests, HeldIds, Window
from .._client.dispatch import Dispatcher, Job, JobFailure
from .._client.trails import Lookups
from .._core.history.tracking import Ends
from .._core.history.trail import Lookup, Message, Tracked
from .._core.jetstream import sources
from .._core.verify.comparison import SAMPLES, Comparison, Digested
from .histories import Ask, in_batches

# How many links are read in full at once, which bounds the memory that it takes.
_AT_ONCE = 8
_PROGRESS_SECONDS = 10


def compare_samples(dispatcher: Dispatcher, ask: Ask, links: Sequence[tuple[Ends, Tracked]]) -> list[Comparison]:
    """Pick messages of each copy at random, and look each up in its origin."""
    comparisons = [Comparison(ends, finds_missing=False) for ends, _tracked in links]
    picks = dispatcher.once(lambda: [_pick(*_stretch(ends, tracked)) for ends, tracked in links])

    def in_copies(some: list[int]) -> Lookups:
        return Lookups(tuple(Lookup(links[n][1].copy, (), links[n][1].subjects, picks[n]) for n in some))

    def in_origins(some: list[int]) -> Lookups:
        wanted = ((links[n][0].link.origin.name, tuple(one.sequence for one in comparisons[n].copies)) for n in some)
        return Lookups(tuple(Lookup(stream, sequences) for stream, sequences in wanted))

    numbers = range(len(links))
    for n, found in in_batches(ask, numbers, lambda n: links[n][0].link.copy.place, in_copies):
        ends, tracked = links[n]
        copies = {_of_copy(message, ends, tracked) for message in found.filtered_messages if message}
        comparisons[n].copies.extend(sorted(filter(None, copies)))
    for n, found in in_batches(ask, numbers, lambda n: links[n][0].link.origin.place, in_origins):
        comparisons[n].originals.extend(sorted({_digested(one, one.sequence) for one in found.messages if one}))
        comparisons[n].advance()
    return comparisons


def compare_fully(dispatcher: Dispatcher, links: Sequence[tuple[Ends, Tracked]]) -> list[Comparison]:
    readings = [_Reading(ends, tracked) for ends, tracked in links]
    said_at = dispatcher.once(time.monotonic)
    while active := [reading for reading in readings if reading.jobs()][:_AT_ONCE]:
        asked = [(reading, job) for reading in active for job in reading.jobs()]
        for (reading, job), answer in zip(asked, dispatcher.run([job for _reading, job in asked])):
            if isinstance(answer, JobFailure):
                raise answer.failure(job.place)
            reading.take(job, answer)
        for reading in active:
            reading.comparison.advance(reading.copy_starts_at)
        if (now := dispatcher.once(time.monotonic)) - said_at > _PROGRESS_SECONDS:
            said_at = now
            dispatcher.say(f"Compared {sum(reading.comparison.compared for reading in readings)} messages so far")
    comparisons = [reading.comparison for reading in readings]
    _settle_suspects(dispatcher, [comparison for comparison in comparisons if comparison.suspects])
    return comparisons


def _settle_suspects(dispatcher: Dispatcher, comparisons: Sequence[Comparison]) -> None:
    """A copy drops a message whose id it has just stored from any source. So all of the copy is searched for ids."""
    jobs = []
    for comparison in comparisons:
        copy = comparison.ends.link.copy
        jobs.append(Job(copy.place, HeldIds(copy.name, tuple(one.id_digest for one in comparison.suspects))))
    for comparison, job, answer in zip(comparisons, jobs, dispatcher.run(jobs) if jobs else []):
        if isinstance(answer, JobFailure):
            raise answer.failure(job.place)
        comparison.settle_suspects(set(answer["ids"]), answer["state"])


class _Reading:
    """How far both ends of one link have been read. An end that has been read to its last message has no next job."""

    def __init__(self, ends: Ends, tracked: Tracked) -> None:
        self.comparison, self.copy_starts_at = Comparison(ends, finds_missing=True), 0
        link, state = ends.link, (ends.origin or {})["state"]
        identities = () if ends.is_mirror else sources.identities(tracked.source)
        of_copy = Digests(
            tracked.copy, *_stretch(ends, tracked), tracked.subjects, identities, sources.life_of(ends.origin or {})
        )
        of_origin = Digests(link.origin.name, max(state["first_seq"], 1), state["last_seq"], tuple(ends.filters))
        self._of_copy: Job | None = Job(link.copy.place, of_copy)
        self._of_origin: Job | None = Job(link.origin.place, of_origin)

    def jobs(self) -> list[Job]:
        """Read on at each end that has nothing waiting, unless one of them has run out."""
        ends = ((self._of_copy, self.comparison.copies), (self._of_origin, self.comparison.originals))
        if any(not job and not waiting for job, waiting in ends):
            return []
        return [job for job, waiting in ends if job and not waiting]

    def take(self, job: Job, window: Window) -> None:
        following = replace(job, work=replace(job.work, first=window.next_sequence)) if window.next_sequence else None
        if job is self._of_copy:
            self._of_copy, self.copy_starts_at = following, window.first_held
            self.comparison.copies.extend(window.messages)
        else:
            self._of_origin = following
            self.comparison.originals.extend(window.messages)


def _stretch(ends: Ends, tracked: Tracked) -> tuple[int, int]:
    """The copy's sequences since the link was last moved. Before that, the origin's numbers may have meant others."""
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
