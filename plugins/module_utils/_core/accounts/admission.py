"""Which of an account's exports decides on an import, and whether it admits it."""

from __future__ import annotations

from dataclasses import dataclass

from ..nats.subjects import SubjectIndex
from .model import Account, Export, Import


@dataclass(frozen=True)
class MergedExport:
    """All exports of one subject, merged as the server merges them. It is public if none restricts it."""

    first: Export
    accounts: frozenset[str]
    account_position: int
    many_replies: bool

    @property
    def is_public(self) -> bool:
        return not (self.accounts or self.account_position or self.first.needs_token)

    def admits(self, importer: str, subject: str) -> bool:
        if self.account_position:
            return subject.split(".")[self.account_position - 1 : self.account_position] == [importer]
        return self.is_public or importer in self.accounts


class MergedExports:
    """The exports of one account."""

    def __init__(self, account: Account) -> None:
        groups: dict[tuple[str, str], list[Export]] = {}
        self._naming: dict[tuple[str, str, str], Export] = {}
        for export in account.exports:
            groups.setdefault((export.kind, export.subject), []).append(export)
            for name in export.accounts:
                self._naming.setdefault((export.kind, export.subject, name), export)
        self.merged = {
            key: MergedExport(
                group[0],
                frozenset(name for export in group for name in export.accounts),
                max(export.account_position for export in group),
                any(export.many_replies for export in group),
            )
            for key, group in groups.items()
        }
        self._index: dict[str, SubjectIndex[MergedExport]] = {"service": SubjectIndex(), "stream": SubjectIndex()}
        for (kind, subject), offer in self.merged.items():
            self._index[kind].add(subject, offer)

    def covering(self, kind: str, subject: str) -> list[MergedExport]:
        return self._index[kind].covering(subject)

    def deciding(self, kind: str, subject: str) -> list[MergedExport]:
        """The offers that may judge an import: the exact one, or else any that covers it, picked at random."""
        exact = self.merged.get((kind, subject))
        return [exact] if exact else self.covering(kind, subject)

    def admit(self, kind: str, subject: str, importer: str) -> bool:
        """Whether the import loads every time."""
        deciding = self.deciding(kind, subject)
        return bool(deciding) and all(offer.admits(importer, subject) for offer in deciding)

    def with_one_reply(self, item: Import) -> list[MergedExport]:
        """The exports that keep this import to one reply. A narrower export beside them does not change that."""
        return [offer for offer in self.deciding(item.kind, item.subject) if not offer.many_replies]

    def entry(self, offer: MergedExport, importer: str) -> Export:
        """The one of an offer's exports that concerns this importer."""
        return self._naming.get((offer.first.kind, offer.first.subject, importer), offer.first)
