"""The findings for imports that the server reads as a cycle."""

from __future__ import annotations

from collections.abc import Iterator

from ..accounts.load_faults import Cycle, cycles
from .findings import Finding, finding
from .outline import Outline
from .subject_patterns import Scope, v1_scope

_RENAME = "Give the streams different names, or link them through durables with different names."


def check_cycles(config: Outline) -> Iterator[Finding]:
    """One finding for each pair of accounts and kind of import."""
    reported = set()
    for cycle in cycles(config.accounts):
        importer, item = cycle.steps[0]
        pair = item.kind, frozenset((importer, item.account))
        if pair not in reported:
            reported.add(pair)
            yield _closed(cycle, config.has_operator) if cycle.is_closed else _meeting(cycle)


def _closed(cycle: Cycle, is_in_jwts: bool) -> Finding:
    (importer, item), (account, back) = cycle.steps[0], cycle.steps[-1]
    line, outcome = ("", "leaves one out") if is_in_jwts else (f" on line {back.location.line}", "refuses the config")
    message = (
        f"{importer} imports {item.subject} from {item.account}, and {account} imports {back.subject} from "
        f"{importer}{line}. They overlap, so the server {outcome} as a cycle."
    )
    fix = "Narrow one of the two, or rename it with 'to'."
    if found := v1_scope(item.subject) or v1_scope(back.subject):
        exact = " and ".join(Scope("<stream>").pattern(need) for need in found[:2])
        fix = f"Export and import {exact}, which have exact token counts. If they still overlap: {_RENAME}"
    return finding("import_cycle", item.location, item.subject, message, fix)


def _meeting(cycle: Cycle) -> Finding:
    item, meeting = cycle.steps[0].item, cycle.steps[-1].item.account
    message = (
        f"{item.subject} reaches {meeting} along two paths of imports, and {meeting} imports it in turn. "
        "The server takes that for a cycle at random, so the config can pass a check and fail at the next start."
    )
    return finding("import_cycle", item.location, item.subject, message, _RENAME, "warning")
