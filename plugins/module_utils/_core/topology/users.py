"""An application's user, as `nats_credentials.users` declares it."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, fields

from ..nats.schema import JSON


def is_password_hash(password: str) -> bool:
    """Whether the server takes this for a bcrypt hash, with which no client can log in."""
    return bool(re.match(r"\$2[abxy]\$[0-9]{2}\$", password))


@dataclass(frozen=True)
class User:
    """One user of an account. Each setting has the name that it has in a config, and is None if it is not declared.

    A user has either a `user` or an `nkey`. `declared_order` names the settings in the order in which they were
    written, which a rendered config keeps.
    """

    user: str | None = None
    password: str | None = field(default=None, repr=False)
    # This should be a public key, but nothing checks that it is not a seed.
    nkey: str | None = field(default=None, repr=False)
    permissions: JSON | None = None
    allowed_connection_types: str | list[str] | None = None
    proxy_required: bool | None = None
    declared_order: tuple[str, ...] = field(default=(), repr=False, compare=False)

    @classmethod
    def from_declared(cls, declared: JSON) -> User:
        """Make a user from a map that `accounts.permissions.USER` has read."""
        return cls(**declared, declared_order=tuple(declared))

    @property
    def name(self) -> str:
        """The name by which the server knows this user: its `user`, or else its public nkey."""
        return self.user or self.nkey or ""

    def as_config(self, without: tuple[str, ...] = ()) -> JSON:
        """Return the declared settings as a config takes them, except for the settings named in `without`."""
        settings = [entry.name for entry in fields(self) if entry.name != "declared_order"]
        values = {name: getattr(self, name) for name in (*self.declared_order, *settings)}
        return {name: value for name, value in values.items() if value is not None and name not in without}
