"""Search a copy for the places where a link's origin sequences jump ahead or go back.

The search samples a few of the link's messages. Wherever two neighbouring samples do not add up, it reads a message
halfway between them, and goes on with both halves.
"""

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

# How many rounds of halving the search for long pauses takes.
_PAUSE_ROUNDS = 24
# How many pairs of samples the search for jumps halves at once.
_AT_ONCE = 8
# Requests for measuring the length of a repeat. They are allowed even when the search has used up its allowance.
_REPEAT_REQUESTS = 64
_SAMPLE_REQUESTS = 128
_MOST_LISTED_HOLES = 100_000
_MOST_JUMPS = 64

Pair = tuple[Message, Message]


class TrailSearch:
    """Finds one link's trail in its copy.

    Call `find_ends` first, and then `finish`. In between, a caller that knows the link's `count` may set it.
    """

    def __init__(self, reader: LinkReader) -> None:
        self._reader = reader
        self._tracked = reader.tracked
        self._has_holes = bool(reader.info["state"].get("num_deleted"))
        self._position: int | None = None
        self._found_ends = False
        self.samples: list[Message] = []
        self.count: int | None = None
        # Keyed by a sample's sequence in the copy. From the value up to that sample, the copy is known to hold no
        # message of the link.
        self._clear_from: dict[int, int] = {}

    @property
    def span(self) -> int:
        """How many origin sequences lie between the first and the last sample, both included."""
        return self.samples[-1].origin_sequence - self.samples[0].origin_sequence + 1 if self.samples else 0

    async def find_ends(self) -> None:
        """Find the link's position and its oldest and newest message, and count its messages if that is possible."""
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
        """Sample the messages between the two ends, search for jumps and repeats, and return the trail."""
        reader = self._reader
        if not self.samples:
            empty = Trail(self._position, is_counted=self._found_ends, count=0, reaches_start=reader.reaches_start)
            return replace(empty, removed=self._removed_before(reader.highest + 1))
        with contextlib.suppress(OutOfRequests):
            for origin_sequence in self._tracked.wanted:
                self._add(await reader.locate(origin_sequence, stretches(self.samples)[-1]))
        # Sampling has an allowance of its own.
        left = reader.allowance
        reader.allowance = _SAMPLE_REQUESTS
        with contextlib.suppress(OutOfRequests):
            await self._sample()
        reader.allowance = left
        if reader.is_mirror:
            return await self._mirror_trail()
        to_compare = set(self.samples)
        with contextlib.suppress(OutOfRequests):
            await self._search_until_explained()
        to_compare.update(end for stretch in stretches(self.samples) for end in (stretch[0], stretch[-1]))
        if reader.met_others and not reader.is_sole and self.count != self.span:
            self.count = None
        return replace(await self._source_trail(), samples=tuple(sorted(to_compare)))

    async def _count(self) -> None:
        """Set `count` to the number of the link's messages in the copy, if they can be told from other messages."""
        reader = self._reader
        first = self.samples[0]
        last = self.samples[-1]
        stored = last.sequence - first.sequence + 1
        if reader.is_sole and stored <= self.span:
            self.count = stored
        elif self._tracked.has_own_subjects and not self._has_holes and not reader.met_others:
            # A count fits the two samples only if they are still the oldest and the newest message afterwards.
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
        """Sample the messages to compare with the origin: recent ones, and those around long pauses.

        Restoring an origin causes a pause. If the origin is then behind its copy, the two differ just before that
        pause.
        """
        first = self.samples[0].sequence
        last = self.samples[-1].sequence
        distances = [8**power for power in range(1, 12) if 8**power < last - first]
        for message in await together(self._reader.next(last - distance, last) for distance in distances):
            self._add(message)
        for _round in range(_PAUSE_ROUNDS):
            pairs = [pair for pair in self._pairs() if self._room(pair)]
            pairs.sort(key=lambda pair: (pair[1].time - pair[0].time) / (self._room(pair) + 1))
            await together(map(self._split, pairs[-2:]))

    async def _search_until_explained(self) -> None:
        while not self._is_explained():
            pairs = [pair for pair in self._pairs() if self._room(pair) and self._is_unexplained(pair)]
            if not pairs:
                return
            await together(map(self._split, sorted(pairs, key=self._suspicion)[-_AT_ONCE:]))

    async def _split(self, pair: Pair) -> None:
        """Sample the link's first message in the second half of the range between two samples."""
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
        """Whether the link is known to have stored nothing between two samples.

        Finding nothing there is no proof if the copy has holes, since it may have removed what the link did store.
        """
        return pair[1].sequence == pair[0].sequence + 1 or not (self._room(pair) or self._has_holes)

    def _is_unexplained(self, pair: Pair) -> bool:
        """Whether the origin sequences go back between two samples, or may jump there."""
        step = _step(pair)
        if step <= 0:
            return True
        is_even = self._reader.is_sole and step == pair[1].sequence - pair[0].sequence
        return not (step == 1 or is_even or self._tracked.filtered)

    def _suspicion(self, pair: Pair) -> tuple[bool, float]:
        """Rank a pair of samples, so that the pairs with the highest rank are halved first.

        Pairs that go back or are recent rank highest. Next comes how many origin sequences a pair spans for its room.
        """
        step = _step(pair)
        if step <= 0:
            return True, float("inf")
        is_recent = 0 < self._tracked.recent < pair[1].origin_sequence
        return is_recent, step / (self._room(pair) + 1)

    def _is_explained(self) -> bool:
        """Whether the jumps that are known add up to all that the count says is missing."""
        if self.count is None or len(stretches(self.samples)) > 1:
            return False
        return self.span - self.count == sum(_step(pair) - 1 for pair in self._pairs() if self._are_neighbours(pair))

    async def _source_trail(self) -> Trail:
        """Build the trail of a source from the samples."""
        parts = stretches(self.samples)
        jumps: list[Jump] = []
        repeats = []
        for earlier, stretch in zip([None, *parts], parts):
            if earlier:
                stored_again = await self._count_stored_again(earlier, stretch)
                repeats.append((stretch[0], stored_again))
                went_back_to = stretch[0].origin_sequence
                if stored_again:
                    # The link has copied the same messages again from there, so the jumps beyond no longer count.
                    jumps = [jump for jump in jumps if jump.first < went_back_to]
                jumps = [jump._replace(is_former=True) if jump.last >= went_back_to else jump for jump in jumps]
            for before, after in zip(stretch, stretch[1:]):
                if _step((before, after)) > 1 and self._are_neighbours((before, after)):
                    jumps.append(Jump(before.origin_sequence + 1, after.origin_sequence - 1, after.time, after.has_id))
        unexplained = [pair for pair in self._pairs() if self._is_unexplained(pair) and not self._are_neighbours(pair)]
        unplaced = sum(max(_step(pair) - (pair[1].sequence - pair[0].sequence), 0) for pair in unexplained)
        is_counted = self._found_ends and not unexplained
        if self.count is not None and len(parts) == 1 and self.count <= self.span:
            unplaced = self.span - self.count - sum(jump.last - jump.first + 1 for jump in jumps)
            is_counted = True
        elif self.count is not None and len(parts) > 1 and unexplained:
            unplaced = 0
            is_counted = self.count == sum(_step((part[0], part[-1])) + 1 for part in parts)
        is_newer = self._position is None or self.samples[-1].sequence > self._reader.highest
        trail = Trail(
            position=self.samples[-1].origin_sequence if is_newer else self._position,
            samples=tuple(self.samples),
            jumps=tuple(jumps),
            unplaced=max(unplaced, 0),
            repeats=tuple(repeats),
            is_counted=is_counted,
            count=self.count,
            reaches_start=self._reader.reaches_start and self._found_ends,
            removed=self._removed_before(self.samples[0].sequence),
        )
        return _with_few_jumps(trail)

    def _removed_before(self, sequence: int) -> int | None:
        """Count the link's messages that the copy has dropped before this sequence. None if that cannot be told."""
        reader = self._reader
        if not reader.is_sole or reader.is_mirror or not self._found_ends:
            return None
        return sequence - max(self._tracked.after + 1, ownership.first_ever(reader.info))

    async def _count_stored_again(self, earlier: list[Message], later: list[Message]) -> int:
        """Count the messages at the start of the later stretch that the earlier stretch has too."""
        end = min(earlier[-1].origin_sequence, later[-1].origin_sequence) + 1
        start = max(later[0].origin_sequence, earlier[0].origin_sequence)
        low = start
        with contextlib.suppress(OutOfRequests):
            self._reader.allowance = max(self._reader.allowance, 0) + _REPEAT_REQUESTS
            while low < end:
                # Try the first and the last message before halving the range between them.
                if low == start:
                    probe = low
                elif low == start + 1:
                    probe = end - 1
                else:
                    probe = (low + end) // 2
                old = await self._reader.locate(probe, earlier)
                new = await self._reader.locate(probe, later)
                if old and new and old.origin_sequence != new.origin_sequence:
                    new = await self._reader.locate(old.origin_sequence, later)
                if old and new and old.digest == new.digest:
                    low = probe + 1
                else:
                    end = probe
        return low - start

    async def _mirror_trail(self) -> Trail:
        """Build the trail of a mirror. A mirror keeps its origin's sequences, so its jumps are its holes."""
        reader = self._reader
        state = reader.info["state"]
        holes: list[int] = []
        if 0 < state.get("num_deleted", 0) <= _MOST_LISTED_HOLES:
            state = (await reader.messages.info({"deleted_details": True})).get("state") or state
            holes = sorted(state.get("deleted") or ())
        holes = [sequence for sequence in holes if sequence < self.samples[-1].sequence]
        jumps = []
        # Consecutive holes have the same difference between their sequence and their index in the list.
        for _offset, group in groupby(enumerate(holes), lambda entry: entry[1] - entry[0]):
            run = [sequence for _index, sequence in group]
            neighbour = next((sample for sample in self.samples if sample.sequence > run[-1]), self.samples[-1])
            jumps.append(Jump(run[0], run[-1], neighbour.time, neighbour.has_id))
        last = self.samples[-1]
        if last.sequence < reader.highest:
            jumps.append(Jump(last.sequence + 1, reader.highest, last.time, last.has_id))
        trail = Trail(
            position=mirror_position(state),
            samples=tuple(self.samples),
            jumps=tuple(jumps),
            unplaced=max(state.get("num_deleted", 0) - sum(jump.last - jump.first + 1 for jump in jumps), 0),
            count=state["messages"],
        )
        return _with_few_jumps(trail)


def _step(pair: Pair) -> int:
    """How far the origin sequence advances from one sample to the next. It is 0 or less where it goes back."""
    return pair[1].origin_sequence - pair[0].origin_sequence


def _with_few_jumps(trail: Trail) -> Trail:
    """Keep only the newest jumps, and count the messages of the others as unplaced.

    Each jump costs a request at the origin.
    """
    dropped = sum(jump.last - jump.first + 1 for jump in trail.jumps[:-_MOST_JUMPS])
    return replace(trail, jumps=trail.jumps[-_MOST_JUMPS:], unplaced=trail.unplaced + dropped)
