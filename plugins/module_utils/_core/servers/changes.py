"""What it takes to bring a running server from one config to another."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from .. import versions
from ..conf.redact import redact_text
from ..shapes import JSON
from ..versions import Version

# Settings that a reload applies. Any other change is taken to need a restart, since a refused reload holds back all.
_RELOADABLE = re.compile(
    r"accounts|authorization|no_auth_user|mappings|tls|ocsp(_cache)?|client_advertise|server_(tags|metadata)"
    r"|debug|trace(_verbose|_headers)?|logtime(_utc)?|log_?file|(remote_)?syslog|max_traced_msg_len|prof_block_rate"
    r"|max_(conn(ections)?|control_line|payload)|ping_(interval|max)|write_deadline|no_fast_producer_stall"
    r"|pid_file|ports_file_dir|(re)?connect_error_reports|leafnodes\.(tls|compression)|websocket\.tls"
    r"|cluster\.(routes|authorization|tls|permissions|compression|(no_)?advertise|pool_size|accounts)"
)
_NESTED = ("cluster", "leafnodes", "jetstream", "feature_flags", "websocket")


def lowered(tree: Any) -> JSON:
    """One level of a config, with its keys as the server's option layer sees them."""
    if not isinstance(tree, Mapping):
        return {}
    return {{"leaf": "leafnodes"}.get(key.lower(), key.lower()): value for key, value in tree.items()}


def changed_settings(old: JSON, new: JSON) -> Iterator[str]:
    before, after = lowered(old), lowered(new)
    for key in sorted({*before, *after}):
        first, second = before.get(key), after.get(key)
        if first == second:
            continue
        if key in _NESTED and (key in ("leafnodes", "feature_flags") or (first and second)):
            first, second = lowered(first), lowered(second)
            yield from (f"{key}.{name}" for name in sorted({*first, *second}) if first.get(name) != second.get(name))
        else:
            yield key


def needing_restart(old: JSON, new: JSON, running: Version) -> list[str]:
    changed = [
        key for key in changed_settings(old, new) if key != "leafnodes.remotes" or running < versions.RELOADABLE_REMOTES
    ]
    # A reload swaps certificates, but turns TLS neither on nor off for connections that exist.
    switched = [key for key in changed if key.endswith("tls") and not (_at(old, key) and _at(new, key))]
    return [key for key in changed if not _RELOADABLE.fullmatch(key) or key in switched]


def stale_leaves(old: JSON, new: JSON) -> list[tuple[str, str]]:
    """(account, user) of each user that changed or went. A reload never applies that to a connected leaf."""
    after = dict(_users(new))
    return [key for key, user in _users(old) if after.get(key) != user and _may_be_leaf(user)]


def server_error(text: str, secrets: Iterable[str] = ()) -> str:
    """A server's error without secrets. After `old=` it prints whole option structs, passwords included."""
    return redact_text(re.sub(r": old=.*", "", text), secrets)


def accounts_of(tree: JSON) -> JSON:
    accounts = lowered(tree).get("accounts")
    return dict(accounts) if isinstance(accounts, Mapping) else {}


def _at(tree: JSON, path: str) -> Any:
    value: Any = tree
    for key in path.split("."):
        value = lowered(value).get(key)
    return value


def _users(tree: JSON) -> Iterator[tuple[tuple[str, str], Any]]:
    for account, block in accounts_of(tree).items():
        for user in map(lowered, lowered(block).get("users") or ()):
            name = user.get("user") or user.get("username") or user.get("nkey")
            yield (account, str(name)), _unordered(user)


def _may_be_leaf(user: JSON) -> bool:
    return any(
        str(kind).upper().startswith("LEAFNODE") for kind in user.get("allowed_connection_types") or ["LEAFNODE"]
    )


def _unordered(value: Any) -> Any:
    """Renaming a link reorders an allow list, which is no reason to drop a connection."""
    if isinstance(value, Mapping):
        return {key: _unordered(item) for key, item in value.items()}
    return sorted(map(str, value)) if isinstance(value, list) else value
