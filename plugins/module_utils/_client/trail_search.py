"""Find where a link's origin sequences jump or go back in its copy, by halving the stretches that do not add up."""

from __future__ import annotations

import contextlib
from bisect import insort
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

from .._core.history.trail import Jump, Message, Trail, stretches
from .._core.jetstream import ownership
from .connection import together
from .link_reader import LinkReader, OutOfRequests, mirror_position

# Halvings in the search for long pauses, and how many stretches are halved at once in the search for jumps.
_PAUSE_ROUNDS, _AT_ONCE = 24, 8
# Requests for the length of a repeat, which are granted even when the search has used up its own.
_REPEAT_REQUESTS = 64
_SAMPLE_REQUESTS = 128
_MOST_LISTED_HOLES = 100_000
_MOST_JUMPS = 64

Pair = tuple[Message, Message]


class TrailSearch:
    """First `find_ends`, then `finish`. In between, a caller that knows the link's `count` may set it."""

    def __init__(self, reader: LinkReader) -> None:
        self._reader, self._tracked = reader, reader.tracked
        self._has_holes = bool(reader.info["state"].get("num_deleted"))
        self._position: int | None = None
        self._found_ends = False
        self.samples: list[Message] = []
        self.count: int | None = None
        # For a sample, the lowest copy sequence from which there is no message of the link up to it.
        self._clear_from: dict[int, int] = {}

    @property
    def span(self) -> int:
        return self.samples[-1].origin_sequence - self.samples[0].origin_sequence + 1 if self.samples else 0

    async def find_ends(self) -> None:
        reader = self._reader
        self._position = await reader.position()
        with contextlib.suppress(OutOfRequests):
            if newest := await reader.newest():
                self._add(newest)
                self._add(await reader.next(reader.lowest, newest.sequence))
            self._found_ends = True
        if self.samples and self._found_ends and not reader.is_mirror:
            await self._count()

    async def finish(self) -> Trail:
        reader = self._reader
        if not self.samples:
            empty = Trail(self._position, is_counted=self._found_ends, count=0, reaches_start=reader.reaches_start)
            return replace(empty, removed=self._removed_before(reader.highest + 1))
        with contextlib.suppress(OutOfRequests):
            for origin_sequence in self._tracked.wanted:
                self._add(await reader.locate(origin_sequence, stretches(self.samples)[-1]))
        left, reader.allowance = reader.allowance, _SAMPLE_REQUESTS
        with contextlib.suppress(OutOfRequests):
            await self._sample()
        reader.allowance = left
        if reader.is_mirror:
            return await self._mirror_trail()
        to_compare = set(self.samples)
        with contextlib.suppress(OutOfRequests):
            await self._explain()
        to_compare.update(end for stretch in stretches(self.samples) for end in (stretch[0], stretch[-1]))
        if reader.met_others and not reader.is_sole and self.count != self.span:
            self.count = None
        return replace(await self._source_trail(), samples=tuple(sorted(to_compare)))

    async def _count(self) -> None:
        reader, first, last = self._reader, self.samples[0], self.samples[-1]
        stored = last.sequence - first.sequence + 1
        if reader.is_sole and stored <= self.span:
            self.count = stored
        elif self._tracked.has_own_subjects and not self._has_holes and not reader.met_others:
            # A count belongs to these ends only if neither has moved meanwhile.
            for _attempt in range(3):
                count = await reader.messages.count(reader.patterns, reader.info["state"].get("num_subjects", 0))
                oldest = await reader.messages.fresh().next(1, reader.patterns)
                newest = await reader.messages.last(reader.patterns)
                if not oldest or not newest or oldest.sequence < reader.lowest:
                    return
                if (oldest, newest) == (self.samples[0], self.samples[-1]):
                    self.count = count
                    return
                if not reader.is_mine(oldest) or not reader.is_mine(newest):
                    return
                self.samples = sorted({oldest, newest})

    async def _sample(self) -> None:
        """Take the messages to compare with the origin: recent ones, and those around long pauses.

        An origin that was restored behind its copy differs from it just before the pause that this caused.
        """
        first, last = self.samples[0].sequence, self.samples[-1].sequence
        distances = [8**power for power in range(1, 12) if 8**power < last - first]
        for message in await together(self._reader.next(last - distance, last) for distance in distances):
            self._add(message)
        for _round in range(_PAUSE_ROUNDS):
            pairs = [pair for pair in self._pairs() if self._room(pair)]
            pairs.sort(key=lambda pair: (pair[1].time - pair[0].time) / (self._room(pair) + 1))
            await together(map(self._split, pairs[-2:]))

    async def _explain(self) -> None:
        while not self._is_explained():
            pairs = [pair for pair in self._pairs() if self._room(pair) and self._is_unexplained(pair)]
            if not pairs:
                return
            await together(map(self._split, sorted(pairs, key=self._suspicion)[-_AT_ONCE:]))

    async def _split(self, pair: Pair) -> None:
        before, after = pair
        limit = self._clear_from.get(after.sequence, after.sequence)
        middle = (before.sequence + limit + 1) // 2
        message = await self._reader.next(middle, limit)
        self._clear_from[(message or after).sequence] = middle
        self._add(message)

    def _add(self, message: Message | None) -> None:
        if message and message not in self.samples:
            insort(self.samples, message)

    def _pairs(self) -> Iterator[Pair]:
        return zip(self.samples, self.samples[1:])

    def _room(self, pair: Pair) -> int:
        """How many more messages of the link there can be between two samples."""
        return max(self._clear_from.get(pair[1].sequence, pair[1].sequence) - pair[0].sequence - 1, 0)

    def _are_neighbours(self, pair: Pair) -> bool:
        """Whether the link stored nothing between two samples. The copy may have removed what it did store."""
        return pair[1].sequence == pair[0].sequence + 1 or not (self._room(pair) or self._has_holes)

    def _is_unexplained(self, pair: Pair) -> bool:
        step = _step(pair)
        if step <= 0:
            return True
        is_even = self._reader.is_sole and step == pair[1].sequence - pair[0].sequence
        return not (step == 1 or is_even or self._tracked.filtered)

    def _suspicion(self, pair: Pair) -> tuple[bool, float]:
        is_recent = 0 < self._tracked.recent < pair[1].origin_sequence
        return is_recent or _step(pair) <= 0, _step(pair) / (self._room(pair) + 1) if _step(pair) > 0 else float("inf")

    def _is_explained(self) -> bool:
        """Whether the jumps that are known add up to all that the count says is missing."""
        if self.count is None or len(stretches(self.samples)) > 1:
            return False
        return self.span - self.count == sum(_step(pair) - 1 for pair in self._pairs() if self._are_neighbours(pair))

    async def _source_trail(self) -> Trail:
        parts = stretches(self.samples)
        jumps: list[Jump] = []
        repeats = []
        for earlier, stretch in zip([None, *parts], parts):
            if earlier:
                again = await self._stored_again(earlier, stretch)
                repeats.append((stretch[0], again))
                jumps = [
                    jump._replace(is_former=True) if jump.last >= stretch[0].origin_sequence else jump
                    for jump in jumps
                    if not (again and jump.first >= stretch[0].origin_sequence)
                ]
            for before, after in zip(stretch, stretch[1:]):
                if _step((before, after)) > 1 and self._are_neighbours((before, after)):
                    jumps.append(Jump(before.origin_sequence + 1, after.origin_sequence - 1, after.time, after.has_id))
        unexplained = [pair for pair in self._pairs() if self._is_unexplained(pair) and not self._are_neighbours(pair)]
        unplaced = sum(max(_step(pair) - (pair[1].sequence - pair[0].sequence), 0) for pair in unexplained)
        is_counted = self._found_ends and not unexplained
        if self.count is not None and len(parts) == 1 and self.count <= self.span:
            unplaced, is_counted = self.span - self.count - sum(one.last - one.first + 1 for one in jumps), True
        elif self.count is not None and len(parts) > 1 and unexplained:
            unplaced, is_counted = 0, self.count == sum(_step((part[0], part[-1])) + 1 for part in parts)
        is_newer = self._position is None or self.samples[-1].sequence > self._reader.highest
        trail = Trail(
            self.samples[-1].origin_sequence if is_newer else self._position,
            tuple(self.samples),
            tuple(jumps),
            max(unplaced, 0),
            tuple(repeats),
            is_counted,
            self.count,
            self._reader.reaches_start and self._found_ends,
            self._removed_before(self.samples[0].sequence),
        )
        return _with_few_jumps(trail)

    def _removed_before(self, sequence: int) -> int | None:
        reader = self._reader
        if not reader.is_sole or reader.is_mirror or not self._found_ends:
            return None
        return sequence - max(self._tracked.after + 1, ownership.first_ever(reader.info))

    async def _stored_again(self, earlier: list[Message], later: list[Message]) -> int:
        """How many messages at the start of the later stretch the earlier one has too."""
        first, end = later[0].origin_sequence, min(earlier[-1].origin_sequence, later[-1].origin_sequence) + 1
        low = start = max(first, earlier[0].origin_sequence)
        with contextlib.suppress(OutOfRequests):
            self._reader.allowance = max(self._reader.allowance, 0) + _REPEAT_REQUESTS
            while low < end:
                probe = low if low == start else end - 1 if low == start + 1 else (low + end) // 2
                old, new = await self._reader.locate(probe, earlier), await self._reader.locate(probe, later)
                if old and new and old.origin_sequence != new.origin_sequence:
                    new = await self._reader.locate(old.origin_sequence, later)
                if old and new and old.digest == new.digest:
                    low = probe + 1
                else:
                    end = probe
        return low - start

    async def _mirror_trail(self) -> Trail:
        """A mirror keeps its origin's numbers, so what it went past are its holes."""
        state, reader = self._reader.info["state"], self._reader
        holes: list[int] = []
        if 0 < state.get("num_deleted", 0) <= _MOST_LISTED_HOLES:
            state = (await reader.messages.info({"deleted_details": True})).get("state") or state
            holes = sorted(state.get("deleted") or ())
        holes = [sequence for sequence in holes if sequence < self.samples[-1].sequence]
        jumps = []
        for _offset, group in groupby(enumerate(holes), lambda entry: entry[1] - entry[0]):
            run = [sequence for _index, sequence in group]
            neighbour = next((one for one in self.samples if one.sequence > run[-1]), self.samples[-1])
            jumps.append(Jump(run[0], run[-1], neighbour.time, neighbour.has_id))
        last = self.samples[-1]
        if last.sequence < reader.highest:
            jumps.append(Jump(last.sequence + 1, reader.highest, last.time, last.has_id))
        trail = Trail(
            mirror_position(state),
            tuple(self.samples),
            tuple(jumps),
            max(state.get("num_deleted", 0) - sum(jump.last - jump.first + 1 for jump in jumps), 0),
            count=state["messages"],
        )
        return _with_few_jumps(trail)


def _step(pair: Pair) -> int:
    return pair[1].origin_sequence - pair[0].origin_sequence


def _with_few_jumps(trail: Trail) -> Trail:
    """Each jump costs a request at the origin, so only the newest keep their places."""
    dropped = sum(jump.last - jump.first + 1 for jump in trail.jumps[:-_MOST_JUMPS])
    return replace(trail, jumps=trail.jumps[-_MOST_JUMPS:], unplaced=trail.unplaced + dropped)
