"""Fold a report's links into few enough lines to draw."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from ..nats.schema import JSON
from .model import VerifyReport

MOST_FAILING, MOST_PASSING = 10, 14

_NOUNS = ("sites", "accounts", "streams") * 2
# Which of the origin's site, account and stream (0 to 2) and the copy's (3 to 5) the links of a bundle share, from
# the fold that hides least: a fleet's fan-in, its fan-out, two accounts, a hub's account and its edges, and so on.
_FOLDS = ((1, 2, 3, 4, 5), (0, 1, 2, 4, 5), (0, 1, 3, 4), (1, 3, 4), (0, 1, 4), (3, 4), (0, 1), (0, 3), (3,), (0,), ())


@dataclass(frozen=True)
class Line:
    """One link of the report. `number` is its place on the page, and `ends` the six parts of its two addresses."""

    number: int
    verdict: str
    ok: bool
    ends: tuple[str, ...]
    entry: JSON


@dataclass(frozen=True)
class Bundle:
    """Links with one verdict that are drawn as one."""

    lines: tuple[Line, ...]

    @cached_property
    def values(self) -> tuple[frozenset[str], ...]:
        return tuple(map(frozenset, zip(*(line.ends for line in self.lines))))

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """Each part of the two addresses, or a count where the links differ in it."""
        return tuple(min(v) if len(v) == 1 else f"{len(v)} {noun}" for v, noun in zip(self.values, _NOUNS))

    @property
    def name(self) -> str:
        names, count = {str(line.entry["name"]) for line in self.lines}, len(self.lines)
        if len(names) > 1:
            return f"{count} links"
        return f"{min(names)} \u00d7{count}" if count > 1 else min(names)


def lines_of(report: VerifyReport) -> list[Line]:
    entries = [*report.links, *({**entry, "verdict": "skipped", "ok": True} for entry in report.skipped)]
    return [
        Line(number, verdict_of(entry), bool(entry.get("ok")), (*_parts(entry["from"]), *_parts(entry["to"])), entry)
        for number, entry in enumerate(entries)
    ]


def verdict_of(entry: JSON) -> str:
    """A run that ended early calls its links unreachable, although nobody tried to reach them."""
    return "not_verified" if entry.get("cause") == "not_verified" else str(entry.get("verdict"))


def bundled(lines: Sequence[Line]) -> list[Bundle]:
    """Failures have an allowance of their own, so that no number of healthy links can fold one away."""
    failing, passing = ([Bundle((line,)) for line in lines if line.ok is ok] for ok in (False, True))
    return _folded(failing, MOST_FAILING) + _folded(passing, MOST_PASSING)


def _folded(bundles: list[Bundle], most: int) -> list[Bundle]:
    for shared in _FOLDS:
        groups: dict[tuple[str, ...], list[Bundle]] = defaultdict(list)
        for bundle in bundles:
            groups[(bundle.lines[0].verdict, *(bundle.labels[part] for part in shared))].append(bundle)
        surplus, bundles = len(bundles) - most, []
        for group in sorted(groups.values(), key=len, reverse=True):
            bundles += [Bundle(tuple(line for one in group for line in one.lines))] if surplus > 0 else group
            surplus -= len(group) - 1
    return bundles


def _parts(address: str) -> list[str]:
    return ["", "", *address.split("/", 2)][-3:]
