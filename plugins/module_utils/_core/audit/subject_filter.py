"""One direction of one boundary: what its entries let through, and what they deny."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from ..accounts.model import Rule
from ..nats import subjects
from ..nats.subjects import SubjectIndex
from .subject_patterns import without_identity


@dataclass(frozen=True)
class AllowedSubject:
    """`subject` as the origin's side knows it and `local` as the other side does. `rule` is the entry to blame."""

    subject: str
    local: str
    rule: Rule


@dataclass(frozen=True)
class Denial:
    rule: Rule
    option: str


class SubjectFilter:
    """What may cross in one direction. `passages` is None where everything is allowed that is not denied."""

    def __init__(self, passages: Iterable[AllowedSubject] | None, denials: Iterable[Denial] = ()) -> None:
        self.is_open = passages is None
        self.passages = list(passages or ())
        self.denials = list(denials)
        self._allowed: SubjectIndex[tuple[str, AllowedSubject]] = SubjectIndex()
        for passage in self.passages:
            pattern, domain = without_identity(passage.subject)
            self._allowed.add(pattern, (domain, passage))
        self._denied = SubjectIndex((without_identity(denial.rule.subject)[0], denial) for denial in self.denials)

    def matching(self, sample: str, domain: str = "", renamed: bool = False) -> list[AllowedSubject]:
        """The passages for a subject. Only an API request survives being `renamed` on the way."""
        return [
            passage
            for named, passage in self._allowed.overlapping(sample)
            if (not domain or named in ("*", domain)) and (renamed or passage.local == passage.subject)
        ]

    def allows(self, sample: str, domain: str = "", renamed: bool = False) -> bool:
        return self.is_open or bool(self.matching(sample, domain, renamed))

    def denial(self, sample: str, domain: str = "") -> Denial | None:
        found = self._denied.covering(sample) if self.denials else []
        return next((d for d in found if not domain or without_identity(d.rule.subject)[1] in ("*", domain)), None)


def prefix_across(prefix: str, source: str, destination: str) -> str:
    """What an import that maps `source` to `destination` makes of an API prefix, or nothing if it is not involved."""
    shared = subjects.intersection(source, f"{prefix}.>")
    if not shared:
        return ""
    tail = shared.count(".") - prefix.count(".")
    return ".".join(subjects.translate(shared, source, destination).split(".")[:-tail])
