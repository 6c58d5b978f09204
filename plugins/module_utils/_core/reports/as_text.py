"""The report of a verification as lines for a play's output."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from ..nats.schema import JSON
from .bundles import Bundle, Line, lines_of
from .model import ESSENTIAL, VerifyReport, state_of_app, state_of_site

_MOST_MEMBERS_LISTED = 3
_PREFIXES = {"api_prefix": "API prefix", "inbox_prefix": "inbox prefix"}


def lines(report: VerifyReport) -> list[str]:
    rows = _link_rows(report)
    for role, account, toward, entry in report.applications:
        prefixes = ", ".join(f"{words} {entry[key]}" for key, words in _PREFIXES.items() if key in entry)
        if entry.get("may_inspect") is False:
            prefixes += ". A client that looks its consumer up first, as pull_subscribe does, needs readers_may_inspect"
        is_unproved = not ESSENTIAL.isdisjoint(entry.get("unproven", ())) and role != "reader"
        state = "blocked" if not entry["ok"] else "unproven" if is_unproved else "granted"
        ends = f"{toward} -> {account}" if role == "reader" else f"{account} -> {toward}"
        rows.append((f"({role})", state, ends, prefixes if entry["ok"] else entry["reason"]))
    rows += _app_rows(report.apps)
    rows += [(link["name"], "skipped", f"{link['from']} -> {link['to']}", link["reason"]) for link in report.skipped]
    rows += [("(site)", "unreachable", site["site"], site["reason"]) for site in report.unreachable]
    clusters = [_cluster_row(site) for site in report.sites if len(site["nodes"]) > 1]
    return [*([] if rows else ["There are no links to verify."]), *aligned([*rows, *clusters])]


def _app_rows(apps: Sequence[JSON]) -> list[tuple[str, str, str, str]]:
    """Make a row for each app. Its accounts share one row if there are many, and nothing to say of them."""
    groups: dict[tuple[str, str, str], list[str]] = defaultdict(list)
    for app in apps:
        state = state_of_app(app)
        groups[app["name"], state, "" if state == "granted" else app["reason"]].append(app["in"])
    rows = []
    for (name, state, remark), places in groups.items():
        where = f"{len(places)} accounts" if len(places) > _MOST_MEMBERS_LISTED else ", ".join(places)
        rows.append(("(app)", state, f"{name} in {where}", remark))
    return rows


def _cluster_row(site: JSON) -> tuple[str, str, str, str]:
    up = sum(node["up"] for node in site["nodes"])
    count = f"{up} of {len(site['nodes'])} nodes are up, and it can lose {site['can_lose']}."
    return "(cluster)", state_of_site(site), site["name"], count


def _link_rows(report: VerifyReport) -> list[tuple[str, str, str, str]]:
    """Make a row for each link. The members of a fleet share one row if there are many, and nothing to say of them."""
    groups: dict[object, list[Line]] = defaultdict(list)
    for line in lines_of(report)[: len(report.links)]:
        is_plain = line.ok and not _remark(line.entry)
        groups[line.entry["name"] if is_plain else line.number].append(line)
    rows = []
    for group in groups.values():
        if len(group) > _MOST_MEMBERS_LISTED:
            labels = Bundle(tuple(group)).labels
            ends = f"{'/'.join(labels[:3])} -> {'/'.join(labels[3:])}"
            rows.append((group[0].number, (group[0].entry["name"], group[0].entry["verdict"], ends, "")))
            continue
        for line in group:
            link = line.entry
            rows.append(
                (line.number, (link["name"], link["verdict"], f"{link['from']} -> {link['to']}", _remark(link)))
            )
    return [row for _number, row in sorted(rows)]


def _remark(link: JSON) -> str:
    if link["verdict"] == "caught_up" and not any(map(link.get, ("lost", "doubled", "compared"))):
        return ""
    behind = f"{link['behind']} behind. " if link["behind"] else ""
    return behind + str(link["reason"]) + (f" Fix: {link['fix']}" if link["fix"] else "")


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows)]
    return ["  ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip() for row in rows]
