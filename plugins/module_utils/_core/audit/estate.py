"""Several configs as one network: accounts, joined by imports and by leaf connections."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from ..accounts.admission import Offers
from ..accounts.model import Account, Direction, Import, Rule, User
from ..conf.emit import inline
from ..needs import API, IMPORTED_REPLIES
from ..subjects import SubjectIndex
from .gates import Denial, Gate, Passage, prefix_across
from .outline import GLOBAL_ACCOUNT, Outline, Remote
from .shapes import NO_DOMAIN, api_prefix, domain_in

_NAMED_LEAF = re.compile(r"(?<![a-z])leaf(node|user)?(?![a-z])", re.IGNORECASE)
_INBOX = re.compile(r"_?INBOX|>$", re.IGNORECASE)
_CLIENT_REQUEST = re.compile(r"^\$JS\.ACK\.|\.API\.(>|INFO|STREAM\.|CONSUMER\.(MSG|INFO)\.)")


class Side:
    """One account of one config."""

    def __init__(self, config: Outline, account: Account) -> None:
        self.config, self.account, self.name = config, account, account.name
        self.offers = Offers(account)
        self.importers: dict[str, Crossing] = {}
        # The leaf connections over which this account's requests can leave.
        self.leaf_exits: list[Crossing] = []

    @cached_property
    def may_relay(self) -> bool:
        """Whether it has several leaf connections. One remote to the nodes of a cluster counts once."""
        return len({c.connection.remote or c.connection.user for c in self.leaf_exits if c.connection}) > 1

    @cached_property
    def service_imports(self) -> SubjectIndex[Import]:
        """Filed by the subject that this account sends to."""
        return SubjectIndex((item.local, item) for item in self.account.imports if item.kind == "service")

    @cached_property
    def imported_services(self) -> SubjectIndex[Crossing]:
        """What other accounts import from this one."""
        return SubjectIndex((p.subject, c) for c in self.importers.values() for p in c.toward.passages)


@dataclass(frozen=True, eq=False)
class Connection:
    """A leaf connection, of which one end may be unknown. `user` is None where no permissions apply."""

    hub: Side | None
    user: User | None
    leaf: Side | None
    remote: Remote | None


@dataclass(frozen=True, eq=False)
class Crossing:
    """A boundary as a link sees it: requests go `toward` the `far` side, and messages come `back` to the `near` one.

    Between accounts there is no `connection`. On one, `upward` says that the requests go from the leaf to the hub.
    """

    near: Side | None
    far: Side | None
    toward: Gate
    back: Gate
    connection: Connection | None = None
    upward: bool = False

    def __str__(self) -> str:
        if not self.connection:
            return f"{self.near.name if self.near else ''}'s imports from {self.far.name if self.far else ''}"
        user, remote = self.connection.user, self.connection.remote
        return f"the permissions of leaf user {user.name}" if user else f"the remote of {remote and remote.account}"

    def addition(self, kind: str, subject: str, local: str = "", many_replies: bool = False) -> str:
        """The lines that let a subject across. `kind` is `service` toward the origin, and anything else back."""
        if self.connection:
            direction = "publish" if (kind == "service") == self.upward else "subscribe"
            user = self.connection.user.name if self.connection.user else ""
            return f"Add to the {direction} allow list of user {user}:\n  {inline(subject)}"
        if not (self.near and self.far):
            raise AssertionError
        imported: dict[str, object] = {kind: {"account": self.far.name, "subject": subject}}
        if local and local != subject:
            imported["to"] = local
        lines = f"Add to the imports of account {self.near.name}:\n  {inline(imported)}"
        if self.far.offers.admit(kind, subject, self.near.name):
            return lines
        exported = {kind: subject, "accounts": [self.near.name], **({"response": "stream"} if many_replies else {})}
        return f"Add to the exports of account {self.far.name}:\n  {inline(exported)}\n{lines}"


@dataclass(frozen=True)
class Origin:
    """The server that holds a consumer. Either part may be unknown."""

    config: Outline | None
    domain: str

    @classmethod
    def at(cls, side: Side | None) -> Origin:
        return cls(side.config, side.config.domain or NO_DOMAIN) if side else cls(None, "")


class Estate:
    def __init__(self, configs: Iterable[Outline]) -> None:
        self.configs = {config.name: config for config in configs}
        self.sides = {(c.name, a.name): Side(c, a) for c in self.configs.values() for a in c.accounts}
        self.domains = {config.domain: config for config in self.configs.values() if config.domain}
        self._origins: dict[tuple[Side | None, str], Origin] = {}
        self.crossings = [crossing for side in self.sides.values() for crossing in self._imports_of(side)]
        for connection in self._connections():
            for crossing in _both_ways(connection):
                self.crossings.append(crossing)
                if crossing.near:
                    crossing.near.leaf_exits.append(crossing)

    def neighbour(self, side: Side, account: str) -> Side | None:
        return self.sides.get((side.config.name, account))

    def origin(self, side: Side | None, prefix: str) -> Origin:
        """Where a request with this API prefix ends, once it has reached `side`."""
        if (side, prefix) not in self._origins:
            # Imports that go round in a circle find this answer.
            self._origins[side, prefix] = Origin(None, "")
            self._origins[side, prefix] = self._follow(side, prefix)
        return self._origins[side, prefix]

    def _follow(self, side: Side | None, prefix: str) -> Origin:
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

    def _imports_of(self, near: Side) -> Iterator[Crossing]:
        passages: dict[Side, dict[str, list[Passage]]] = {}
        for item in near.account.imports:
            far = self.neighbour(near, item.account)
            if far:
                offers = far.offers.deciding(item.kind, item.subject)
                blamed = far.offers.entry(offers[0], near.name) if offers else item
                passage = Passage(item.subject, item.local, Rule(blamed.subject, blamed.location))
                passages.setdefault(far, {"service": [], "stream": []})[item.kind].append(passage)
        for far, kinds in passages.items():
            far.importers[near.name] = Crossing(near, far, Gate(kinds["service"]), Gate(kinds["stream"]))
            yield far.importers[near.name]

    def _connections(self) -> Iterator[Connection]:
        logins = self._logins()
        matched: set[User] = set()
        for config in self.configs.values():
            for remote in config.remotes:
                leaf = self.sides.get((config.name, remote.account))
                hubs = _likeliest(
                    remote, [found for found in logins.get(remote.user, ()) if found[0].config is not config]
                )
                matched.update(user for _hub, user in hubs if user)
                yield from (Connection(hub, user, leaf, remote) for hub, user in hubs)
                if not hubs:
                    yield Connection(None, None, leaf, remote)
        for side in self.sides.values():
            exempt = {login.user for login in side.config.leaf_logins}
            for user in side.account.users:
                if user.name not in exempt and user not in matched and _serves_a_leaf(user, side.config):
                    yield Connection(side, user, None, None)

    def _logins(self) -> dict[str, list[tuple[Side, User | None]]]:
        """Where a leaf lands for each user name. The empty name is a leaf that gives none."""
        logins: dict[str, list[tuple[Side, User | None]]] = {}
        for config in (config for config in self.configs.values() if config.leaf_port):
            found: dict[str, tuple[Side, User | None]] = {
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


def _likeliest(remote: Remote, hubs: list[tuple[Side, User | None]]) -> list[tuple[Side, User | None]]:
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


def _both_ways(connection: Connection) -> Iterator[Crossing]:
    user, remote = connection.user, connection.remote
    up = _gate(user.publish if user else Direction(), "publish", remote.deny_exports if remote else (), "deny_exports")
    down = _gate(
        user.subscribe if user else Direction(), "subscribe", remote.deny_imports if remote else (), "deny_imports"
    )
    yield Crossing(connection.leaf, connection.hub, up, down, connection, upward=True)
    yield Crossing(connection.hub, connection.leaf, down, up, connection)


def _gate(direction: Direction, name: str, denied: tuple[Rule, ...], option: str) -> Gate:
    denials = [Denial(rule, f"the {name} deny list") for rule in direction.deny] + [Denial(r, option) for r in denied]
    return Gate([Passage(rule.subject, rule.subject, rule) for rule in direction.allow] or None, denials)
