"""Imports that a server refuses to load, always or at random.

`nats-server -t` cannot be trusted with these, since what the server finds depends on the order of a Go map.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..nats import subjects
from ..nats.subjects import SubjectIndex
from .admission import MergedExports
from .model import Account, Import


class Step(NamedTuple):
    importer: str
    item: Import


class Cycle(NamedTuple):
    """A chain of imports whose last leads to an account that the server's search has already passed through."""

    steps: tuple[Step, ...]

    @property
    def is_closed(self) -> bool:
        """Whether it leads back to where it began. Otherwise two paths meet, which the server refuses at random."""
        return self.steps[-1].item.account == self.steps[0].importer


def unadmitted(accounts: Sequence[Account]) -> Iterator[Step]:
    """The imports that the exports of these accounts do not admit every time."""
    offers = {account.name: MergedExports(account) for account in accounts}
    for account in accounts:
        for item in account.imports:
            if item.account not in offers or not offers[item.account].admit(item.kind, item.subject, account.name):
                yield Step(account.name, item)


def cycles(accounts: Sequence[Account]) -> Iterator[Cycle]:
    """At most one cycle for each import."""
    for kind in ("service", "stream"):
        search = _CycleSearch(accounts, kind)
        for account in accounts:
            for item in account.imports:
                if item.kind == kind and (cycle := search.start_at(Step(account.name, item))):
                    yield cycle


class _CycleSearch:
    """Follows an import's subject through the exporter's own imports, as the server does."""

    def __init__(self, accounts: Sequence[Account], kind: str) -> None:
        self._is_service = kind == "service"
        self._importers = {
            account.name: account for account in accounts if any(item.kind == kind for item in account.imports)
        }
        self._kind = kind
        self._imports: dict[str, SubjectIndex[Import]] = {}
        self._exported: dict[str, SubjectIndex[str]] = {}

    def start_at(self, first: Step) -> Cycle | None:
        if first.item.account not in self._importers:
            return None
        starts = [first.item.local] if self._is_service else dict.fromkeys([first.item.local, first.item.subject])
        meeting = None
        for subject in starts:
            for cycle in self._follow(subject, (first,), {first.importer}):
                if cycle.is_closed:
                    return cycle
                meeting = meeting or cycle
        return meeting

    def _follow(self, subject: str, steps: tuple[Step, ...], passed: set[str]) -> Iterator[Cycle]:
        account = steps[-1].item.account
        for item in self._onward(account, subject):
            longer = (*steps, Step(account, item))
            if item.account in passed:
                yield Cycle(longer)
                continue
            passed.add(account)
            yield from self._follow(item.local if subjects.covers(subject, item.local) else subject, longer, passed)

    def _onward(self, name: str, subject: str) -> list[Import]:
        """A service is followed whether or not the account exports it again, and a stream only if it does."""
        if name not in self._importers:
            return []
        if name not in self._imports:
            account = self._importers[name]
            items = (item for item in account.imports if item.kind == self._kind)
            self._imports[name] = SubjectIndex(
                (item.subject if self._is_service else item.local, item) for item in items
            )
            exports = () if self._is_service else account.exports
            self._exported[name] = SubjectIndex((one.subject, one.subject) for one in exports if one.kind == "stream")
        if self._is_service or self._exported[name].covering(subject):
            return self._imports[name].overlapping(subject)
        return []
