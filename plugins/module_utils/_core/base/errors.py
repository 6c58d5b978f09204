"""The errors that reach users. Each says what, where and what to do."""

from __future__ import annotations

import difflib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

SHOWN_PROBLEMS = 50


class Failure(Exception):
    """An expected failure. `fields` become machine-readable keys of the task's result."""

    def __init__(self, message: str, **fields: Any) -> None:
        super().__init__(message)
        self.fields = fields

    @property
    def problems(self) -> list[str]:
        """Each mistake with its place, if this failure is a list of them."""
        return [str(Problem(**problem)) for problem in self.fields.get("problems", ())]


@dataclass(frozen=True)
class Problem:
    path: str
    message: str

    def __str__(self) -> str:
        return f"{self.path}: {self.message}" if self.path else self.message


class Problems:
    """Collects mistakes, so that a user sees all of them in one run. Warnings stop nothing."""

    def __init__(self) -> None:
        self._found: dict[Problem, None] = {}
        self._warnings: dict[Problem, None] = {}

    def __len__(self) -> int:
        return len(self._found)

    def add(self, path: str, message: str) -> None:
        self._found[Problem(path, message)] = None

    def warn(self, path: str, message: str) -> None:
        self._warnings[Problem(path, message)] = None

    @property
    def warnings(self) -> tuple[str, ...]:
        return tuple(map(str, self._warnings))

    @property
    def errors(self) -> tuple[str, ...]:
        return tuple(map(str, self._found))

    def raise_any(self) -> None:
        if not self._found:
            return
        lines = list(self.errors)
        if len(lines) > 1:
            hidden = [f"and {len(lines) - SHOWN_PROBLEMS} more"] if len(lines) > SHOWN_PROBLEMS else []
            lines = [f"{len(lines)} problems:", *(f"- {line}" for line in lines[:SHOWN_PROBLEMS] + hidden)]
        raise Failure("\n".join(lines), problems=[{"path": p.path, "message": p.message} for p in self._found])


def suggest(word: object, known: Iterable[str]) -> str:
    """A sentence, with a leading space, that names the nearest known word, or all of them if they are few."""
    choices = {choice.lower(): choice for choice in known}
    # Fuzzy matching is quadratic over a large topology, so it sees only the words of about the same length.
    text = str(word).lower()
    alike = [choice for choice in choices if abs(len(choice) - len(text)) <= 10][:2000]
    near = [text] if text in choices else difflib.get_close_matches(text, alike, n=1, cutoff=0.7)
    if near:
        return f" Did you mean '{choices[near[0]]}'?"
    if 0 < len(choices) <= 16:
        return f" Choose from: {', '.join(sorted(choices.values()))}."
    return ""


def listing(names: Iterable[str], most: int = 5) -> str:
    """Names joined by commas, with a count in place of a long tail."""
    every = list(names)
    return ", ".join(every[:most]) + (f" and {len(every) - most} more" if len(every) > most else "")
