"""Read and push accounts' JWTs through the system account. Each node answers for itself."""

from __future__ import annotations

import asyncio
import json
import time
from dataclasses import dataclass, field

from .._core.base.errors import Failure, listing
from .._core.jwt import tokens
from .._core.nats.schema import JSON
from .connection import Connection, NoResponders, together
from .system import ask_server


@dataclass(frozen=True)
class Nodes:
    """A job that lists a site's nodes.

    Each has its `name`, its `version` and its trusted `operators`, and the `max_payload` of the connected node.
    """


@dataclass(frozen=True)
class StoredJwts:
    """A job that fetches account JWTs from the resolver of each node. Without `keys`, it fetches every account.

    `nodes` is the number of nodes whose answers are awaited. The result has the distinct JWTs for each account key.
    """

    nodes: int
    keys: tuple[str, ...] = ()


@dataclass(frozen=True)
class Push:
    """A job that pushes account JWTs.

    Each entry holds an account's key, the JWTs that may be stored for that account now, and its new JWT.
    """

    nodes: int
    jwts: tuple[tuple[str, tuple[str, ...], str], ...] = field(repr=False)


@dataclass(frozen=True)
class LoadedAccounts:
    """A job that asks each node what it has loaded of these accounts.

    The result has the `jwt` in force and its valid `imports`, by account key and node. The job waits up to `patience`
    seconds for each node to run the JWT that is given in `jwts`.
    """

    nodes: int
    jwts: dict[str, str] = field(repr=False)
    patience: float = 0


@dataclass(frozen=True)
class WithStreams:
    """A job that finds out which of these accounts hold a stream.

    An account also counts as holding a stream if some node does not answer.
    """

    nodes: int
    keys: tuple[str, ...]


async def nodes(connection: Connection, _work: Nodes) -> list[JSON]:
    own = await ask_server(connection, "VARZ")
    every = [own]
    if (count := await _count_nodes(connection, own)) > 1:
        answers = await ask_nodes(connection, "$SYS.REQ.SERVER.PING.VARZ", {}, count)
        every = [answer["data"] for answer in answers if "data" in answer] or every
    max_payload = await connection.max_payload()
    return [
        {
            "name": varz["server_name"],
            "version": varz["version"],
            "operators": varz.get("trusted_operators_claim") or [],
            "max_payload": max_payload,
        }
        for varz in every
    ]


async def _count_nodes(connection: Connection, varz: JSON) -> int:
    """How many nodes run in all clusters. A node counts only its own cluster, so one node of each is asked."""
    one_of_each = [varz]
    if varz.get("gateway"):
        gateways = (await ask_server(connection, "GATEWAYZ")).get("outbound_gateways") or {}
        # An outbound gateway's connection is named after the id of the node at its other end.
        far_ends = [gateway["connection"]["name"] for gateway in gateways.values() if gateway.get("connection")]
        one_of_each += await together(ask_server(connection, "VARZ", server_id=far_end) for far_end in far_ends)
    return sum(node.get("remotes", 0) + 1 for node in one_of_each)


async def stored_jwts(connection: Connection, work: StoredJwts) -> dict[str, list[str]]:
    try:
        await connection.request("$SYS.REQ.CLAIMS.LIST")
    except NoResponders:
        raise Failure(
            "this server has no full resolver, so JWTs cannot be read from it and pushed to it. Give it one, or issue "
            "the grants yourself from render with nats_render_format: nsc."
        ) from None
    lists = await ask_nodes(connection, "$SYS.REQ.CLAIMS.LIST", "", work.nodes)
    known = {key for answer in lists for key in answer.get("data") or ()}
    keys = sorted(known.intersection(work.keys) if work.keys else known)
    return dict(zip(keys, await together(_look_up(connection, key, work.nodes) for key in keys)))


async def push(connection: Connection, work: Push) -> None:
    """Push each JWT, unless someone else has pushed another for that account meanwhile.

    A push replaces whatever is stored, so the stored JWTs are checked right before each push.
    """
    for key, expected, token in work.jwts:
        name = tokens.decode(token, "account").get("name", key)
        if not set(await _look_up(connection, key, work.nodes)) <= set(expected):
            raise Failure(f"someone else has just pushed the JWT of {name}. Run this again.")
        answers = await ask_nodes(connection, "$SYS.REQ.CLAIMS.UPDATE", token, work.nodes)
        if errors := {answer["error"].get("description", "") for answer in answers if "error" in answer}:
            raise Failure(f"the server refused the JWT of {name}: {listing(sorted(errors))}.")


async def loaded_accounts(connection: Connection, work: LoadedAccounts) -> dict[str, dict[str, JSON]]:
    """Have each node load the accounts, and return what it runs of each.

    The accounts are loaded one by one. If they import from each other, first logins that come together can fail.
    """
    deadline = time.monotonic() + work.patience
    loaded = {}
    for key, token in work.jwts.items():
        while True:
            await ask_nodes(connection, f"$SYS.REQ.ACCOUNT.{key}.CONNZ", {"limit": 1}, work.nodes)
            answers = await ask_nodes(connection, "$SYS.REQ.SERVER.PING.ACCOUNTZ", {"account": key}, work.nodes)
            loaded[key] = {answer["server"]["name"]: _in_force(answer.get("data") or {}) for answer in answers}
            if all(node["jwt"] == token for node in loaded[key].values()) or time.monotonic() > deadline:
                break
            await asyncio.sleep(0.1)
    return loaded


async def with_streams(connection: Connection, work: WithStreams) -> list[str]:
    holding = []
    for key in work.keys:
        answers = await ask_nodes(connection, f"$SYS.REQ.ACCOUNT.{key}.JSZ", {"streams": True}, work.nodes)
        if len(answers) < work.nodes or any((answer.get("data") or {}).get("stream_detail") for answer in answers):
            holding.append(key)
    return holding


def _in_force(accountz: JSON) -> JSON:
    detail = accountz.get("account_detail") or {}
    imports = [entry for entry in detail.get("imports") or () if not entry.get("invalid")]
    # Versions differ in which of these holds the local subject.
    spellings = ("subject", "to", "local_subject")
    return {
        "jwt": detail.get("jwt", ""),
        "imports": [
            (imported["type"], imported["account"], imported[key])
            for imported in imports
            for key in spellings
            if imported.get(key)
        ],
    }


async def _look_up(connection: Connection, key: str, count: int) -> list[str]:
    """Return the distinct JWTs that the nodes store for an account."""
    answers = await connection.gather(f"$SYS.REQ.ACCOUNT.{key}.CLAIMS.LOOKUP", b"", count)
    if not answers:
        raise Failure(f"no node answers a lookup of the account {key}. Check the system user's permissions.")
    return sorted({answer.decode(errors="replace") for answer in answers if answer})


async def ask_nodes(connection: Connection, subject: str, body: JSON | str, count: int) -> list[JSON]:
    answers = await connection.gather(subject, (body if isinstance(body, str) else json.dumps(body)).encode(), count)
    if not any(answers):
        raise Failure(f"no node answers {subject}. Check that the system user may publish to it.")
    return [json.loads(answer) for answer in answers if answer]
