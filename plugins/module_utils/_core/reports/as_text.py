"""The report of a verification as lines for a play's output."""

from __future__ import annotations

from collections.abc import Sequence

from ..nats.schema import JSON
from .model import VerifyReport

_PREFIXES = {"api_prefix": "API prefix", "inbox_prefix": "inbox prefix"}
# A writer or a caller is shown as granted only if none of these is unproven.
_ESSENTIAL = frozenset(("request", "write", "inbox", "many_answers"))


def lines(report: VerifyReport) -> list[str]:
    rows = [(link["name"], link["verdict"], f"{link['from']} -> {link['to']}", _remark(link)) for link in report.links]
    for role, account, toward, entry in report.applications:
        prefixes = ", ".join(f"{words} {entry[key]}" for key, words in _PREFIXES.items() if key in entry)
        if entry.get("may_inspect") is False:
            prefixes += ". A client that looks its consumer up first, as pull_subscribe does, needs readers_may_inspect"
        is_unproved = not _ESSENTIAL.isdisjoint(entry.get("unproven", ())) and role != "reader"
        state = "blocked" if not entry["ok"] else "unproven" if is_unproved else "granted"
        ends = f"{toward} -> {account}" if role == "reader" else f"{account} -> {toward}"
        rows.append((f"({role})", state, ends, prefixes if entry["ok"] else entry["reason"]))
    rows += [(link["name"], "skipped", f"{link['from']} -> {link['to']}", link["reason"]) for link in report.skipped]
    rows += [("(site)", "unreachable", site["site"], site["reason"]) for site in report.unreachable]
    return aligned(rows)


def _remark(link: JSON) -> str:
    if link["verdict"] == "caught_up" and not any(map(link.get, ("lost", "doubled", "compared"))):
        return ""
    behind = f"{link['behind']} behind. " if link["behind"] else ""
    return behind + str(link["reason"]) + (f" Fix: {link['fix']}" if link["fix"] else "")


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows)]
    return ["  ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip() for row in rows]
