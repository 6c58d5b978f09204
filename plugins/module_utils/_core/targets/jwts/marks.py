"""How the collection knows its own entries in a JWT: by what nsc keeps of them. This is a stored format."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ...accounts.claims import AccountClaims
from ...nats.schema import JSON

# The roles of our signing keys that are no login.
ACTIVATIONS, RECORD = "(activations)", "(record)"
# The mark of the login that a config preloads. It names no topology, so that a new name neither changes the config nor
# closes the connection that pushes.
_PRELOADED = "leafwright:(preloaded)"


def preloaded_scope(role: str, key: str, template: JSON) -> JSON:
    return {"kind": "user_scope", "key": key, "role": f"{_PRELOADED} {role}", "template": template}


class Marks:
    """Those of one topology, under its present name and its former ones."""

    def __init__(self, owner: str, former_names: Iterable[str] = ()) -> None:
        self.name = f"leafwright:{owner}"
        self._ours = {_PRELOADED, *(f"leafwright:{name}" for name in (owner, *former_names))}

    def is_ours(self, entry: JSON) -> bool:
        """For an export or an import."""
        return entry.get("name") in self._ours

    def role_of(self, signing_key: Any) -> str:
        """The role of a key of ours, without its mark. It is empty for any other key."""
        mark, _space, role = str(signing_key.get("role") if isinstance(signing_key, dict) else "").partition(" ")
        return role if mark in self._ours else ""

    def scope(self, role: str, key: str, template: JSON, description: str = "") -> JSON:
        described = {"description": description} if description else {}
        return {"kind": "user_scope", "key": key, "role": f"{self.name} {role}", "template": template, **described}

    def record_in(self, account: AccountClaims) -> list[str]:
        records = (scope.get("description", "") for scope in account.scopes if self.role_of(scope) == RECORD)
        return [line for text in records for line in text.splitlines()]
