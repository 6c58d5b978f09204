"""How each verdict looks. Every one has a sign and a word, so that colour is never the only difference."""

from __future__ import annotations

from typing import NamedTuple


class Mark(NamedTuple):
    """`dashes` is an SVG dash pattern; a link that carries messages has none."""

    word: str
    sign: str
    colour: str
    dashes: str = ""


# The worst first.
MARKS = {
    "incomplete": Mark("incomplete", "\u2260", "#a33a00"),
    "stalled": Mark("stalled", "\u2715", "#b3261e", "7 4"),
    "never_connected": Mark("never connected", "\u2205", "#8e1f6b", "2 4"),
    "unreachable": Mark("unreachable", "?", "#8a5a00", "10 4 2 4"),
    "not_verified": Mark("not verified", "!", "#59636e", "2 4"),
    "progressing": Mark("progressing", "\u00bb", "#0b5cad"),
    "connected": Mark("connected", "\u2248", "#0f6b74"),
    "caught_up": Mark("caught up", "\u2713", "#1a7037"),
    "skipped": Mark("skipped", "\u2013", "#59636e", "2 4"),
}
_RANKS = {verdict: rank for rank, verdict in enumerate(MARKS)}


def mark(verdict: str) -> Mark:
    return MARKS.get(verdict) or MARKS["not_verified"]._replace(word=verdict)


def rank(verdict: str) -> int:
    return _RANKS.get(verdict, _RANKS["not_verified"])
