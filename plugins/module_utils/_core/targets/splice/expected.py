"""Refuse a setting or a user that is declared for a hand-written config, and that the config does not have."""

from __future__ import annotations

from collections.abc import Mapping

from ...accounts.comparison import lacking_of_user, lacking_settings, limit_in
from ...base.errors import listing
from ...conf.aliases import GLOBAL_ACCOUNT, account_nodes, lowered
from ...conf.nodes import ConfigError, Document
from ...nats.schema import JSON

_EMPTY_LISTS = ' In a config, an empty list of subjects allows everything. To allow nothing, write deny: [">"].'


def refuse_lacking_settings(document: Document, expected: Mapping[str, JSON]) -> None:
    nodes = account_nodes(document)
    for name, declared in expected.items():
        node = nodes.get(name, document.root)
        present = _without_accounts(document) if name == GLOBAL_ACCOUNT else lowered(node.data, "account")
        if name not in (*nodes, GLOBAL_ACCOUNT):
            raise ConfigError(node.source.name, 0, f"there is no account {name}. A splice adds none.")
        lacking = [_with_values(key, declared, present) for key in lacking_settings(declared, present)]
        for user in declared.get("users", ()):
            if key := lacking_of_user(user, present):
                described = f"the user {user.get('user') or user['nkey']}"
                lacking.append(described if key in ("user", "nkey") else f"the {key} of {described}")
        if lacking:
            raise ConfigError(
                node.source.name,
                node.line,
                f"account {name} does not have {listing(lacking)} as declared, and a splice adds only the grants of "
                "links and applications. Make the same change here by hand, or take it out of the declaration."
                + (_EMPTY_LISTS if any("permissions" in text for text in lacking) else ""),
            )


def _with_values(key: str, declared: JSON, present: JSON) -> str:
    wanted = limit_in(declared, key)
    return f"{key} ({wanted}, where it has {limit_in(present, key)})" if wanted else key


def _without_accounts(document: Document) -> JSON:
    """The settings of the global account, which are at the config's top level."""
    server = lowered(document.data, "server")
    authorization = lowered(server.get("authorization"), "authorization")
    return {**authorization, "mappings": server.get("mappings", {}), "jetstream": bool(server.get("jetstream"))}
