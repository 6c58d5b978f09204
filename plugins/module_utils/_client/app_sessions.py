"""Look at apps on running servers: which clients use their logins, and what the server lets those logins do."""

from __future__ import annotations

import asyncio
import json
from dataclasses import dataclass, field, replace

from .._core.base.errors import Failure
from .._core.nats.app_table import USER_INFO
from .._core.nats.endpoint import Endpoint, Login
from .._core.nats.schema import JSON
from .connection import CLIENT_NAME, Connection, together

_PATIENCE_SECONDS = 3
_ALL_CONNECTIONS = 1_000_000
# Few enough not to crowd real clients out of an account's max_connections.
_LOGINS_AT_ONCE = 4


@dataclass(frozen=True)
class AppClients:
    """A job for the system account that lists the subscriptions of each client of these logins, by identity.

    It fails unless `servers` many nodes answer.
    """

    identities: tuple[str, ...]
    servers: int


@dataclass(frozen=True)
class TryLogins:
    """A job that logs in to each node with each login, and asks the server for that connection's permissions.

    Its result has a list for each login, with an answer from each node. Nothing else is sent or subscribed to.
    """

    inbox_prefixes: tuple[str, ...]
    logins: tuple[Login, ...] = field(repr=False)


async def app_clients(connection: Connection, work: AppClients) -> dict[str, list[list[str]]]:
    async def clients_of(identity: str) -> list[list[str]]:
        body = {"auth": True, "user": identity, "subscriptions": True, "limit": _ALL_CONNECTIONS}
        answers = await connection.collect("$SYS.REQ.SERVER.PING.CONNZ", body, work.servers, _PATIENCE_SECONDS)
        pages = [answer["data"] for answer in answers if "data" in answer]
        if len(pages) < work.servers:
            raise Failure(f"only {len(pages)} of {work.servers} nodes listed their clients.")
        clients = (client for page in pages for client in page["connections"] or ())
        # Another run's verification logs in as each app for a moment.
        return [client.get("subscriptions_list", []) for client in clients if client.get("name") != CLIENT_NAME]

    return dict(zip(work.identities, await together(map(clients_of, work.identities))))


async def try_logins(connection: Connection, work: TryLogins) -> list[list[JSON]]:
    by_node = await together(_try_at(connection.endpoint, url, work) for url in connection.endpoint.servers)
    return [list(answers) for answers in zip(*by_node)]


async def _try_at(site: Endpoint, url: str, work: TryLogins) -> list[JSON]:
    slots = asyncio.Semaphore(_LOGINS_AT_ONCE)
    silence: list[JSON] = []

    async def attempt(login: Login, inbox_prefix: str) -> JSON:
        # A listener that requires client certificates takes the site's, whoever logs in.
        login = replace(login, tls_cert=site.login.tls_cert, tls_key=site.login.tls_key)
        async with slots:
            # Each further login would wait for a node that does not answer.
            if silence:
                return silence[0]
            answer = await _user_info(
                replace(site, servers=(url,), login=login, previous_login=None, inbox_prefix=inbox_prefix)
            )
            if answer.get("cause") == "offline":
                silence.append(answer)
            return answer

    answers = await together(map(attempt, work.logins, work.inbox_prefixes))
    # Our own other logins may have taken the account's last connections.
    for index in (index for index, answer in enumerate(answers) if answer.get("cause") == "full"):
        answers[index] = await attempt(work.logins[index], work.inbox_prefixes[index])
    return answers


async def _user_info(endpoint: Endpoint) -> JSON:
    """Return the node's `info` on this login, or the `cause` and the `message` of a failure."""
    session = Connection(endpoint)
    try:
        await session.open()
        info = json.loads(await session.ask(USER_INFO)).get("data") or {}
    except Failure as failure:
        cause = "full" if "connections exceeded" in str(failure).lower() else failure.fields.get("cause", "")
        return {"node": session.address, "cause": cause, "message": str(failure), "denied": sorted(session.denied)}
    finally:
        await session.close()
    return {"node": session.greeting["server_name"], "info": info}
