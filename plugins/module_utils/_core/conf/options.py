"""Look options up as the server does: in any letter case, and under any of their aliases."""

from __future__ import annotations

from typing import Any

from .nodes import Document, Entry, Node

# For each kind of block, its options that have more than one name. The first name is the one to ask for.
_ALIASES = {
    "server": (
        "leafnodes leaf",
        "system_account system",
        "mappings maps",
        "store_dir storedir",
        "http_port monitor_port",
        "host net",
        "operator operators root roots root_operator root_operators",
    ),
    "jetstream": (
        "store_dir store storedir",
        "max_memory_store max_mem_store max_mem",
        "max_file_store max_file",
        "enabled enable",
    ),
    "account": ("mappings maps", "msg_trace trace_dest"),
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
    "leafnodes": ("authorization authentication",),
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
        first_name = _FIRST_NAME.get(kind, {})
        self.spellings: dict[str, list[Entry]] = {}
        for key, entry in (node.members() if node else {}).items():
            self.spellings.setdefault(first_name.get(key.lower(), key.lower()), []).append(entry)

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
