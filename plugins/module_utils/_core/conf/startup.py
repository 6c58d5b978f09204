"""The mistakes in a config that `nats-server -t` passes, and that end the server when it starts."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

from ..base.errors import suggest
from ..nats import versions
from ..nats.versions import Version
from .aliases import DEFAULT_SYSTEM_ACCOUNT, GLOBAL_ACCOUNT, Block, account_nodes, is_enabled
from .nodes import Document, Node

_LISTENERS = ("leafnodes", "cluster", "gateway", "websocket", "mqtt")
_ANY_HOST = ("", "0.0.0.0", "::")
_DEFAULT_MAX_PAYLOAD, _DEFAULT_MAX_PENDING = 2**20, 64 * 2**20
_DEFAULT_GRACE_SECONDS, _DEFAULT_LAME_DUCK_SECONDS = 10, 120
_SECONDS_IN = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}


class Mistake(NamedTuple):
    """`certain` is false where a flag on the server's command line can make up for it."""

    node: Node
    cause: str
    fix: str
    certain: bool = True


def mistakes(document: Document, version: Version) -> list[Mistake]:
    config = _Config(document, version)
    checks = (config.accounts, config.logins, config.remotes, config.limits, config.clustering, config.listeners)
    return [mistake for check in checks for mistake in check()]


class _Config:
    def __init__(self, document: Document, version: Version) -> None:
        self._version, self._server = version, Block(document.root, "server")
        self._accounts = {name: Block(node, "account") for name, node in account_nodes(document).items()}
        self._system = self._server.text("system_account") or DEFAULT_SYSTEM_ACCOUNT
        self._has_operator = bool(self._server.node("operator"))
        self._has_jetstream = is_enabled(self._server.value("jetstream"))
        self._leaf_login = Block(self._block("leafnodes").node("authorization"), "authorization")
        self._remotes = [(node, Block(node, "remote")) for node in self._block("leafnodes").items("remotes")]

    def accounts(self) -> Iterator[Mistake]:
        if self._has_operator:
            return
        leaf_users = [Block(node, "user") for node in self._leaf_login.items("users")]
        users = (self._leaf_login, *leaf_users, *(remote for _node, remote in self._remotes))
        for node in filter(None, (user.node("account") for user in users)):
            if node.data not in (*self._accounts, GLOBAL_ACCOUNT, self._system, ""):
                yield self._undefined(node, str(node.data))
        system = self._server.node("system_account")
        defined = (*self._accounts, GLOBAL_ACCOUNT, DEFAULT_SYSTEM_ACCOUNT, "")
        if system and system.data not in defined and not self._server.node("resolver"):
            yield self._undefined(system, str(system.data))
        if self._has_jetstream and (enabled := self._jetstream_of(self._system)):
            yield Mistake(enabled, f"The system account {self._system} enables JetStream", "Delete this line.")
        defaults = self._server.node("default_js_domain")
        for name, entry in (defaults.members() if defaults else {}).items():
            if name == self._system or (entry.node.data and self._jetstream_of(name)):
                cause = f"default_js_domain names {name}, which is the system account or has JetStream itself"
                yield Mistake(entry.node, cause, "Delete this entry.")
            elif name not in (*self._accounts, GLOBAL_ACCOUNT):
                yield self._undefined(entry.node, name)

    def logins(self) -> Iterator[Mistake]:
        owners = (Block(self._server.node("authorization"), "authorization"), *self._accounts.values())
        users = [Block(node, "user") for owner in owners for node in owner.items("users")]
        names = [user.text("user") or user.text("nkey") for user in users]
        others = [block for block in map(self._block, ("websocket", "mqtt")) if block.port]
        for node in filter(None, (block.node("no_auth_user") for block in (self._server, *others))):
            if node.data and node.data not in names:
                yield Mistake(node, "no_auth_user names no user of this config", "Name one, or delete this line.")
        for block in others if users else ():
            login = Block(block.node("authorization"), "authorization")
            if single := login.node("user") or login.node("token"):
                cause = "This listener has a login of its own, though the config lists users"
                yield Mistake(single, cause, "Move the login into a list of users.")
        if self._has_operator and (listed := self._leaf_login.items("users")):
            yield Mistake(listed[0], "A server with an operator lists users for leaves", "Give the leaves JWTs.")

    def remotes(self) -> Iterator[Mistake]:
        seen = []
        for node, remote in self._remotes:
            urls = [str(item.data) for item in remote.items("url")]
            if len({url.lower().startswith(("ws:", "wss:")) for url in urls}) > 1:
                yield Mistake(node, "This remote mixes websocket URLs with others", "Keep one kind.")
            if self._has_operator and not re.fullmatch(r"A[A-Z2-7]{55}", remote.text("account")):
                cause = "With an operator, a remote needs the public key of its account"
                yield Mistake(node, cause, "Set account to that key.")
            identity = urls, remote.text("account") or GLOBAL_ACCOUNT, remote.text("credentials") or remote.text("nkey")
            if identity in seen and self._version >= versions.RELOADABLE_REMOTES:
                yield Mistake(node, "This remote repeats an earlier one", "Delete one of the two.")
            seen.append(identity)

    def limits(self) -> Iterator[Mistake]:
        server = self._server
        payload, pending = server.value("max_payload"), server.value("max_pending")
        payload, pending = payload or _DEFAULT_MAX_PAYLOAD, pending or _DEFAULT_MAX_PENDING
        node = server.node("max_payload") or server.node("max_pending")
        if node and isinstance(payload, int) and isinstance(pending, int) and payload > pending:
            yield Mistake(node, f"max_payload ({payload}) is above max_pending ({pending})", "Raise max_pending.")
        grace = _seconds(server.text("lame_duck_grace_period")) or _DEFAULT_GRACE_SECONDS
        duration = _seconds(server.text("lame_duck_duration")) or _DEFAULT_LAME_DUCK_SECONDS
        if grace >= duration and (node := server.node("lame_duck_grace_period")):
            cause = f"lame_duck_grace_period is not below lame_duck_duration ({duration:g} s)"
            yield Mistake(node, cause, "Shorten it, or raise lame_duck_duration.")
        domain = self._block("jetstream").node("domain")
        if domain and re.search(r"[.*> \t]", str(domain.data)):
            yield Mistake(domain, "The domain holds a dot, a wildcard or a space", "Make it one word.")

    def clustering(self) -> Iterator[Mistake]:
        cluster, gateway = self._block("cluster"), self._block("gateway")
        if (node := self._server.node("cluster")) and cluster.port and self._has_jetstream:
            needed = {
                "server_name": self._server.text("server_name"),
                "cluster.name": cluster.text("name") or gateway.text("name"),
                "cluster.routes": cluster.items("routes") or gateway.port or self._remotes,
            }
            for option in (option for option, value in needed.items() if not value):
                yield Mistake(node, f"JetStream in a cluster needs {option}", "Set it.", certain=False)
        if not (node := self._server.node("gateway")) or not (gateway.port or gateway.text("name")):
            return
        if not (gateway.port and gateway.text("name")):
            yield Mistake(node, "A gateway needs both a name and a port", "Add the missing one.")
        elif cluster.text("name") not in ("", gateway.text("name")):
            yield Mistake(node, "The gateway and the cluster have different names", "Give both the same.")
        if self._block("leafnodes").port and not (self._server.node("system_account") or self._has_operator):
            yield Mistake(node, "A server with a gateway and leaves needs system_account", "Set it.")

    def listeners(self) -> Iterator[Mistake]:
        websocket, mqtt = self._block("websocket"), self._block("mqtt")
        has_tls_choice = websocket.node("tls") or websocket.value("no_tls")
        if (node := self._server.node("websocket")) and websocket.port and not has_tls_choice:
            yield Mistake(node, "The websocket listener has no tls block", "Add one, or no_tls: true.")
        is_alone = not (self._remotes or any(self._block(name).port for name in ("leafnodes", "cluster", "gateway")))
        if (node := self._server.node("mqtt")) and mqtt.port and is_alone and not self._has_jetstream:
            yield Mistake(node, "MQTT on a single server needs JetStream", "Enable it.", certain=False)
        blocks = {"clients": self._server, **{name: self._block(name) for name in _LISTENERS}}
        for (first, one), (second, other) in combinations(blocks.items(), 2):
            hosts = one.host, other.host
            is_shared = hosts[0] == hosts[1] or any(host in _ANY_HOST for host in hosts)
            if one.port == other.port > 0 and is_shared and (node := self._server.node(second)):
                cause = f"Port {one.port} is set for both {first} and {second}"
                yield Mistake(node, cause, "Give each its own.", certain=one is not self._server)

    def _block(self, option: str) -> Block:
        return Block(self._server.node(option), option)

    def _jetstream_of(self, account: str) -> Node | None:
        node = self._accounts[account].node("jetstream") if account in self._accounts else None
        return node if node and is_enabled(node.data) else None

    def _undefined(self, node: Node, name: str) -> Mistake:
        fix = f"Define the account, or correct the name.{suggest(name, self._accounts)}"
        return Mistake(node, f"This config defines no account {name}", fix)


def _seconds(duration: str) -> float:
    """A duration as Go writes it, such as `1m30s`."""
    parts = re.findall(rf"(\d+(?:\.\d*)?|\.\d+)({'|'.join(_SECONDS_IN)})", duration)
    return sum(float(number) * _SECONDS_IN[unit] for number, unit in parts)
