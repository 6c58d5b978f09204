"""A standby link's term, which keeps a run with outdated variables from switching back."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from ..jetstream import ownership
from ..nats.schema import JSON
from ..topology.model import Link


class Term(NamedTuple):
    """The mark on both ends of a standby link: a term, and the address of its primary."""

    number: int
    primary: str

    @classmethod
    def of(cls, info: JSON | None) -> Term | None:
        number, _space, primary = ownership.metadata(info).get(ownership.TERM, "").partition(" ")
        return cls(int(number), primary) if number.isdigit() else None

    def __str__(self) -> str:
        return f"{self.number} {self.primary}"


def highest(infos: Iterable[JSON | None]) -> Term | None:
    return max(filter(None, map(Term.of, infos)), default=None)


def marks(link: Link) -> dict[str, str]:
    """What a run leaves on an end of this link. A link without a term leaves the ends' marks as they are."""
    return {ownership.TERM: str(Term(link.term, str(link.origin)))} if link.term else {}


def refusal(link: Link, ends: Iterable[JSON | None]) -> str:
    """Why a run with this link's term and primary may not go on, given the infos of the ends that answered."""
    known = highest(ends)
    if not link.term or not known or link.term > known.number:
        return ""
    if link.term < known.number:
        return (
            f"this run has term {link.term}, but the streams have seen term {known.number}, in which {known.primary} "
            f"is the primary. Update this run's variables, or to switch on purpose, set term: {known.number + 1}."
        )
    if known.primary != str(link.origin):
        return (
            f"in term {known.number}, {known.primary} is the primary, and this run names {link.origin}. To switch on "
            f"purpose, set term: {known.number + 1}."
        )
    return ""
