"""What it takes to bring a running server from one config to another."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ..conf.aliases import GLOBAL_ACCOUNT, lowered
from ..conf.redact import redact_text
from ..nats import versions
from ..nats.schema import JSON
from ..nats.versions import Version

# The options of a tls block that a reload applies on every kind of listener.
_TLS = r"(cert_file|key_file|ca_file|certs|verify|insecure|cipher_suites|curve_preferences|min_version|ocsp_peer)"
# Settings that a reload applies. Any other change is taken to need a restart, since a refused reload holds back all.
_RELOADABLE = re.compile(
    r"accounts|mappings|ocsp(_cache)?|client_advertise|server_(tags|metadata)"
    r"|authorization\.(user|password|token|users|default_permissions|timeout)"
    r"|debug|trace(_verbose|_headers)?|logtime(_utc)?|log_file|(remote_)?syslog|max_traced_msg_len|prof_block_rate"
    r"|max_(connections|control_line|payload)|ping_(interval|max)|write_deadline|no_fast_producer_stall"
    r"|pid_file|ports_file_dir|(re)?connect_error_reports|leafnodes\.(compression|tls\.handshake_first)"
    rf"|(leafnodes\.|websocket\.)?tls\.{_TLS}|tls\.(timeout|pinned_certs|handshake_first)"
    # These listeners take such options, and have no use for them.
    r"|(leafnodes|websocket)\.tls\.connection_rate_limit|websocket\.tls\.(timeout|handshake_first)"
    r"|cluster\.(routes|authorization\..*|tls\..*|permissions|compression|(no_)?advertise|pool_size|accounts)"
)
_RELOADABLE_IN_A_REMOTE = re.compile(rf"compression|disabled|tls\.({_TLS}|handshake_first)")
# Blocks that are compared option by option. One that is on by being there counts as a whole when it comes or goes:
# a reload swaps certificates, but turns TLS neither on nor off for connections that exist.
_SWITCHES = ("cluster", "jetstream", "websocket", "tls")
_GROUPS = ("leafnodes", "feature_flags", "authorization")


def changed_settings(old: JSON, new: JSON, kind: str = "server") -> Iterator[str]:
    """The dotted name of each option that differs, whichever way the two configs spell it."""
    before, after = lowered(old, kind), lowered(new, kind)
    for key in sorted({*before, *after}):
        first, second = before.get(key), after.get(key)
        if first == second:
            continue
        if key in _GROUPS or (key in _SWITCHES and lowered(first) and lowered(second)):
            yield from (f"{key}.{name}" for name in changed_settings(first or {}, second or {}, key))
        else:
            yield key


def needing_restart(old: JSON, new: JSON, running: Version) -> list[str]:
    """The changed settings that a reload would refuse, or would pass over."""
    keys = []
    for key in changed_settings(old, new):
        if key == "leafnodes.remotes" and running >= versions.RELOADABLE_REMOTES:
            keys += _fixed_in_remotes(old, new)
        elif not (_RELOADABLE.fullmatch(key) or (key == "no_auth_user" and _goes_with_its_user(old, new))):
            keys.append(key)
    return keys


def stale_leaves(old: JSON, new: JSON) -> list[tuple[str, str]]:
    """(account, user) of each user that changed or went. A reload never applies that to a connected leaf."""
    after = users_of(new)
    return [key for key, user in users_of(old).items() if after.get(key) != user and _may_be_leaf(user)]


def server_error(text: str, secrets: Iterable[str] = ()) -> str:
    """A server's error without secrets. After `old=` it prints whole option structs, passwords included."""
    return redact_text(re.sub(r": old=.*", "", text), secrets)


def accounts_of(tree: JSON) -> JSON:
    accounts = lowered(tree, "server").get("accounts")
    return dict(accounts) if isinstance(accounts, Mapping) else {}


def users_of(tree: JSON) -> dict[tuple[str, str], JSON]:
    """Each user's options by account and name, with the permissions that it gets by default."""
    owners = {name: lowered(block, "account") for name, block in accounts_of(tree).items()}
    owners[GLOBAL_ACCOUNT] = lowered(lowered(tree, "server").get("authorization"), "authorization")
    users = {}
    for account, owner in owners.items():
        for written in owner.get("users") or ():
            user = {"permissions": owner.get("default_permissions"), **lowered(written, "user")}
            users[account, str(user.get("user") or user.get("nkey"))] = _unordered(user)
    return users


def _goes_with_its_user(old: JSON, new: JSON) -> bool:
    """The one change of no_auth_user that a reload takes."""
    before, after = (lowered(tree, "server").get("no_auth_user") for tree in (old, new))
    return not after and all(name != before for _account, name in users_of(new))


def _fixed_in_remotes(old: JSON, new: JSON) -> list[str]:
    """Remotes may come and go, but one that stays keeps most of its options."""
    before, after = _remotes(old), _remotes(new)
    keys = {key for same in before.keys() & after.keys() for key in changed_settings(before[same], after[same], "")}
    return [f"leafnodes.remotes.{key}" for key in sorted(keys) if not _RELOADABLE_IN_A_REMOTE.fullmatch(key)]


def _remotes(tree: JSON) -> dict[str, JSON]:
    """The other options of each remote, by those that tell the server which remote it is."""
    remotes = {}
    for written in lowered(lowered(tree, "server").get("leafnodes")).get("remotes") or ():
        remote = lowered(written, "remote")
        urls, login = remote.pop("url", []), [remote.pop(key, "") for key in ("credentials", "nkey")]
        identity = (urls if isinstance(urls, list) else [urls], remote.pop("account", GLOBAL_ACCOUNT), login)
        remotes[repr(identity)] = remote
    return remotes


def _may_be_leaf(user: JSON) -> bool:
    kinds = user.get("allowed_connection_types") or ["LEAFNODE"]
    return any(str(kind).upper().startswith("LEAFNODE") for kind in (kinds if isinstance(kinds, list) else [kinds]))


def _unordered(value: Any) -> Any:
    """Renaming a link reorders an allow list, which is no reason to drop a connection."""
    if isinstance(value, Mapping):
        return {key: _unordered(item) for key, item in value.items()}
    return sorted(map(str, value)) if isinstance(value, list) else value
