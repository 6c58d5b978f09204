"""Which declared settings an account lacks, where someone else writes that account.

A splice and an existing operator get only the grants of links. Any other setting that is declared for their accounts
describes what is there, so one that is not there is refused.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ..base import units
from ..nats import subjects
from ..nats.schema import JSON
from .declared import KINDS, account_meaning
from .model import Export, Import
from .permissions import PERMISSIONS, USER
from .setting_shapes import as_list

# What the server assumes for a key that an account leaves out.
_UNSET = {
    "max_bytes_required": False,
    "cluster_traffic": "system",
    "response": "single",
    "allow_trace": False,
    "share": False,
    "proxy_required": False,
    "account_token_position": 0,
    "sampling": 100,
}
_NO_LIMIT = -1


def limit_in(account: JSON, key_path: str) -> str:
    """An account's value for a limit such as `jetstream.max_store`, as text. It is empty for any other setting."""
    section, _dot, key = key_path.partition(".")
    if section not in ("jetstream", "limits") or not key:
        return ""
    value = (account_meaning(account).get(section) or {}).get(key, _UNSET.get(key, _NO_LIMIT))
    return units.size_text(value) if type(value) is int else str(value).lower()


def lacking_settings(declared: JSON, present: JSON) -> Iterator[str]:
    """The key path of each declared setting that the present account does not have. Both are in a config's form."""
    wanted, found = account_meaning(declared), account_meaning(present)
    if "jetstream" in wanted and (wanted["jetstream"] is False) != (found.get("jetstream", False) is False):
        yield "jetstream"
    for section in ("jetstream", "limits"):
        for key, limit in (wanted.get(section) or {}).items():
            if (found.get(section) or {}).get(key, _UNSET.get(key, _NO_LIMIT)) != limit:
                yield f"{section}.{key}"
    for source, destinations in wanted.get("mappings", {}).items():
        if _unordered(_in_use(found.get("mappings", {}).get(source, []))) != _unordered(_in_use(destinations)):
            yield f"mappings.{source}"
    for section, covers in (("exports", _covers_export), ("imports", _covers_import)):
        for index, entry in enumerate(wanted.get(section, ())):
            lacks = [_lacking_options(other, entry) for other in found.get(section, ()) if covers(other, entry)]
            if not lacks:
                yield f"{section}[{index}]"
            elif all(lacks):
                yield f"{section}[{index}].{lacks[0][0]}"
    defaults = found.get("default_permissions", {})
    if _unordered(wanted.get("default_permissions", defaults)) != _unordered(defaults):
        yield "default_permissions"


def lacking_of_user(declared: JSON, account: JSON) -> str:
    """What the account lacks of a declared user: `user`, one of its keys, or nothing. Passwords are not compared."""
    wanted = USER.meaning(declared)
    identity = "nkey" if "nkey" in wanted else "user"
    users = (USER.meaning(user) for user in as_list(account.get("users", [])))
    found = next((user for user in users if user.get(identity) == wanted[identity]), None)
    if found is None:
        return identity
    found.setdefault("permissions", PERMISSIONS.meaning(account.get("default_permissions")))
    for key in ("permissions", "allowed_connection_types", "proxy_required"):
        if key in wanted and _unordered(found.get(key, _UNSET.get(key))) != _unordered(wanted[key]):
            return key
    return ""


def _covers_export(present: JSON, declared: JSON) -> bool:
    found, wanted = Export.from_config(present), Export.from_config(declared)
    if not found or not wanted or found.kind != wanted.kind:
        return False
    return subjects.covers(found.subject, wanted.subject)


def _covers_import(present: JSON, declared: JSON) -> bool:
    found, wanted = Import.from_config(present), Import.from_config(declared)
    if not found or not wanted:
        return False
    # A local subject may spell a wildcard's value as `$1` or as `*`.
    local = subjects.translate(wanted.subject, wanted.subject, wanted.local)
    return found == wanted or found.carries(wanted._replace(local=local))


def _lacking_options(present: JSON, declared: JSON) -> list[str]:
    """The keys of a declared export or import that have another value in the present one."""
    lacking = []
    if not _admits_alike(present.get("accounts", []), declared.get("accounts", [])):
        lacking.append("accounts")
    for key, value in declared.items():
        found = present.get(key, _UNSET.get(key))
        if key == "latency":
            lacking += [f"latency.{option}" for option in _lacking_options(found or {}, value)]
        elif key not in (*KINDS, "accounts", "to", "prefix") and found != value:
            lacking.append(key)
    return lacking


def _admits_alike(present: list[str], declared: list[str]) -> bool:
    """Whether both exports are public, or both are private and the present one admits all declared accounts."""
    return bool(present) == bool(declared) and set(declared) <= set(present)


def _in_use(destinations: list[JSON]) -> list[JSON]:
    return [destination for destination in destinations if destination.get("weight")]


def _unordered(value: Any) -> Any:
    if isinstance(value, dict):
        return sorted((key, _unordered(item)) for key, item in value.items())
    return sorted(repr(_unordered(item)) for item in value) if isinstance(value, list) else value
