"""Several configs as one network: accounts, joined by imports and by leaf connections."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from ..accounts.admission import MergedExports
from ..accounts.model import Account, Direction, Import, Rule, User
from ..conf.emit import inline
from ..nats.subject_table import API, IMPORTED_REPLIES
from ..nats.subjects import SubjectIndex
from .outline import GLOBAL_ACCOUNT, Outline, Remote
from .subject_filter import AllowedSubject, Denial, SubjectFilter, prefix_across
from .subject_patterns import NO_DOMAIN, api_prefix, domain_in

_NAMED_LEAF = re.compile(r"(?<![a-z])leaf(node|user)?(?![a-z])", re.IGNORECASE)
_INBOX = re.compile(r"_?INBOX|>$", re.IGNORECASE)
_CLIENT_REQUEST = re.compile(r"^\$JS\.ACK\.|\.API\.(>|INFO|STREAM\.|CONSUMER\.(MSG|INFO)\.)")


class AccountNode:
    """One account of one config."""

    def __init__(self, config: Outline, account: Account) -> None:
        self.config, self.account, self.name = config, account, account.name
        self.offers = MergedExports(account)
        self.importers: dict[str, Hop] = {}
        # The leaf connections over which this account's requests can leave.
        self.leaf_exits: list[Hop] = []

    @cached_property
    def may_relay(self) -> bool:
        """Whether it has several leaf connections. One remote to the nodes of a cluster counts once."""
        return len({c.connection.remote or c.connection.user for c in self.leaf_exits if c.connection}) > 1

    @cached_property
    def service_imports(self) -> SubjectIndex[Import]:
        """Filed by the subject that this account sends to."""
        return SubjectIndex((item.local, item) for item in self.account.imports if item.kind == "service")

    @cached_property
    def imported_services(self) -> SubjectIndex[Hop]:
        """What other accounts import from this one."""
        return SubjectIndex((p.subject, c) for c in self.importers.values() for p in c.toward.passages)


@dataclass(frozen=True, eq=False)
class LeafConnection:
    """A leaf connection, of which one end may be unknown. `user` is None where no permissions apply."""

    hub: AccountNode | None
    user: User | None
    leaf: AccountNode | None
    remote: Remote | None


@dataclass(frozen=True, eq=False)
class Hop:
    """One boundary between two accounts. A link's requests go `toward` its origin, and its messages come `back`.

    Between accounts there is no `connection`. On one, `upward` says that the requests go from the leaf to the hub.
    """

    copy_side: AccountNode | None
    origin_side: AccountNode | None
    toward: SubjectFilter
    back: SubjectFilter
    connection: LeafConnection | None = None
    upward: bool = False

    def __str__(self) -> str:
        if not self.connection:
            importer, exporter = (side.name if side else "" for side in (self.copy_side, self.origin_side))
            return f"{importer}'s imports from {exporter}"
        user, remote = self.connection.user, self.connection.remote
        return f"the permissions of leaf user {user.name}" if user else f"the remote of {remote and remote.account}"

    def addition(self, kind: str, subject: str, local: str = "", many_replies: bool = False) -> str:
        """The lines that let a subject across. `kind` is `service` toward the origin, and anything else back."""
        if self.connection:
            direction = "publish" if (kind == "service") == self.upward else "subscribe"
            user = self.connection.user.name if self.connection.user else ""
            return f"Add to the {direction} allow list of user {user}:\n  {inline(subject)}"
        if not (self.copy_side and self.origin_side):
            raise AssertionError
        imported: dict[str, object] = {kind: {"account": self.origin_side.name, "subject": subject}}
        if local and local != subject:
            imported["to"] = local
        lines = f"Add to the imports of account {self.copy_side.name}:\n  {inline(imported)}"
        if self.origin_side.offers.admit(kind, subject, self.copy_side.name):
            return lines
        exported = {
            kind: subject,
            "accounts": [self.copy_side.name],
            **({"response": "stream"} if many_replies else {}),
        }
        return f"Add to the exports of account {self.origin_side.name}:\n  {inline(exported)}\n{lines}"


@dataclass(frozen=True)
class Origin:
    """The server that holds a consumer. Either part may be unknown."""

    config: Outline | None
    domain: str

    @classmethod
    def at(cls, side: AccountNode | None) -> Origin:
        return cls(side.config, side.config.domain or NO_DOMAIN) if side else cls(None, "")


class Network:
    def __init__(self, configs: Iterable[Outline]) -> None:
        self.configs = {config.name: config for config in configs}
        self.sides = {(c.name, a.name): AccountNode(c, a) for c in self.configs.values() for a in c.accounts}
        self.domains = {config.domain: config for config in self.configs.values() if config.domain}
        self._by_key: dict[str, list[AccountNode]] = {}
        for side in self.sides.values():
            self._by_key.setdefault(side.account.key, []).append(side)
        self._origins: dict[tuple[AccountNode | None, str], Origin] = {}
        self.hops = [hop for side in self.sides.values() for hop in self._imports_of(side)]
        for connection in self._connections():
            for hop in _both_ways(connection):
                self.hops.append(hop)
                if hop.copy_side:
                    hop.copy_side.leaf_exits.append(hop)

    def neighbour(self, side: AccountNode, account: str) -> AccountNode | None:
        return self.sides.get((side.config.name, account))

    def origin(self, side: AccountNode | None, prefix: str) -> Origin:
        """Where a request with this API prefix ends, once it has reached `side`."""
        if (side, prefix) not in self._origins:
            # Imports that go round in a circle find this answer.
            self._origins[side, prefix] = Origin(None, "")
            self._origins[side, prefix] = self._follow(side, prefix)
        return self._origins[side, prefix]

    def _follow(self, side: AccountNode | None, prefix: str) -> Origin:
        if prefix == API:
            return Origin.at(side)
        for item in side.service_imports.overlapping(f"{prefix}.>")[:1] if side else ():
            beyond = prefix_across(prefix, item.local, item.subject)
            return self.origin(side and self.neighbour(side, item.account), beyond)
        domain = domain_in(prefix).strip("*")
        if side and domain and domain == side.config.domain:
            return Origin.at(side)
        # Without the far end's config, `$JS.<word>.API` may be an import's name for an account there.
        return Origin(self.domains.get(domain), domain if domain in self.domains else "")

    def _imports_of(self, copy_side: AccountNode) -> Iterator[Hop]:
        passages: dict[AccountNode, dict[str, list[AllowedSubject]]] = {}
        for item in copy_side.account.imports:
            origin_side = self.neighbour(copy_side, item.account)
            if origin_side:
                offers = origin_side.offers.deciding(item.kind, item.subject)
                blamed = origin_side.offers.entry(offers[0], copy_side.name) if offers else item
                passage = AllowedSubject(item.subject, item.local, Rule(blamed.subject, blamed.location))
                passages.setdefault(origin_side, {"service": [], "stream": []})[item.kind].append(passage)
        for origin_side, kinds in passages.items():
            origin_side.importers[copy_side.name] = Hop(
                copy_side, origin_side, SubjectFilter(kinds["service"]), SubjectFilter(kinds["stream"])
            )
            yield origin_side.importers[copy_side.name]

    def _connections(self) -> Iterator[LeafConnection]:
        logins = self._logins()
        matched: set[User] = set()
        for config in self.configs.values():
            for remote in config.remotes:
                leaf = self.sides.get((config.name, remote.account))
                landings = self._jwt_logins(remote) if remote.hub_account else logins.get(remote.user, ())
                hubs = _likeliest(remote, [found for found in landings if found[0].config is not config])
                matched.update(user for _hub, user in hubs if user)
                yield from (LeafConnection(hub, user, leaf, remote) for hub, user in hubs)
                if not hubs:
                    yield LeafConnection(None, None, leaf, remote)
        for side in self.sides.values():
            exempt = {login.user for login in side.config.leaf_logins}
            for user in side.account.users:
                if user.name not in exempt and user not in matched and _serves_a_leaf(user, side.config):
                    yield LeafConnection(side, user, None, None)

    def _jwt_logins(self, remote: Remote) -> list[tuple[AccountNode, User | None]]:
        """Where a leaf with a creds file lands. It has the permissions of its key's scope, or else of its own JWT."""
        landings = []
        for side in self._by_key.get(remote.hub_account, ()):
            users = side.account.users
            scoped = next((user for user in users if user.signing_key == remote.signed_by), None)
            stored = next((user for user in users if not user.signing_key and user.name == remote.user), None)
            landings.append((side, scoped or stored or remote.jwt_user))
        return [landing for landing in landings if landing[0].config.leaf_port]

    def _logins(self) -> dict[str, list[tuple[AccountNode, User | None]]]:
        """Where a leaf lands for each user name. The empty name is a leaf that gives none."""
        logins: dict[str, list[tuple[AccountNode, User | None]]] = {}
        for config in (config for config in self.configs.values() if config.leaf_port and not config.has_operator):
            found: dict[str, tuple[AccountNode, User | None]] = {
                user.name: (self.sides[config.name, account.name], user)
                for account in config.accounts
                for user in account.users
            }
            if not found and not config.leaf_logins:
                found[""] = (self.sides[config.name, GLOBAL_ACCOUNT], None)
            elif config.no_auth_user in found:
                found[""] = found[config.no_auth_user]
            for login in config.leaf_logins:
                if side := self.sides.get((config.name, login.account)):
                    found[login.user] = (side, None)
            for name, landing in found.items():
                logins.setdefault(name, []).append(landing)
        return logins


def _likeliest(remote: Remote, hubs: list[tuple[AccountNode, User | None]]) -> list[tuple[AccountNode, User | None]]:
    """A user's name is the evidence, since addresses may be translated. They only settle a tie between clusters."""
    on_port = [hub for hub in hubs if hub[0].config.leaf_port in remote.ports]
    hubs = on_port or (hubs if remote.user else [])
    if len({side.config.domain for side, _user in hubs}) > 1:
        return [hub for hub in hubs if hub[0].config.name in remote.hosts]
    return hubs


def _serves_a_leaf(user: User, config: Outline) -> bool:
    """Nothing marks a leaf's user unless its connection types do, so its name or permissions must give it away."""
    leaf_types = [name for name in user.connection_types if name.startswith("LEAFNODE")]
    if user.connection_types and len(leaf_types) in (0, len(user.connection_types)):
        return bool(leaf_types)
    sent, received = ([rule.subject for rule in way.allow] for way in (user.publish, user.subscribe))
    if any(subject.startswith("$JSC.") for subject in sent + received) or IMPORTED_REPLIES in received:
        return True
    if config.leaf_port and _NAMED_LEAF.search(user.name):
        return True
    # A client needs an inbox for every API call. Where it may subscribe to anything, its requests have to tell.
    is_client = any(map(_INBOX.match, received)) if received else any(map(_CLIENT_REQUEST.search, sent))
    calls = any(domain_in(api_prefix(s)) or s.startswith("$JS.FC.") for s in sent + received)
    return bool(config.leaf_port) and calls and not is_client


def _both_ways(connection: LeafConnection) -> Iterator[Hop]:
    user, remote = connection.user, connection.remote
    up = _gate(user.publish if user else Direction(), "publish", remote.deny_exports if remote else (), "deny_exports")
    down = _gate(
        user.subscribe if user else Direction(), "subscribe", remote.deny_imports if remote else (), "deny_imports"
    )
    yield Hop(connection.leaf, connection.hub, up, down, connection, upward=True)
    yield Hop(connection.hub, connection.leaf, down, up, connection)


def _gate(direction: Direction, name: str, denied: tuple[Rule, ...], option: str) -> SubjectFilter:
    denials = [Denial(rule, f"the {name} deny list") for rule in direction.deny] + [Denial(r, option) for r in denied]
    return SubjectFilter(
        [AllowedSubject(rule.subject, rule.subject, rule) for rule in direction.allow] or None, denials
    )
