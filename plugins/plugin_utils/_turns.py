"""Have Ansible go round a loop of unknown length, which it has no keyword for.

A turn is a list of task files, which `next.yml` includes as siblings. The last of them is `next.yml` itself, for the
turn after. Were that all, each turn would lie inside the one before, and Ansible ends at a depth of about 125. So a
long run asks for many turns at once, side by side. Those that it does not need are left empty.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

# A run asks for one more turn at once for every so many that it has taken. At most one in so many is then left empty.
_TURNS_FOR_ONE_MORE = 5


@dataclass
class Turns:
    taken: int = 0
    # The turns that Ansible has been given and has not come to.
    spare: int = 0

    def files(self, of_this_turn: Sequence[str], is_last: bool) -> list[str]:
        """Return the task files to include now."""
        self.taken += 1
        self.spare = max(self.spare - 1, 0)
        if is_last:
            # The spare turns must not find these files once more.
            return [*of_this_turn, "end"] if self.spare and of_this_turn else [*of_this_turn] or ["done"]
        if self.spare:
            return [*of_this_turn]
        self.spare = 1 + self.taken // _TURNS_FOR_ONE_MORE
        return [*of_this_turn, *["next"] * self.spare]
