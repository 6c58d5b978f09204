"""Ask servers about themselves, mostly through the system account."""

from __future__ import annotations

import asyncio
import contextlib
import json
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

from .._core.base import units
from .._core.base.errors import Failure, listing
from .._core.deploy.restart_rules import server_error
from .._core.nats.schema import JSON
from .._core.nats.subject_table import API
from .._core.nats.versions import KICKS_LEAVES
from .connection import Connection, NoResponders, together
from .jetstream_api import NOT_ENABLED, JetStream
from .leaf_creds import expiry_of

CONNECTIONS_IN_A_PAGE = 1024
_CLOSED = 1
# A leaf that was turned away waits up to 30 s before it tries again.
_RECENT = 40 * units.SECOND


@dataclass(frozen=True)
class Facts:
    """A job that reads the connected server's feature flags, config digest and config load time from its VARZ."""


@dataclass(frozen=True)
class Certificates:
    """A job that reads when the TLS certificate of each of the site's servers expires, by server name."""


@dataclass(frozen=True)
class WhoAmI:
    """A job that asks for the name of the login's account."""


@dataclass(frozen=True)
class Overview:
    """A job that collects all that this login can learn about its server and its account."""


@dataclass(frozen=True)
class Reload:
    digest: str
    reconnect: tuple[tuple[str, str], ...]
    check_mode: bool


@dataclass(frozen=True)
class LeafState:
    """A job that asks whether a leaf's account has its leaf connection, and waits `patience` seconds for one."""

    patience: float


@dataclass(frozen=True)
class ClosedLeaves:
    """A job that lists the leaf connections which have just been closed, the newest first.

    `servers` is the number of servers whose answers are awaited.
    """

    servers: int


@dataclass(frozen=True)
class HiddenConsumers:
    """A job that lists an account's ephemeral sourcing consumers, which the account's own API does not list."""

    account: str
    servers: int = 1


@dataclass(frozen=True)
class Reconnect:
    """Close the leaf connections of these (account, user) pairs on one server."""

    server_id: str
    users: tuple[tuple[str, str], ...]


async def ask_server(connection: Connection, what: str, body: JSON | None = None, server_id: str = "") -> JSON:
    subject = f"$SYS.REQ.SERVER.{server_id or connection.greeting['server_id']}.{what}"
    try:
        answer = json.loads(await connection.request(subject, json.dumps(body).encode() if body else b""))
    except NoResponders:
        raise Failure(f"{what} takes a login of the system account, and this is another account's.") from None
    if "error" in answer:
        raise Failure(f"the server refused {what}: {server_error(answer['error'].get('description', ''))}")
    return dict(answer.get("data") or {})


async def facts(connection: Connection, _work: Facts) -> JSON:
    varz = await ask_server(connection, "VARZ")
    empty: JSON = {"feature_flags": {}, "config_digest": "", "config_load_time": ""}
    return {key: varz.get(key) or default for key, default in empty.items()}


async def certificates(connection: Connection, _work: Certificates) -> dict[str, int]:
    found = {}

    async def look_at(url: str) -> None:
        node = Connection(replace(connection.endpoint, servers=(url,)))
        with contextlib.suppress(Failure):
            await node.open()
            found[node.greeting["server_name"]] = node.certificate_expiry
            await node.close()

    if connection.certificate_expiry:
        await together(map(look_at, connection.endpoint.servers))
    return {name: expiry for name, expiry in found.items() if expiry}


async def who_am_i(connection: Connection, _work: WhoAmI) -> str:
    """Return the name of the login's account, or an empty text if the login may not ask."""
    try:
        answer = json.loads(await connection.ask("$SYS.REQ.USER.INFO", b"", 3))
        return str(answer.get("data", {}).get("account", ""))
    except Failure:
        return ""


async def overview(connection: Connection, _work: Overview) -> JSON:
    greeting = {key: value for key, value in connection.greeting.items() if not key.startswith(("client_", "nonce"))}
    found: JSON = {"version": greeting["version"], "server": greeting, "jetstream": {}}
    found["account"] = await who_am_i(connection, WhoAmI())
    with contextlib.suppress(Failure):
        found.update(await facts(connection, Facts()))
    if "config_digest" not in found and (greeting.get("jetstream") or connection.endpoint.api_prefix != API):
        found["jetstream"] = await JetStream(connection).call("INFO", absent=[NOT_ENABLED])
    return found


async def reload(connection: Connection, work: Reload) -> JSON:
    """Have the server reload its config, unless it already runs the config with the wanted digest.

    If the config has changed, the leaf connections of the users in `reconnect` are closed, so that they come back with
    their new permissions.
    """
    before = (await facts(connection, Facts()))["config_digest"]
    after = before
    changed = not (work.digest and work.digest == before)
    closed = []
    if changed and not work.check_mode:
        try:
            await ask_server(connection, "RELOAD")
        except Failure as failure:
            restart = "not supported" in str(failure)
            advice = "Only a restart applies that." if restart else "Correct the config."
            raise Failure(f"{failure}. It keeps its old config. {advice}", restart_required=restart) from None
        after = (await facts(connection, Facts()))["config_digest"]
        if work.digest and after and after != work.digest:
            raise Failure(f"the server loaded {after}, not {work.digest}. Check which file it reads.", changed=True)
        changed = not after or after != before
        if changed:
            closed = await reconnect(connection, Reconnect(connection.greeting["server_id"], work.reconnect))
    result = {"changed": changed, "config_digest": after, "reconnected": closed}
    if changed:
        shown_after = (work.digest or "its file") if work.check_mode else after
        result["diff"] = {"before": f"{before}\n", "after": f"{shown_after}\n"}
    return result


async def leaf_state(connection: Connection, work: LeafState) -> bool | None:
    """Return whether the account has a leaf connection, or None if the login may not ask."""
    deadline = time.monotonic() + work.patience
    while True:
        try:
            answer = json.loads(await connection.ask("$SYS.REQ.ACCOUNT.PING.STATZ", b'{"include_unused":true}', 3))
        except Failure:
            return None
        if "data" not in answer:
            return None
        if any(stats["leafnodes"] for stats in answer["data"].get("account_statz") or ()):
            return True
        if time.monotonic() > deadline:
            return False
        await asyncio.sleep(0.25)


async def closed_leaves(connection: Connection, work: ClosedLeaves) -> list[JSON]:
    """List the leaf connections that were closed recently, the newest first.

    Each has the `server` that closed it, the `peer` if that had said its name, and the `reason`. `expired_at` is the
    time at which the peer's creds expired, or 0 if they had not.
    """
    query = {"state": _CLOSED, "sort": "stop", "limit": CONNECTIONS_IN_A_PAGE, "auth": True}
    closed = []
    for answer in await connection.collect("$SYS.REQ.SERVER.PING.CONNZ", query, work.servers, 2):
        page = answer.get("data") or {}
        for leaf in page.get("connections") or ():
            now = units.epoch_nanoseconds(page["now"])
            age = now - units.epoch_nanoseconds(leaf["stop"])
            if leaf.get("kind") == "Leafnode" and age < _RECENT:
                expiry = expiry_of(leaf)
                expired_at = expiry if expiry * units.SECOND <= now else 0
                closed.append((age, answer["server"]["name"], leaf.get("name", ""), leaf["reason"], expired_at))
    return [
        {"server": server, "peer": peer, "reason": reason, "expired_at": expired_at}
        for _age, server, peer, reason, expired_at in sorted(closed)
    ]


async def hidden_consumers(connection: Connection, work: HiddenConsumers) -> list[JSON]:
    query = {"account": work.account, "streams": True, "consumer": True, "direct_consumer": True, "config": True}
    answers = await connection.collect("$SYS.REQ.SERVER.PING.JSZ", query, work.servers, 3)
    return [
        consumer
        for answer in answers
        for _account, stream in streams_in(answer.get("data") or {})
        for consumer in stream.get("direct_consumer_detail") or ()
    ]


async def reconnect(connection: Connection, work: Reconnect) -> list[str]:
    """Close the leaf connections of these users, and return the users whose connections were closed."""
    closed = []
    unfound = set()
    for leaf in await _leaves(connection, work):
        if await kick(connection, work.server_id, leaf["cid"]):
            closed.append(leaf["authorized_user"])
        else:
            unfound.add(leaf["cid"])
    # A leaf that was not found has left by itself, or the server cannot close it.
    remaining = await _leaves(connection, work) if unfound else []
    if kept := [leaf["authorized_user"] for leaf in remaining if leaf["cid"] in unfound]:
        raise Failure(
            f"{listing(kept)} stays connected with its old permissions, since KICK finds no leaf before "
            f"{KICKS_LEAVES}. Restart the server.",
            restart_required=True,
        )
    return closed


async def kick(connection: Connection, server_id: str, connection_id: int) -> bool:
    """Have a server close one of its connections. Return False if the server does not find that connection."""
    try:
        await ask_server(connection, "KICK", {"cid": connection_id}, server_id)
    except Failure as failure:
        if "no such client" not in str(failure):
            raise
        return False
    return True


async def _leaves(connection: Connection, work: Reconnect) -> list[JSON]:
    """The leaf connections of these users. CONNZ gives ids on every version; LEAFZ has none on 2.10."""
    found = []
    for account in sorted({account for account, _user in work.users}):
        offset = 0
        total = 1
        while offset < total:
            query = {"acc": account, "auth": True, "offset": offset, "limit": CONNECTIONS_IN_A_PAGE}
            page = await ask_server(connection, "CONNZ", query, work.server_id)
            leaves = (peer for peer in page.get("connections") or () if peer.get("kind") == "Leafnode")
            found += [leaf for leaf in leaves if (account, leaf.get("authorized_user")) in work.users]
            offset += CONNECTIONS_IN_A_PAGE
            total = page.get("total", 0)
    return found


def streams_in(jsz: JSON) -> Iterator[tuple[str, JSON]]:
    """Yield each stream in a JSZ answer, with the name of its account."""
    for account in jsz.get("account_details") or ():
        yield from ((account["name"], stream) for stream in account.get("stream_detail") or ())
