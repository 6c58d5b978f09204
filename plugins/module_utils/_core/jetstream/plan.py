"""A plan: the API requests that bring accounts to their declared state, in waves, and what they change."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

from ..errors import Problems
from ..objects import Place
from ..shapes import JSON

# Steps of one wave run together. A new stream's wave follows those of its origins, and its consumers follow it.
MAKE_ROOM, UPDATE, FIRST_CREATE = 0, 1, 2
WAVES_PER_DEPTH = 3
ATTACH, TIDY = 10**6, 10**6 + 1


@dataclass(frozen=True)
class Step:
    """One request. `api` follows the prefix. `check` names the keys of the config that the answer must repeat."""

    label: str
    api: str
    body: JSON | None = None
    check: tuple[str, ...] = ()


@dataclass(frozen=True)
class Change:
    kind: str
    name: str
    action: str
    before: JSON
    after: JSON


@dataclass
class Plan:
    """`again` says that these steps are only the first half: look again, and plan the rest."""

    waves: dict[int, dict[Place, list[Step]]] = field(default_factory=lambda: defaultdict(lambda: defaultdict(list)))
    changes: list[Change] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    problems: Problems = field(default_factory=Problems)
    again: bool = False

    def add(self, wave: int, place: Place, step: Step) -> None:
        self.waves[wave][place].append(step)


def create_wave(depth: int) -> int:
    return FIRST_CREATE + depth * WAVES_PER_DEPTH
