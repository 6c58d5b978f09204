"""One direction of one boundary: what its entries let through, and what they deny."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from .. import subjects
from ..subjects import SubjectIndex
from .outline import Account, Export, Rule
from .shapes import without_identity


@dataclass(frozen=True)
class Passage:
    """`subject` as the origin's side knows it and `local` as the other side does. `rule` is the entry to blame."""

    subject: str
    local: str
    rule: Rule


@dataclass(frozen=True)
class Denial:
    rule: Rule
    option: str


class Gate:
    """`passages` is None where everything is allowed that is not denied."""

    def __init__(self, passages: Iterable[Passage] | None, denials: Iterable[Denial] = ()) -> None:
        self.is_open = passages is None
        self.passages = list(passages or ())
        self.denials = list(denials)
        self._allowed: SubjectIndex[tuple[str, Passage]] = SubjectIndex()
        for passage in self.passages:
            pattern, domain = without_identity(passage.subject)
            self._allowed.add(pattern, (domain, passage))
        self._denied = SubjectIndex((without_identity(denial.rule.subject)[0], denial) for denial in self.denials)

    def matching(self, sample: str, domain: str = "", renamed: bool = False) -> list[Passage]:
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


@dataclass(frozen=True)
class Offer:
    """All exports of one subject, merged as the server merges them. It is public if none restricts it."""

    first: Export
    accounts: frozenset[str]
    account_position: int
    many_replies: bool

    @property
    def is_public(self) -> bool:
        return not (self.accounts or self.account_position)

    def admits(self, importer: str, subject: str) -> bool:
        if self.account_position:
            return subject.split(".")[self.account_position - 1 : self.account_position] == [importer]
        return not self.accounts or importer in self.accounts


class Offers:
    """The exports of one account."""

    def __init__(self, account: Account) -> None:
        groups: dict[tuple[str, str], list[Export]] = {}
        self._naming: dict[tuple[str, str, str], Export] = {}
        for export in account.exports:
            groups.setdefault((export.kind, export.subject), []).append(export)
            for name in export.accounts:
                self._naming.setdefault((export.kind, export.subject, name), export)
        self.merged = {
            key: Offer(
                group[0],
                frozenset(name for export in group for name in export.accounts),
                max(export.account_position for export in group),
                any(export.many_replies for export in group),
            )
            for key, group in groups.items()
        }
        self._index: dict[str, SubjectIndex[Offer]] = {"service": SubjectIndex(), "stream": SubjectIndex()}
        for (kind, subject), offer in self.merged.items():
            self._index[kind].add(subject, offer)

    def covering(self, kind: str, subject: str) -> list[Offer]:
        return self._index[kind].covering(subject)

    def deciding(self, kind: str, subject: str) -> list[Offer]:
        """The offers that may judge an import: the exact one, or else any that covers it, picked at random."""
        exact = self.merged.get((kind, subject))
        return [exact] if exact else self.covering(kind, subject)

    def admit(self, kind: str, subject: str, importer: str) -> bool:
        """Whether the import loads every time."""
        deciding = self.deciding(kind, subject)
        return bool(deciding) and all(offer.admits(importer, subject) for offer in deciding)

    def entry(self, offer: Offer, importer: str) -> Export:
        """The one of an offer's exports that concerns this importer."""
        return self._naming.get((offer.first.kind, offer.first.subject, importer), offer.first)


def prefix_across(prefix: str, source: str, destination: str) -> str:
    """What an import that maps `source` to `destination` makes of an API prefix, or nothing if it is not involved."""
    shared = subjects.intersection(source, f"{prefix}.>")
    if not shared:
        return ""
    tail = shared.count(".") - prefix.count(".")
    return ".".join(subjects.translate(shared, source, destination).split(".")[:-tail])
