"""A plan as one line for each change. Hosts and fleet members with the same change share a line."""

from __future__ import annotations

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..base.errors import listing
from ..conf.redact import REDACTED_NEW
from ..deploy.plan import DeployPlan, PlanEntry
from ..jetstream.losses import Loss

# Each action's sign, and its words in the closing count of a plan and of a deploy.
_ACTIONS = {
    "create": ("+", "to create", "created"),
    "update": ("~", "to update", "updated"),
    "mark": ("~", "to update", "updated"),
    "repair": ("~", "to repair", "repaired"),
    "recreate": ("!", "to recreate", "recreated"),
    "restore": ("!", "to restore", "restored"),
    "promote": ("!", "to promote", "promoted"),
    "fence": ("!", "to fence", "fenced"),
    "suspend": ("!", "to suspend", "suspended"),
    "delete": ("-", "to delete", "deleted"),
    "write": ("~", "to write", "written"),
    "reload": ("~", "to reload", "reloaded"),
    "reconnect": ("~", "to reconnect", "reconnected"),
    "disconnect": ("-", "to disconnect", "disconnected"),
    "start": ("+", "to start", "started"),
    "restart": ("!", "to restart", "restarted"),
    "join": ("+", "to join", "joined"),
    "leave": ("-", "to leave", "left"),
    "disable": ("-", "to disable", "disabled"),
    "unknown": ("?", "unknown", "unknown"),
}
_REMARKS = {
    "mark": "only the collection's marks",
    "repair": "repair",
    "recreate": "recreate",
    "restore": "restore",
    "promote": "promote",
    "fence": "fence",
    "reconnect": "reconnect",
    "disconnect": "disconnect",
    "join": "joins",
    "leave": "leaves",
    "unknown": "its streams cannot be read until its server runs the new config",
}
_BY_HOST = ("server", "setting")
# A link's line leaves out what follows from its kind of consumer, and a new link's what follows from its ends.
_OF_THE_CONSUMER = ("deliver_prefix", "durable.name", "durable.deliver_subject")
_DERIVED = ("name", "api_prefix", *_OF_THE_CONSUMER)
# These follow from the nodes that join and leave, which have lines of their own.
_LISTS_OF_NODES = ("cluster.routes", "gateway.gateways")
_URLS = re.compile(r"(?:[\w-]+://[^\s,]+,? ?)+")
_ADDRESS = re.compile(r"://(?:[^@\s]*@)?([^\s/,]+:\d+)")
_WIDEST_COLUMN = 40
_MEMBER = "{site}"


@dataclass(frozen=True)
class _Row:
    """What a line says, apart from the messages that it destroys. `ends` are a link's."""

    action: str
    kind: str
    subject: str
    details: tuple[str, ...]
    ends: tuple[str, ...] = ()
    grants: int = 0


def change_lines(changes: Sequence[PlanEntry], fleets: Mapping[str, Sequence[str]]) -> list[str]:
    fleet_of = {member: fleet for fleet, members in fleets.items() for member in members}
    groups: dict[tuple[_Row, str], list[tuple[_Row, str, PlanEntry]]] = defaultdict(list)
    for change, row in _rows(changes):
        if change.kind in _BY_HOST:
            groups[replace(row, subject=""), ""].append((row, change.address, change))
        else:
            member = _member_in(row, fleet_of)
            groups[_for_any_member(row, member), fleet_of.get(member, "")].append((row, member, change))
    lines = []
    for (shared, fleet), group in groups.items():
        rows, names, same = zip(*group)
        row = rows[0] if len(group) == 1 else _for_all(shared, fleet, names, fleets)
        lines.append((f"{_ACTIONS[row.action][0]} {row.action if row.kind == 'server' else row.kind}", row, same))
    head = max((len(start) for start, _row, _same in lines), default=0)
    width = max((len(row.subject) for _start, row, _same in lines if len(row.subject) <= _WIDEST_COLUMN), default=0)
    return [
        f"{start:{max(head, 9)}} {row.subject:{width}}  {_detail(row, same)}".rstrip() for start, row, same in lines
    ]


def closing_lines(changes: Sequence[PlanEntry], is_done: bool) -> list[str]:
    """The count of changes, after a warning of those that destroy messages."""
    actions = Counter(change.action for change, _row in _rows(changes))
    counts: Counter[str] = Counter()
    for action, (_sign, planned, done) in _ACTIONS.items():
        counts[done if is_done else planned] += actions[action]
    summary = ", ".join(f"{count} {words}" for words, count in counts.items() if count)
    closing = f"{'Done' if is_done else 'Plan'}: {summary or 'no changes'}."
    if destroying := [change for change in changes if change.destroys]:
        places = listing(dict.fromkeys(change.address for change in destroying))
        return [f"{'DESTROYED' if is_done else 'DESTROYS'} {total_loss(destroying)} in {places}.", closing]
    return [closing]


def plan_lines(plan: DeployPlan, fleets: Mapping[str, Sequence[str]], is_done: bool = False) -> list[str]:
    lines = [*change_lines(plan.changes, fleets), *(f"REFUSED: {refusal}" for refusal in plan.refusals)]
    if not plan.is_complete:
        return [*lines, "The plan stops at these refusals, so there may be more changes."]
    return lines + closing_lines(plan.changes, is_done)


def total_loss(changes: Iterable[PlanEntry]) -> Loss:
    destroying = [change for change in changes if change.destroys]
    bound = max((change.destroys_bound for change in destroying), default="")
    return Loss(sum(change.destroys for change in destroying), bound)


def _rows(changes: Sequence[PlanEntry]) -> Iterator[tuple[PlanEntry, _Row]]:
    """A row for each change that another row does not stand for."""
    changes = list(_without_users_of_changed_apps(changes))
    links = {
        _by_bucket_names(f"link {change.address} ({change.origin} -> {change.copy})")
        for change in changes
        if change.kind == "link"
    }
    new_or_gone = {
        (change.address, change.name)
        for change in changes
        if change.action in ("create", "delete") and change.kind != "grant"
    }
    grants: dict[tuple[str, str, str], list[PlanEntry]] = defaultdict(list)
    details = {}
    for change in changes:
        if not change.needed_by or not links.isdisjoint(map(_by_bucket_names, change.needed_by)):
            continue
        owner = change.needed_by[0].rpartition(" (")[0]
        if _is_permission_of_a_staying_user(change, new_or_gone):
            details[change.identity] = f"{_plain(change.name)}, for {owner}"
        else:
            grants[change.action, change.address, owner].append(change)
    for (_action, _address, owner), same in grants.items():
        details[same[0].identity] = f"{len(same)} for {owner}"
    for change in changes:
        if change.needed_by:
            if details and change.identity in details:
                yield change, _Row(change.action, "grant", change.address, (details[change.identity],))
        elif not _goes_without_saying(change, new_or_gone):
            yield change, _row(change)


def _without_users_of_changed_apps(changes: Sequence[PlanEntry]) -> Iterator[PlanEntry]:
    """An app's lines stand for its users and their permissions. Those get lines only if the app has none."""
    apps = {(change.address, f"app {change.name.partition(' ')[0]}") for change in changes if change.kind == "app"}
    for change in changes:
        if not (change.needed_by and change.needed_by[0].startswith("app ")):
            yield change
        elif (change.address, change.needed_by[0]) not in apps:
            yield replace(change, needed_by=())


def _by_bucket_names(text: str) -> str:
    """A grant names a bucket by its stream, and a link's change names it as it is declared."""
    return text.replace("/KV_", "/").replace("/OBJ_", "/")


def _is_permission_of_a_staying_user(change: PlanEntry, new_or_gone: set[tuple[str, str]]) -> bool:
    """A user that comes or goes has a line of its own, so its grants are only counted."""
    user, may, _permission = change.name.partition(" may ")
    return bool(may) and new_or_gone.isdisjoint(((change.address, user), (change.address, "")))


def _goes_without_saying(change: PlanEntry, new_or_gone: set[tuple[str, str]]) -> bool:
    """A new server's settings, the collection's own login in a new account, and what goes with its user or account."""
    account, user = (change.address, ""), (change.address, change.name.partition(" may ")[0])
    if change.kind == "setting":
        return change.action == "create"
    if change.kind == "user":
        return account in new_or_gone and (change.action == "delete" or change.name.startswith("leafwright-"))
    return change.kind == "grant" and change.action == "delete" and not new_or_gone.isdisjoint((account, user))


def _row(change: PlanEntry) -> _Row:
    fields = dict(change.fields)
    if change.action == "create" and change.kind in ("account", "user"):
        fields = {}
    elif change.action == "create" and change.kind == "link":
        fields = {key: values for key, values in fields.items() if key not in _DERIVED and values[1] != "source"}
    elif "consumer" in fields:
        fields = {key: values for key, values in fields.items() if key not in _OF_THE_CONSUMER}
    values = ", ".join(_field(key, values, is_new=change.action == "create") for key, values in fields.items())
    details = (_REMARKS.get(change.action, ""), values, *change.reasons, change.note)
    if change.kind == "grant":
        return _Row(change.action, change.kind, change.address, (_plain(change.name),))
    if change.kind == "app":
        return _Row(change.action, change.kind, _plain(change.name), (f"in {change.address}", *filter(None, details)))
    subject = f"{change.address} {_plain(change.name)}".strip()
    ends = (change.origin, change.copy) if change.kind == "link" else ()
    grants = change.grants if change.action == "create" else 0
    return _Row(change.action, change.kind, subject, tuple(filter(None, details)), ends, grants)


def _field(key: str, values: Sequence[Any], is_new: bool) -> str:
    before, after = values
    if after == REDACTED_NEW or key in _LISTS_OF_NODES:
        return f"{_plain(key)} changed"
    if key == "leafnodes.remotes" and (addresses := _changed_addresses(str(before), str(after))):
        return f"the hub's addresses: {addresses}"
    return f"{_plain(key)} {_value(after)}" if is_new else f"{_plain(key)} {_value(before)} -> {_value(after)}"


def _changed_addresses(before: str, after: str) -> str:
    """Say which addresses a leaf's remotes gain and lose, if nothing else differs. Its login is left out.

    So all members of a fleet have the same words, and share a line.
    """
    if _URLS.sub("", before) != _URLS.sub("", after):
        return ""
    old = set(_ADDRESS.findall(before))
    new = set(_ADDRESS.findall(after))
    return _plain(", ".join([*(f"+ {one}" for one in sorted(new - old)), *(f"- {one}" for one in sorted(old - new))]))


def _value(value: Any) -> str:
    if value is None:
        return "unset"
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_plain(key)}: {_value(item)}" for key, item in value.items()) + "}"
    if isinstance(value, (list, tuple)):
        return "[" + ", ".join(map(_value, value)) + "]"
    return _plain(value) if isinstance(value, str) else json.dumps(value)


def _plain(text: str) -> str:
    """A line break or a terminal's escape in a user's text must not forge a line."""
    return text if text.isprintable() else json.dumps(text)


def _detail(row: _Row, same: Sequence[PlanEntry]) -> str:
    parts = list(row.details)
    if row.ends:
        grants = f", {row.grants} grants{' each' if len(same) > 1 else ''}" if row.grants else ""
        parts.insert(0, " -> ".join(row.ends) + grants)
    if (loss := total_loss(same)).messages:
        parts.append(f"destroys {loss}")
    return "; ".join(parts)


def _member_in(row: _Row, fleet_of: Mapping[str, str]) -> str:
    texts = row.ends or (row.subject, *row.details)
    words = (
        word for text in texts for found in re.findall(r"[\w-]+", text) for word in (found, found.removeprefix("leaf-"))
    )
    return next((word for word in words if word in fleet_of), "")


def _for_any_member(row: _Row, member: str) -> _Row:
    def general(text: str) -> str:
        return re.sub(
            r"(leaf-)?([\w-]+)", lambda found: (found[1] or "") + _MEMBER if found[2] == member else found[0], text
        )

    if not member:
        return row
    details, ends = tuple(map(general, row.details)), tuple(map(general, row.ends))
    return replace(row, subject=general(row.subject), details=details, ends=ends)


def _for_all(shared: _Row, fleet: str, names: Sequence[str], fleets: Mapping[str, Sequence[str]]) -> _Row:
    if shared.kind in _BY_HOST:
        return replace(shared, subject=listing(names, 8))
    if not fleet:
        return shared
    count = f"{len(names)} members" if len(names) == len(fleets[fleet]) else f"{len(names)} members: {listing(names)}"
    if shared.ends:
        ends = tuple(f"{fleet} ({count})" if end.startswith(_MEMBER) else end for end in shared.ends)
        return replace(shared, ends=ends)
    subject = fleet + shared.subject.removeprefix(_MEMBER) if shared.subject.startswith(_MEMBER) else shared.subject
    return replace(shared, subject=f"{subject} ({count})")
