"""The report of a verification, as JSON and as lines for a play's output. The JSON is a stored format."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from .. import names
from ..shapes import JSON
from ..topology.model import Link, Wiring
from .diagnosis import describe
from .evidence import Crossing, Judgement

FORMAT = 1


def link_entry(link: Link, judgement: Judgement, ok: bool) -> JSON:
    return {
        "name": link.name,
        "from": str(link.origin),
        "to": str(link.copy),
        "consumer": link.kind,
        "ok": ok,
        "verdict": judgement.verdict,
        "cause": judgement.cause,
        "reason": judgement.reason,
        "fix": judgement.fix,
        "behind": judgement.behind,
        "missing": [one.as_report() for one in judgement.missing],
        "warnings": list(judgement.warnings),
    }


def reader_entry(wiring: Wiring, crossings: Sequence[Crossing], fault: str, excused: bool) -> JSON:
    """One reader of one thing. `fault` is what keeps it from reading, apart from its grants."""
    missing = [one for crossing in crossings for one in crossing.missing]
    faults = [
        fault,
        *(c.wrong_domain or (c.disconnected and f"Leaf {c.disconnected} is not connected.") for c in crossings),
    ]
    faults += ["T" + " and ".join(map(describe, missing))[1:] + "."] if missing else []
    reason = next(filter(None, faults), "")
    entry = {
        "reads": wiring.owner,
        "reader": str(wiring.target.place),
        "ok": excused or not reason,
        "reason": reason or "Its grants cross.",
        "api_prefix": wiring.api_prefix,
        "inbox_prefix": names.inbox_prefix(wiring.target.place),
        "missing": [one.as_report() for one in missing],
        "unproven": sorted({purpose for crossing in crossings for purpose in crossing.unproven}),
        "warnings": [warning for crossing in crossings for warning in crossing.warnings],
    }
    return {**entry, "deliver_prefix": wiring.deliver.removesuffix(".>")} if wiring.consumer == "*" else entry


def lines(report: JSON) -> list[str]:
    rows = [
        (link["name"], link["verdict"], f"{link['from']} -> {link['to']}", _remark(link)) for link in report["links"]
    ]
    for reader in report.get("readers", ()):
        prefixes = f"API prefix {reader['api_prefix']}, inbox prefix {reader['inbox_prefix']}"
        state, remark = ("granted", prefixes) if reader["ok"] else ("blocked", reader["reason"])
        rows.append(("(reader)", state, f"{reader['reads']} -> {reader['reader']}", remark))
    rows += [
        (link["name"], "skipped", f"{link['from']} -> {link['to']}", link["reason"])
        for link in report.get("skipped", ())
    ]
    rows += [("(site)", "unreachable", site["site"], site["reason"]) for site in report.get("unreachable", ())]
    return list(_aligned(rows))


def _remark(link: JSON) -> str:
    if link["verdict"] == "caught_up":
        return ""
    return (f"{link['behind']} behind. " if link["behind"] else "") + str(link["reason"])


def _aligned(rows: Sequence[tuple[str, ...]]) -> Iterable[str]:
    widths = [max(map(len, column)) for column in zip(*rows)]
    return ("  ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip() for row in rows)
