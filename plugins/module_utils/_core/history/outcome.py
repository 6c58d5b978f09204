"""A link's history: whether its copy got every message once."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from ..base.errors import listing

# The kinds of history.
WHOLE = "whole"  # The copy got every message once.
SKIPPED = "skipped"  # The copy lacks messages that the origin still holds.
LOSING = "losing"  # The origin is dropping messages right now, before they are copied.
GAP = "gap"  # The origin has dropped messages that were never copied.
DOUBLED = "doubled"  # The copy holds messages twice.
UNKNOWN = "unknown"  # No fault was counted, but nothing proves that the copy is whole.


class Gap(NamedTuple):
    """Origin sequences that the copy lacks, and whether the origin still holds them."""

    first: int
    last: int
    held: bool

    @property
    def size(self) -> int:
        return self.last - self.first + 1

    def __str__(self) -> str:
        return str(self.first) if self.size == 1 else f"{self.first}-{self.last}"


@dataclass(frozen=True)
class History:
    """What went wrong in a link's past, and what a repair would take.

    `skipped` counts the messages that the copy lacks and the origin still holds, `lost` those that neither end has, and
    `doubled` those that the copy has twice.
    """

    position: int | None = None
    skipped: int = 0
    lost: int = 0
    doubled: int = 0
    gaps: tuple[Gap, ...] = ()
    # How many messages of the link the copy holds, if that is known.
    count: int | None = None
    is_losing: bool = False
    # Why there is no proof that nothing else is missing. Empty if there is proof.
    doubt: str = "nothing was looked at"
    # What a person should be told even though it is not proved.
    warning: str = ""
    # Whether the origin is behind the copy, or has other messages under the same sequences.
    has_diverged: bool = False
    # Whether that is the doing of a mirror which holds later messages under too low sequences.
    is_renumbered: bool = False
    # Whether the source is about to start over by itself on a recreated origin.
    is_healing: bool = False
    # The origin sequence from which the link would have to copy again, and how many messages that would double.
    restart_from: int = 0
    would_double: int = 0
    # The origin sequences from `restart_from` on whose messages are proved to be in the copy already.
    copied_too: tuple[int, ...] = ()

    @property
    def kind(self) -> str:
        if self.skipped:
            return SKIPPED
        if self.is_losing:
            return LOSING
        if self.lost:
            return GAP
        if self.doubled:
            return DOUBLED
        return UNKNOWN if self.doubt or self.has_diverged else WHOLE

    @property
    def needs_repair(self) -> bool:
        return self.has_diverged or bool(self.skipped)

    def describe(self) -> str:
        """One sentence for each thing that went wrong; empty if nothing did."""
        sentences = []
        if self.skipped:
            skipped = self._count_with_ranges(self.skipped, held=True)
            sentences.append(f"The copy passed over {skipped} that the origin still holds.")
        if self.is_renumbered:
            sentences.append("It holds later ones under their sequences, as a mirror does after refusing messages.")
        if self.lost:
            verb = "is dropping messages before they are read:" if self.is_losing else "dropped, before they were read,"
            sentences.append(f"The origin {verb} {self._count_with_ranges(self.lost, held=False)}.")
        if self.doubled:
            sentences.append(f"The copy holds {messages(self.doubled)} twice.")
        return " ".join(sentences)

    def _count_with_ranges(self, count: int, held: bool) -> str:
        ranges = listing((str(gap) for gap in self.gaps if gap.held == held), 3)
        return f"{messages(count)} ({ranges})" if ranges else messages(count)


def messages(count: int) -> str:
    return "1 message" if count == 1 else f"{count} messages"
