"""What the audit needs to know of one config. It holds no secret, so it may travel from a host to the controller."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from ..accounts.model import Account, Direction, Export, Import, Location, Rule, User
from ..base import codec
from ..conf import aliases
from ..nats import versions
from ..nats.versions import Version
from .findings import Finding

GLOBAL_ACCOUNT = aliases.GLOBAL_ACCOUNT
LOOPBACK = ("localhost", "127.0.0.1", "[::1]")


@dataclass(frozen=True)
class Remote:
    account: str
    user: str
    hosts: tuple[str, ...]
    ports: tuple[int, ...]
    deny_imports: tuple[Rule, ...]
    deny_exports: tuple[Rule, ...]
    location: Location
    has_login: bool = True
    # From its creds file: the key of its account at the hub, the key that signed its JWT, and that JWT's permissions.
    hub_account: str = ""
    signed_by: str = ""
    jwt_user: User | None = None
    over_websocket: bool = False
    # When the JWT in its creds file ends, in seconds. It is 0 if it never does.
    creds_expiry: int = 0


@dataclass(frozen=True)
class LeafLogin:
    """An entry of `leafnodes.authorization`. Its `user` is empty if it only binds leaves to an account."""

    user: str
    account: str
    location: Location


@dataclass(frozen=True)
class Flag:
    name: str
    on: bool
    location: Location


@dataclass(frozen=True, eq=False)
class Outline:
    """`leaf_port` is 0 if no leaf can connect, and `cluster` is empty for a single server.

    `findings` are those that only the text shows. `asks_leaves_for_a_user` says that clients have to log in, and that
    the config has no other way in for a leaf.
    """

    name: str
    version: Version
    location: Location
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
    has_operator: bool = False
    # These are public. Of several JWTs of one account, the first counts.
    operator_jwts: tuple[str, ...] = ()
    account_jwts: tuple[tuple[Location, str], ...] = ()
    # The clusters that its gateway block names, its own first.
    gateways: tuple[str, ...] = ()
    cluster_port: int = 0
    # Its cluster block, if it has JetStream and knows of no server but itself to elect a leader with.
    routes_to_itself: Location | None = None

    def flag(self, name: str) -> bool | None:
        return next((flag.on for flag in self.flags if flag.name == name), None)

    def with_v2(self, on: bool | None) -> Outline:
        """The same config with js_ack_fc_v2 set so, or with None left to the version's default."""
        others = tuple(flag for flag in self.flags if flag.name != versions.ACK_FC_FLAG)
        return replace(self, flags=others if on is None else (*others, Flag(versions.ACK_FC_FLAG, on, self.location)))

    @property
    def sends_v2(self) -> bool:
        """Whether its consumers use the v2 format for flow control and acknowledgements."""
        return versions.sends_v2(self.version, self.flag(versions.ACK_FC_FLAG))

    @property
    def asks_for_v2_replies(self) -> bool:
        return self.version >= versions.REPLY_V2 and bool(self.flag(versions.REPLY_FLAG))


_PARTS = (Outline, Account, Export, Import, User, Direction, Rule, Remote, LeafLogin, Flag, Location, Finding, Version)


def to_json(outline: Outline, renumbered: Mapping[tuple[str, int], int] | None = None) -> str:
    """`renumbered` gives other numbers to the lines of its files."""

    def renumber(part: Any) -> Any:
        if renumbered and isinstance(part, (Location, Finding)):
            return replace(part, line=renumbered.get((part.file, part.line), part.line))
        return part

    return codec.dumps(outline, renumber)


def from_json(text: str) -> Outline:
    outline: Outline = codec.loads(text, _PARTS)
    return outline
