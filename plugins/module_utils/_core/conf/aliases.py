"""Look options up as the server does: in any letter case, and under any of their aliases."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from ..nats import quotas
from .nodes import Document, Entry, Node

GLOBAL_ACCOUNT, DEFAULT_SYSTEM_ACCOUNT = "$G", "$SYS"

# For each kind of block, its options that have more than one name. The first name is the one to ask for.
_ALIASES = {
    "server": (
        "leafnodes leaf",
        "system_account system",
        "mappings maps",
        "store_dir storedir",
        "http_port monitor_port",
        "host net",
        "resolver account_resolver accounts_resolver",
        "websocket ws",
        "log_file logfile",
        "pid_file pidfile",
        "max_connections max_conn",
        "operator operators root roots root_operator root_operators",
    ),
    "jetstream": (
        "store_dir store storedir",
        "max_memory_store max_mem_store max_mem",
        "max_file_store max_file",
        "enabled enable",
        "sync_interval sync",
        "encryption_key key ek",
        "prev_encryption_key prev_key prev_ek",
    ),
    "account": ("mappings maps", "msg_trace trace_dest"),
    "account_jetstream": (
        *map(" ".join, quotas.SPELLINGS.values()),
        "max_consumers consumers",
        "max_bytes_required max_stream_bytes max_bytes",
    ),
    "account_limits": (
        "max_connections max_conn",
        "max_subscriptions max_subs",
        "max_payload max_pay",
        "max_leafnodes max_leafs",
    ),
    "destination": ("destination dest",),
    "responses": ("max max_msgs max_messages max_responses", "expires expiration ttl"),
    "export": ("response response_type", "response_threshold threshold response_max_time response_time"),
    "user": (
        "user username",
        "password pass",
        "permissions permission authorization",
        "allowed_connection_types connection_types clients",
    ),
    "permissions": ("publish pub import", "subscribe sub export", "allow_responses publish_allow_responses"),
    "authorization": (
        "user username",
        "password pass",
        "default_permissions default_permission permissions",
        "auth_callout auth_hook",
    ),
    "leafnodes": ("authorization authentication", "host net", "advertise leafnode_advertise"),
    "cluster": ("host net", "advertise cluster_advertise"),
    "gateway": ("host net",),
    "websocket": ("authorization authentication", "host net"),
    "mqtt": ("authorization authentication", "host net"),
    "tls": ("handshake_first first immediate", "certs certificates"),
    "remote": (
        "url urls",
        "account local",
        "credentials creds",
        "nkey seed",
        "deny_imports deny_import",
        "deny_exports deny_export",
    ),
}
_FIRST_NAME = {
    kind: {name: names.split()[0] for names in options for name in names.split()} for kind, options in _ALIASES.items()
}


class Block:
    """The options of one map. Anything that is no map has none. `spellings` has each key that sets an option."""

    def __init__(self, node: Node | None, kind: str = "") -> None:
        self.spellings: dict[str, list[Entry]] = {}
        for key, entry in (node.members() if node else {}).items():
            self.spellings.setdefault(first_name(key, kind), []).append(entry)

    def node(self, option: str) -> Node | None:
        entries = self.spellings.get(option)
        return entries[-1].node if entries else None

    def value(self, option: str) -> Any:
        node = self.node(option)
        return node.data if node else None

    def text(self, option: str) -> str:
        value = self.value(option)
        return value if isinstance(value, str) else ""

    def items(self, option: str) -> list[Node]:
        """The items under every spelling, since `exports` and `Exports` add up."""
        return [item for entry in self.spellings.get(option, ()) for item in listed(entry.node)]

    @property
    def port(self) -> int:
        """The port of a block that listens, or 0 if it names none."""
        port = str(self.value("port") or self.value("listen") or "").rpartition(":")[2]
        return int(port) if re.fullmatch(r"-?[0-9]{1,5}", port) else 0

    @property
    def host(self) -> str:
        """The address that a block listens on, if it names one."""
        return (self.text("host") or self.text("listen").rpartition(":")[0]).strip("[]")


def lowered(tree: Any, kind: str = "") -> dict[str, Any]:
    """One level of a plain tree, with each option under its first name. Anything that is no map has none."""
    return {first_name(str(key), kind): value for key, value in tree.items()} if isinstance(tree, Mapping) else {}


def first_name(key: str, kind: str) -> str:
    return _FIRST_NAME.get(kind, {}).get(key.lower(), key.lower())


def spellings(option: str, kind: str) -> list[str]:
    """All names of the option that has this first name."""
    return [name for name, first in _FIRST_NAME.get(kind, {}).items() if first == option] or [option]


def is_enabled(jetstream: Any) -> bool:
    """Whether this value of a `jetstream` option turns it on."""
    if isinstance(jetstream, dict):
        return bool(lowered(jetstream, "jetstream").get("enabled", True))
    return str(jetstream).lower() in ("true", "enabled", "enable")


def listed(node: Node | None) -> list[Node]:
    """The items of a list. A lone value stands for a list of one."""
    if node is None:
        return []
    return list(node.resolved.items) if isinstance(node.data, list) else [node]


def account_nodes(document: Document) -> dict[str, Node]:
    """The accounts by name. A key inside `accounts` that serves as a variable is no account."""
    accounts = Block(document.root, "server").node("accounts")
    if accounts is None or not isinstance(accounts.data, dict):
        return {item.data: item for item in listed(accounts) if isinstance(item.data, str)}
    return {name: entry.node for name, entry in accounts.members().items() if entry.node not in document.references}
