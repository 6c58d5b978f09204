"""A link's history: whether its copy got every message once."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from ..base.errors import listing

WHOLE, SKIPPED, LOSING, GAP, DOUBLED, UNKNOWN = "whole", "skipped", "losing", "gap", "doubled", "unknown"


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
    position: int | None = None
    skipped: int = 0
    lost: int = 0
    doubled: int = 0
    gaps: tuple[Gap, ...] = ()
    # How many messages of the link the copy holds, if that is known.
    count: int | None = None
    is_losing: bool = False
    # Why there is no proof that nothing else is missing, and what a person should hear of even so.
    doubt: str = "nothing was looked at"
    warning: str = ""
    # The origin is behind the copy, or has other messages under the same numbers. A healing source starts over.
    has_diverged: bool = False
    is_healing: bool = False
    # The origin sequence from which the link would have to copy again, and how many messages that would double.
    restart_from: int = 0
    would_double: int = 0
    # Of those, the ones that are proved to be in the copy.
    copied_too: tuple[int, ...] = ()

    @property
    def kind(self) -> str:
        found = ((SKIPPED, self.skipped), (LOSING, self.is_losing), (GAP, self.lost), (DOUBLED, self.doubled))
        return next((kind for kind, applies in found if applies), UNKNOWN if self.doubt or self.has_diverged else WHOLE)

    @property
    def needs_repair(self) -> bool:
        return self.has_diverged or bool(self.skipped)

    def describe(self) -> str:
        """One sentence for each thing that went wrong; empty if nothing did."""
        sentences = []
        if self.skipped:
            sentences.append(f"The copy passed over {self._some(self.skipped, held=True)} that the origin still holds.")
        if self.lost:
            verb = "is dropping messages before they are read:" if self.is_losing else "dropped, before they were read,"
            sentences.append(f"The origin {verb} {self._some(self.lost, held=False)}.")
        if self.doubled:
            sentences.append(f"The copy holds {messages(self.doubled)} twice.")
        return " ".join(sentences)

    def _some(self, count: int, held: bool) -> str:
        ranges = listing((str(gap) for gap in self.gaps if gap.held == held), 3)
        return f"{messages(count)} ({ranges})" if ranges else messages(count)


def messages(count: int) -> str:
    return "1 message" if count == 1 else f"{count} messages"
