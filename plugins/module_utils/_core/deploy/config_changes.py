"""How two configs differ in accounts, users, grants and settings. A host works it out, and no secret leaves it."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

from ..accounts.model import Export, Import
from ..accounts.permissions import DIRECTIONS
from ..base import units
from ..conf.aliases import lowered
from ..conf.redact import REDACTED, REDACTED_NEW, redact, redact_text
from ..jwt import tokens
from ..nats.schema import JSON
from . import restart_rules
from .messages import ConfigDifference

_SIZES = re.compile(r"max_(payload|pending|control_line|mem|memory|file|store|disk)(_store)?$|_bytes$")


class _Entry(NamedTuple):
    """One thing in a config. `subject` is that of a grant which a link or an application can need."""

    kind: str
    account: str = ""
    name: str = ""
    subject: str = ""


def config_changes(old: JSON, new: JSON, secrets: Collection[str]) -> Iterator[ConfigDifference]:
    def shown(value: Any) -> Any:
        if isinstance(value, list):
            return [shown(item) for item in value]
        if value is None or isinstance(value, (int, float)):
            return value
        text = _text(value)
        if text and tokens.found_in(text) == text:
            return f"a JWT ending in {text[-6:]}"
        return redact_text(text, [secret for secret in secrets if secret in text])

    before, after = dict(_entries(old)), dict(_entries(new))
    safe_before, safe_after = dict(_entries(redact(old))), dict(_entries(redact(new)))
    for entry in sorted({*before, *after}):
        if before.get(entry) == after.get(entry):
            continue
        action = "create" if entry not in before else "delete" if entry not in after else "update"
        first, second, fields = before.get(entry, {}), after.get(entry, {}), {}
        for key in sorted({*first, *second}) if action != "delete" else ():
            if first.get(key) == second.get(key):
                continue
            # A value that goes is not shown: in a hand-written config, it may be a secret that nothing marks as one.
            was = shown(safe_before.get(entry, {}).get(key)) if key in second else "set"
            now = shown(safe_after.get(entry, {}).get(key))
            if key in DIRECTIONS and was == "anything" and not _has_grants(after, entry, key):
                now = "nothing"
            if _SIZES.search(key):
                was, now = (units.size_text(size) if type(size) is int else size for size in (was, now))
            fields[key] = (was, now) if was != now else (REDACTED, REDACTED_NEW)
        yield ConfigDifference(action, entry.kind, entry.account, shown(entry.name), entry.subject, fields)


def _has_grants(entries: Collection[_Entry], user: _Entry, direction: str) -> bool:
    beginning = f"{user.name} may {direction} "
    return any(entry.account == user.account and entry.name.startswith(beginning) for entry in entries)


def _entries(tree: JSON) -> Iterator[tuple[_Entry, JSON]]:
    if not tree:
        return
    settings = lowered(tree, "server")
    settings.pop("accounts", None)
    settings["authorization"] = _without(lowered(settings.get("authorization"), "authorization"), "users")
    yield _Entry("setting"), _flat(settings)
    for name, block in restart_rules.accounts_of(tree).items():
        account = lowered(block, "account")
        yield _Entry("account", name), _flat(_without(account, "users", "exports", "imports", "default_permissions"))
        for word, model in (("export", Export), ("import", Import)):
            for written in account.get(f"{word}s") or ():
                read = model.from_config(written) if isinstance(written, Mapping) else None
                yield _Entry("grant", name, f"{word} {_text(written)}", read.subject if read else ""), {}
    for (account_name, name), user in restart_rules.users_of(tree).items():
        yield from _user_entries(account_name, name, user)


def _user_entries(account: str, name: str, user: JSON) -> Iterator[tuple[_Entry, JSON]]:
    permissions = lowered(user.get("permissions"), "permissions")
    fields = {**_without(user, "user", "nkey", "permissions"), **_without(permissions, *DIRECTIONS)}
    # Only a leaf's permissions come from links. A client's are its own, even if a link needs the same subject.
    kinds = _subjects(user.get("allowed_connection_types")) or ["LEAFNODE"]
    may_be_leaf = any(kind.upper().startswith("LEAFNODE") for kind in kinds)
    for direction in DIRECTIONS:
        written = permissions.get(direction)
        lists = lowered(written) if isinstance(written, Mapping) else {"allow": written}
        allow, deny = _subjects(lists.get("allow")), _subjects(lists.get("deny"))
        # An empty allow list would allow everything, so a deny of all stands for it.
        allows_nothing = not allow and deny == [">"]
        fields[direction] = "as granted" if allow or allows_nothing else "anything"
        if deny and not allows_nothing:
            fields[f"{direction}.deny"] = deny
        for subject in allow:
            yield _Entry("grant", account, f"{name} may {direction} {subject}", subject if may_be_leaf else ""), {}
    yield _Entry("user", account, name), _flat(fields)


def _subjects(value: Any) -> list[str]:
    if not value:
        return []
    return [str(subject) for subject in value] if isinstance(value, list) else [str(value)]


def _without(options: JSON, *keys: str) -> JSON:
    return {key: value for key, value in options.items() if key not in keys}


def _flat(options: Mapping[str, Any], prefix: str = "") -> JSON:
    """Each value under its dotted name."""
    flat = {}
    for key, value in options.items():
        if isinstance(value, Mapping):
            flat.update(_flat(value, f"{prefix}{key}."))
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def _text(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key}: {_text(item)}" for key, item in value.items()) + "}"
    return "[" + ", ".join(map(_text, value)) + "]" if isinstance(value, list) else str(value)
