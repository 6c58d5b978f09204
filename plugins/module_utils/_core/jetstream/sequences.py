"""The sequences that a stream holds, as a short list of ranges."""

from __future__ import annotations

import bisect
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ..base.errors import listing
from ..nats.schema import JSON


@dataclass(frozen=True)
class Sequences:
    """A set of sequence numbers. `ranges` has the first and the last of each unbroken stretch, in rising order."""

    ranges: tuple[tuple[int, int], ...] = ()

    @classmethod
    def between(cls, first: int, last: int) -> Sequences:
        return cls(((first, last),) if first <= last else ())

    @classmethod
    def of(cls, rising_numbers: Iterable[int]) -> Sequences:
        return cls.joined((number, number) for number in rising_numbers)

    @classmethod
    def joined(cls, rising_ranges: Iterable[tuple[int, int]]) -> Sequences:
        """The set of these ranges, which may touch or overlap."""
        ranges: list[tuple[int, int]] = []
        for first, last in rising_ranges:
            if ranges and first <= ranges[-1][1] + 1:
                ranges[-1] = (ranges[-1][0], max(last, ranges[-1][1]))
            else:
                ranges.append((first, last))
        return cls(tuple(ranges))

    @property
    def count(self) -> int:
        return sum(last - first + 1 for first, last in self.ranges)

    def within(self, first: int, last: int) -> Sequences:
        """Those from `first` up to and including `last`."""
        clipped = ((max(low, first), min(high, last)) for low, high in self.ranges)
        return Sequences(tuple((low, high) for low, high in clipped if low <= high))

    def without(self, other: Sequences) -> Sequences:
        kept: list[tuple[int, int]] = []
        index = 0
        for first, last in self.ranges:
            while index < len(other.ranges) and other.ranges[index][0] <= last:
                taken_first, taken_last = other.ranges[index]
                if first < taken_first:
                    kept.append((first, taken_first - 1))
                first = max(first, taken_last + 1)
                if taken_last > last:
                    # That range may reach into the next one of this set too.
                    break
                index += 1
            if first <= last:
                kept.append((first, last))
        return Sequences(tuple(kept))

    def also_in(self, other: Sequences) -> Sequences:
        return self.without(self.without(other))

    def together_with(self, other: Sequences) -> Sequences:
        return Sequences.joined(sorted(self.ranges + other.ranges))

    def spread(self, most: int) -> list[int]:
        """Up to this many of them, evenly spaced, with the first and the last."""
        places = sorted({(self.count - 1) * step // (most - 1) for step in range(most)}) if self else []
        found, passed = [], 0
        for first, last in self.ranges:
            found += [first + place - passed for place in places if 0 <= place - passed <= last - first]
            passed += last - first + 1
        return found

    def __contains__(self, number: int) -> bool:
        index = bisect.bisect_right(self.ranges, (number, math.inf))
        return index > 0 and number <= self.ranges[index - 1][1]

    def __iter__(self) -> Iterator[int]:
        for first, last in self.ranges:
            yield from range(first, last + 1)

    def __bool__(self) -> bool:
        return bool(self.ranges)

    def __str__(self) -> str:
        return listing((str(first) if first == last else f"{first}-{last}" for first, last in self.ranges), 3)


@dataclass(frozen=True)
class Held:
    """A stream's info, and the sequences that it held up to that info's last."""

    info: JSON
    sequences: Sequences
