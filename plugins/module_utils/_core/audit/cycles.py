"""Find the imports that the server reads as a cycle."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from .. import subjects
from ..subjects import SubjectIndex
from .findings import Finding, finding
from .outline import Export, Import, Outline
from .shapes import Scope, v1_scope

_RENAME = "Give the streams different names, or link them through durables with different names."


def check_cycles(config: Outline) -> Iterator[Finding]:
    """The server follows an import's local subject through the exporter's own imports, whatever they rename."""
    for kind in ("service", "stream"):
        imports = {a.name: [item for item in a.imports if item.kind == kind] for a in config.accounts}
        onward = {
            name: SubjectIndex((item.subject if kind == "service" else item.local, item) for item in items)
            for name, items in imports.items()
            if items
        }
        exported = {
            a.name: SubjectIndex((e.subject, e) for e in a.exports if e.kind == kind)
            for a in config.accounts
            if kind == "stream" and a.name in onward
        }
        reported: set[frozenset[str]] = set()
        for name, items in imports.items():
            for item in items:
                pair = frozenset((name, item.account))
                starts = dict.fromkeys((item.local,) if kind == "service" else (item.local, item.subject))
                for start in starts if item.account in onward and pair not in reported else ():
                    if found := _Search(name, item, onward, exported).run(start):
                        reported.add(pair)
                        yield found
                        break


@dataclass(frozen=True)
class _Search:
    """`exported` is empty for services, which the server follows whether or not they are exported again."""

    importer: str
    item: Import
    onward: dict[str, SubjectIndex[Import]]
    exported: dict[str, SubjectIndex[Export]]

    def run(self, start: str) -> Finding | None:
        pending = [(self.item.account, start, self.importer)]
        reached_from: dict[str, str] = {}
        seen, meeting = set(pending), ""
        while pending:
            account, subject, previous = pending.pop()
            if account not in self.onward or (self.exported and not self.exported[account].covering(subject)):
                continue
            for step in self.onward[account].overlapping(subject):
                if step.account == self.importer:
                    return self._cycle(account, step)
                if reached_from.setdefault(account, previous) != previous:
                    meeting = account
                state = (step.account, step.local if subjects.covers(subject, step.local) else subject, account)
                if state not in seen:
                    seen.add(state)
                    pending.append(state)
        if not meeting:
            return None
        message = (
            f"{self.item.subject} reaches {meeting} along two paths of imports, and {meeting} imports it in turn. "
            "The server takes that for a cycle at random, so the config can pass a check and fail at the next start."
        )
        return finding("import_cycle", self.item.place, self.item.subject, message, _RENAME, "warning")

    def _cycle(self, account: str, back: Import) -> Finding:
        item = self.item
        message = (
            f"{self.importer} imports {item.subject} from {item.account}, and {account} imports {back.subject} from "
            f"{self.importer} on line {back.place.line}. They overlap, so the server refuses the config as a cycle."
        )
        fix = "Narrow one of the two, or rename it with 'to'."
        if found := v1_scope(item.subject) or v1_scope(back.subject):
            exact = " and ".join(Scope("<stream>").pattern(need) for need in found[:2])
            fix = f"Export and import {exact}, which have exact token counts. If they still overlap: {_RENAME}"
        return finding("import_cycle", item.place, item.subject, message, fix)
