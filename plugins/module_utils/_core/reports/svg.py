"""The report's picture as SVG: origins on the left, copies on the right, each inside its account and its site.

Every line has a row of its own beside its origin, so that no two labels can meet, whatever the topology.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape
from itertools import groupby
from statistics import mean

from ..base.errors import listing
from .bundles import Bundle
from .styles import mark, rank

# Pixels. The text is set in a fixed-width font, whose letters are about this wide.
_LETTER, _ROW, _PAD, _TOP, _CURVE = 7.9, 30, 4, 26, 180
_LONGEST = 24
_LEVELS = ("site", "account", "stream")


@dataclass(frozen=True)
class _Box:
    level: int
    top: float
    height: float
    label: str
    members: frozenset[str]


class _Column:
    """The boxes of one side. `first` is 0 for origins and 3 for copies. `rows` says where each line meets them."""

    def __init__(self, bundles: Sequence[Bundle], order: Sequence[int], first: int) -> None:
        self._bundles, self._first = bundles, first
        self.boxes: list[_Box] = []
        self.rows: dict[int, float] = {}
        self.height = self._stack(order, 0, 0)
        self.widths = [
            _width([name, *(box.label for box in self.boxes if box.level == level)])
            for level, name in enumerate(_LEVELS)
        ]
        self.width = sum(self.widths) + 2 * _PAD

    def _stack(self, order: Sequence[int], level: int, top: float) -> float:
        part = self._first + level
        for members, same in groupby(order, lambda index: self._bundles[index].values[part]):
            inside, position = list(same), len(self.boxes)
            if level < 2:
                bottom = self._stack(inside, level + 1, top + _PAD)
            else:
                step = _ROW if not self._first else 12
                self.rows.update({index: top + _ROW / 2 - 2 + step * n for n, index in enumerate(inside)})
                bottom = top + _ROW - 4 + step * (len(inside) - 1)
            self.boxes.insert(position, _Box(level, top, bottom - top, self._bundles[inside[0]].labels[part], members))
            top = bottom + _PAD
        return top

    def draw(self, left: float, top: float) -> Iterator[str]:
        def across(level: int) -> tuple[float, float, float]:
            """Where a box starts, how wide it is, and where its text starts."""
            outer = sum(self.widths[:level])
            width = self.width - outer - level * _PAD
            x = left + (level * _PAD if self._first else outer)
            return x, width, x + 9 + (width - self.widths[level] if self._first else 0)

        for level, name in enumerate(_LEVELS):
            title = name if level < 2 else "copy" if self._first else "origin"
            yield f'<text class="head" x="{across(level)[2]:.0f}" y="15">{title}</text>'
        for box in self.boxes:
            x, width, text = across(box.level)
            y, many = top + box.top, " many" if len(box.members) > 1 else ""
            yield (
                f'<g class="{_LEVELS[box.level]}{many}"><title>{escape(listing(sorted(box.members), 30))}</title>'
                f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.0f}" height="{box.height:.0f}" rx="5"/>'
                f'<text x="{text:.0f}" y="{y + box.height / 2 + 4.5:.0f}">{escape(_short(box.label))}</text></g>'
            )


def svg(bundles: Sequence[Bundle]) -> str:
    worst_first = [rank(bundle.lines[0].verdict) for bundle in bundles]
    origins = _Column(bundles, _order(bundles, 0, worst_first), 0)
    copies = _Column(bundles, _order(bundles, 3, [origins.rows[index] for index in range(len(bundles))]), 3)
    names, words = _width([b.name for b in bundles]), _width([f"x {mark(b.lines[0].verdict).word}" for b in bundles])
    bend = origins.width + names + words + 16
    width, height = bend + _CURVE + copies.width + 2, max(origins.height, copies.height) + _TOP
    left_top, right_top = (_TOP + (height - _TOP - column.height) / 2 for column in (origins, copies))
    parts = [*origins.draw(1, left_top), *copies.draw(bend + _CURVE, right_top)]
    # Failures come last, so that they lie on top where lines cross.
    for index in sorted(range(len(bundles)), key=lambda index: -worst_first[index]):
        rows = left_top + origins.rows[index], right_top + copies.rows[index]
        parts.append(_line(bundles[index], origins.width, words, bend, *rows))
    counts = Counter(mark(line.verdict).word for bundle in bundles for line in bundle.lines)
    summary = escape("Links: " + ", ".join(f"{count} {word}" for word, count in counts.items()))
    size = f'viewBox="0 0 {width:.0f} {height:.0f}" style="max-width:{width * 1.1:.0f}px;min-width:{width * 0.7:.0f}px"'
    return "\n".join([f'<svg {size} role="group" aria-label="{summary}">', *parts, "</svg>"])


def _line(bundle: Bundle, edge: float, words: float, bend: float, start: float, end: float) -> str:
    first = bundle.lines[0]
    look, tip, middle = mark(first.verdict), bend + _CURVE + 2 * _PAD, bend + _CURVE / 2
    path = f"M{edge - 2 * _PAD + 1:.0f} {start:.0f}H{bend:.0f}C{middle:.0f} {start:.0f} {middle:.0f} {end:.0f}"
    names = listing(dict.fromkeys(str(line.entry["name"]) for line in bundle.lines), 30)
    return (
        f'<a href="#link-{first.number}" class="link{"" if first.ok else " failed"}" style="color:{look.colour}">'
        f"<title>{escape(names)}: {escape(look.word)}</title>"
        f'<path d="{path} {tip - 16:.0f} {end:.0f}h8" stroke-width="{4 if len(bundle.lines) > 1 else 2}" '
        f'stroke-dasharray="{look.dashes or "none"}"/><polygon points="{tip:.0f},{end:.0f} {tip - 10:.0f},'
        f'{end - 5:.0f} {tip - 10:.0f},{end + 5:.0f}"/>'
        f'<rect x="{edge + 12:.0f}" y="{start - 11:.0f}" width="{bend - edge - 16:.0f}" height="22" rx="11"/>'
        f'<text class="word" x="{edge + 22:.0f}" y="{start + 4.5:.0f}">{look.sign} {escape(_short(look.word))}</text>'
        f'<text x="{edge + words + 18:.0f}" y="{start + 4.5:.0f}">{escape(_short(bundle.name))}</text></a>'
    )


def _order(bundles: Sequence[Bundle], first: int, weights: Sequence[float]) -> list[int]:
    """Keep each box's contents together. The worst origin comes first, and copies lie level with their origins."""
    paths = [tuple(tuple(sorted(values)) for values in bundle.values[first : first + 3]) for bundle in bundles]
    inside: dict[object, list[float]] = defaultdict(list)
    for path, weight in zip(paths, weights):
        for depth in (1, 2, 3):
            inside[path[:depth]].append(weight)
    weight_of = {box: mean(found) if first else min(found) for box, found in inside.items()}
    return sorted(
        range(len(bundles)),
        key=lambda index: ([(weight_of[paths[index][:n]], paths[index][n - 1]) for n in (1, 2, 3)], weights[index]),
    )


def _short(text: str) -> str:
    """Names of one family differ at their start or their end, so it is the middle that goes."""
    half = _LONGEST // 2
    return text if len(text) <= _LONGEST else f"{text[: half - 1]}\u2026{text[-half:]}"


def _width(labels: Sequence[str]) -> float:
    return max(len(_short(label)) for label in labels) * _LETTER + 18
