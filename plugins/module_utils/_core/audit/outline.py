"""What the audit needs to know of one config. It holds no secret, so it may travel from a host to the controller."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from .. import versions
from ..conf import options
from ..versions import Version
from .findings import Finding, Place

GLOBAL_ACCOUNT = options.GLOBAL_ACCOUNT


@dataclass(frozen=True)
class Rule:
    """One subject of an allow or deny list."""

    subject: str
    place: Place


@dataclass(frozen=True)
class Direction:
    """Without an `allow` entry, everything is allowed that is not denied."""

    allow: tuple[Rule, ...] = ()
    deny: tuple[Rule, ...] = ()

    @property
    def is_open(self) -> bool:
        return not (self.allow or self.deny)


@dataclass(frozen=True, eq=False)
class User:
    name: str
    place: Place
    publish: Direction
    subscribe: Direction
    connection_types: tuple[str, ...]


@dataclass(frozen=True)
class Export:
    """`kind` is `service` or `stream`. `account_position` counts from 1, and is 0 where it is not set."""

    kind: str
    subject: str
    accounts: tuple[str, ...]
    account_position: int
    many_replies: bool
    place: Place


@dataclass(frozen=True)
class Import:
    """`subject` is as the exporting `account` knows it, and `local` as the importing one does."""

    kind: str
    account: str
    subject: str
    local: str
    place: Place


@dataclass(frozen=True)
class Account:
    name: str
    place: Place
    exports: tuple[Export, ...] = ()
    imports: tuple[Import, ...] = ()
    users: tuple[User, ...] = ()
    jetstream: bool = False


@dataclass(frozen=True)
class Remote:
    account: str
    user: str
    hosts: tuple[str, ...]
    ports: tuple[int, ...]
    deny_imports: tuple[Rule, ...]
    deny_exports: tuple[Rule, ...]
    place: Place
    has_login: bool = True


@dataclass(frozen=True)
class LeafLogin:
    """An entry of `leafnodes.authorization`. Its `user` is empty if it only binds leaves to an account."""

    user: str
    account: str
    place: Place


@dataclass(frozen=True)
class Flag:
    name: str
    on: bool
    place: Place


@dataclass(frozen=True, eq=False)
class Outline:
    """`leaf_port` is 0 if no leaf can connect, and `cluster` is empty for a single server.

    `findings` are those that only the text shows. `asks_leaves_for_a_user` says that clients have to log in, and that
    the config has no other way in for a leaf.
    """

    name: str
    version: Version
    place: Place
    jetstream: bool
    domain: str
    client_port: int
    leaf_port: int
    no_auth_user: str
    system_account: str
    cluster: str
    accounts: tuple[Account, ...]
    leaf_logins: tuple[LeafLogin, ...]
    remotes: tuple[Remote, ...]
    flags: tuple[Flag, ...]
    findings: tuple[Finding, ...]
    asks_leaves_for_a_user: bool = False

    def flag(self, name: str) -> bool | None:
        return next((flag.on for flag in self.flags if flag.name == name), None)

    def with_v2(self, on: bool | None) -> Outline:
        """The same config with js_ack_fc_v2 set so, or with None left to the version's default."""
        others = tuple(flag for flag in self.flags if flag.name != versions.ACK_FC_FLAG)
        return replace(self, flags=others if on is None else (*others, Flag(versions.ACK_FC_FLAG, on, self.place)))

    @property
    def sends_v2(self) -> bool:
        """Whether its consumers use the v2 format for flow control and acknowledgements."""
        written = self.flag(versions.ACK_FC_FLAG)
        return self.version >= (versions.FEATURE_FLAGS if written else versions.V2_BY_DEFAULT) and written is not False

    @property
    def asks_for_v2_replies(self) -> bool:
        return self.version >= versions.REPLY_V2 and bool(self.flag(versions.REPLY_FLAG))


_PARTS = (Outline, Account, Export, Import, User, Direction, Rule, Remote, LeafLogin, Flag, Place, Finding)
_PART_NAMED: dict[str, Any] = {part.__name__: part for part in _PARTS}


def to_json(outline: Outline, renumbered: Mapping[tuple[str, int], int] | None = None) -> str:
    """`renumbered` gives other numbers to the lines of its files."""

    def tagged(part: Any) -> dict[str, list[Any]]:
        if renumbered and isinstance(part, (Place, Finding)):
            part = replace(part, line=renumbered.get((part.file, part.line), part.line))
        return {type(part).__name__: list(vars(part).values())}

    return json.dumps(outline, default=tagged)


def from_json(text: str) -> Outline:
    def restore(tagged: dict[str, list[Any]]) -> Any:
        ((name, values),) = tagged.items()
        if name == Outline.__name__:
            values[1] = Version(*values[1])
        return _PART_NAMED[name](*(tuple(value) if isinstance(value, list) else value for value in values))

    outline: Outline = json.loads(text, object_hook=restore)
    return outline
