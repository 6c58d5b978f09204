"""Refuse JWTs that the server would reject, or would answer with "jwt updated" and load in part."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping

from ...accounts import load_faults
from ...accounts.claims import AccountClaims, export_of, import_of
from ...accounts.model import Account
from ...base.errors import Problems, listing
from ...nats import versions
from ...nats.schema import JSON
from ...nats.subjects import SubjectIndex
from ...nats.versions import Version
from .marks import Marks

# The longest line that a leaf takes by default. The hub sends it its permissions in one.
_LEAF_LINE = 16 * 4096


def check(
    accounts: Mapping[str, AccountClaims], marks: Marks, oldest: Version | None, path: str, problems: Problems
) -> None:
    for account in accounts.values():
        place = f"{path}.{account.name}"
        for outer, inner in _nested((entry["subject"], entry["type"], entry) for entry in account.exports):
            if marks.is_ours(outer) or marks.is_ours(inner):
                problems.add(
                    place,
                    f"its exports of {inner['subject']} and {outer['subject']} lie inside each other, which a JWT may "
                    "not hold. Delete or widen the one that is not ours, with nsc.",
                )
        is_old = oldest is not None and not versions.takes_overlapping_jwt_imports(oldest)
        services = ((import_of(entry), entry) for entry in account.imports if entry["type"] == "service")
        for outer, inner in _nested((item.local, "" if is_old else item.account, entry) for item, entry in services):
            if marks.is_ours(outer) or marks.is_ours(inner):
                way_out = "Give the link another api_prefix, or delete the import that is not ours."
                if outer["account"] != inner["account"]:
                    way_out = f"{oldest} refuses that even from two accounts. Upgrade to 2.12.6, or rename an origin."
                subjects = " and ".join(dict.fromkeys(import_of(entry).local for entry in (inner, outer)))
                problems.add(place, f"two of its imports overlap on {subjects}. {way_out}")
        for scope in account.scopes:
            if marks.role_of(scope) and len(json.dumps(scope["template"], separators=(",", ":"))) > _LEAF_LINE:
                advice = "Raise max_control_line in nats_server_settings on it and on its hub."
                problems.warn(place, f"{marks.role_of(scope)} has more permissions than fit a line. {advice}")
    _check_cycles(accounts, marks, path, problems)


def _nested(entries: Iterable[tuple[str, str, JSON]]) -> Iterator[tuple[JSON, JSON]]:
    """Each entry that lies inside another of its group. The server's check lets `*` stand for a `>` too."""
    every = list(entries)
    index = SubjectIndex((subject, (group, entry)) for subject, group, entry in every)
    for subject, group, inner in every:
        as_one_token = subject.removesuffix(">") + "*" if subject.endswith(">") else subject
        for other_group, outer in index.covering(as_one_token):
            if other_group == group and outer is not inner:
                yield outer, inner


def _check_cycles(accounts: Mapping[str, AccountClaims], marks: Marks, path: str, problems: Problems) -> None:
    ours = {(key, import_of(entry)) for key, one in accounts.items() for entry in one.imports if marks.is_ours(entry)}
    model = [
        Account(key, exports=tuple(map(export_of, one.exports)), imports=tuple(map(import_of, one.imports)))
        for key, one in accounts.items()
    ]
    for cycle in load_faults.cycles(model):
        if cycle.is_closed and not ours.isdisjoint(cycle.steps):
            steps = (f"{accounts[importer].name} imports {item.subject}" for importer, item in cycle.steps)
            problems.add(
                path,
                f"{listing(sorted(steps))}. The server takes that for a cycle, and would leave one out without a word. "
                "Narrow the import that is not ours, give the links consumer: durable, or rename a stream.",
            )
