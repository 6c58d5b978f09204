"""Accounts with their exports, imports and users, whether the compiler made them or a config was read."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..conf.aliases import lowered
from ..nats import subjects
from ..nats.schema import JSON

# The values of an export's `response` that let more than one reply through.
MANY_REPLIES = ("stream", "chunked", "chunk")


@dataclass(frozen=True)
class Location:
    """A line of a config. `config` is that config's name, which the audit's role takes from the host."""

    config: str
    file: str
    line: int


# The location of an entry that is in no file yet.
NOWHERE = Location("", "", 0)


@dataclass(frozen=True)
class Rule:
    """One subject of an allow or deny list."""

    subject: str
    location: Location


@dataclass(frozen=True)
class Direction:
    """What a user may publish, or subscribe to. Without an `allow` entry, that is everything which is not denied."""

    allow: tuple[Rule, ...] = ()
    deny: tuple[Rule, ...] = ()

    @property
    def is_open(self) -> bool:
        return not (self.allow or self.deny)


@dataclass(frozen=True, eq=False)
class User:
    name: str
    location: Location
    publish: Direction
    subscribe: Direction
    connection_types: tuple[str, ...]
    # In a JWT, the scoped signing key whose users have these permissions.
    signing_key: str = ""
    # Whether a config gives it allow_responses.
    may_respond: bool = False


class Export(NamedTuple):
    """A subject that an account offers to others, as a `service` or a `stream`."""

    kind: str
    subject: str
    accounts: tuple[str, ...] = ()
    # Which token has to be the importer's name, counted from 1. It is 0 if none has.
    account_position: int = 0
    many_replies: bool = False
    location: Location = NOWHERE
    # In a JWT, a private export admits only who holds an activation, even if that is nobody.
    needs_token: bool = False

    @classmethod
    def from_config(cls, entry: Mapping[str, Any]) -> Export | None:
        """None if the entry names no subject."""
        options = lowered(entry, "export")
        kind = "service" if "service" in options else "stream"
        if not isinstance(options.get(kind), str):
            return None
        accounts, position = options.get("accounts"), options.get("account_token_position")
        return cls(
            kind,
            options[kind],
            tuple(map(str, accounts)) if isinstance(accounts, (list, tuple)) else (),
            position if isinstance(position, int) else 0,
            str(options.get("response")).lower() in MANY_REPLIES,
        )

    def as_config(self) -> JSON:
        entry: JSON = {self.kind: self.subject, "accounts": list(self.accounts)}
        if self.many_replies:
            entry["response"] = "stream"
        return entry


class Import(NamedTuple):
    """A subject that an account takes from another. That `account` calls it `subject`, and the importer `local`."""

    kind: str
    account: str
    subject: str
    local: str
    location: Location = NOWHERE

    @classmethod
    def from_config(cls, entry: Mapping[str, Any]) -> Import | None:
        """None if the entry lacks its account or its subject."""
        options = lowered(entry)
        kind = "service" if "service" in options else "stream"
        source = lowered(options.get(kind))
        if not all(isinstance(source.get(key), str) for key in ("account", "subject")):
            return None
        prefix = f"{options['prefix']}." if kind == "stream" and options.get("prefix") else ""
        return cls(kind, source["account"], source["subject"], str(options.get("to") or prefix + source["subject"]))

    def as_config(self) -> JSON:
        entry: JSON = {self.kind: {"account": self.account, "subject": self.subject}}
        if self.local != self.subject:
            entry["to"] = self.local
        return entry

    def carries(self, other: Import) -> bool:
        """Whether this import already does all that the other would."""
        return (
            (self.kind, self.account) == (other.kind, other.account)
            and subjects.covers(self.subject, other.subject)
            and subjects.translate(other.subject, self.subject, self.local) == other.local
        )


@dataclass(frozen=True)
class Account:
    name: str
    location: Location = NOWHERE
    exports: tuple[Export, ...] = ()
    imports: tuple[Import, ...] = ()
    users: tuple[User, ...] = ()
    jetstream: bool = False
    # The public key of an account in a JWT.
    key: str = ""
