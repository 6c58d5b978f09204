"""Find and reconnect leafnode connections from which a server has removed the subscriptions.

When a new JWT changes the stream imports of an account, or an account that it imports streams from, the server checks
every subscription in that account again. It checks a leafnode's subscriptions against the wrong one of its two
permission lists, and removes them. The connection stays up, but carries nothing in that direction any more.

Each end of a leafnode connection always subscribes to a subject for loop detection, and that subscription is removed
with the others. So a connection that lacks it has been stripped.
"""

from __future__ import annotations

import asyncio
from dataclasses import dataclass
from typing import NamedTuple

from .._core.base.errors import Failure
from .._core.nats.schema import JSON
from .._core.nats.versions import KICKS_LEAVES
from .connection import Connection, together
from .leaf_creds import LOOP_DETECTION
from .resolver import ask_nodes
from .system import CONNECTIONS_IN_A_PAGE, kick

# A leafnode that has only just connected has not sent its subscriptions yet.
_SECONDS_TO_SUBSCRIBE = 1


@dataclass(frozen=True)
class StrippedLeaves:
    """A job that finds out which of these accounts have a stripped leafnode connection, and returns their keys.

    `nodes` is the number of nodes whose answers are awaited.
    """

    nodes: int
    keys: tuple[str, ...]


@dataclass(frozen=True)
class ReconnectStrippedLeaves:
    """Close the stripped leafnode connections of these accounts. Each leafnode then connects again by itself."""

    nodes: int
    keys: tuple[str, ...]


class _Leaf(NamedTuple):
    account: str
    server_id: str
    connection_id: int
    name: str


async def stripped_leaves(connection: Connection, work: StrippedLeaves) -> list[str]:
    return sorted({leaf.account for leaf in await _find(connection, work.nodes, work.keys)})


async def reconnect_stripped_leaves(connection: Connection, work: ReconnectStrippedLeaves) -> None:
    not_found = set()
    for leaf in sorted(await _find(connection, work.nodes, work.keys)):
        if not await kick(connection, leaf.server_id, leaf.connection_id):
            not_found.add(leaf)
    # A leafnode that was not found has left by itself, or the server cannot close its connection.
    if not_found and (kept := not_found & await _find(connection, work.nodes, work.keys)):
        raise Failure(
            f"the server has removed the subscriptions of the leafnode {min(kept).name}, as it does when a JWT changes "
            f"an account's imports. Before {KICKS_LEAVES}, KICK finds no leafnode. Restart that leafnode.",
            changed=True,
        )


async def _find(connection: Connection, nodes: int, keys: tuple[str, ...]) -> set[_Leaf]:
    """Return the leafnode connections that lack the loop detection subscription now, and still a moment later."""

    async def look() -> set[_Leaf]:
        by_account = await together(_without_loop_detection(connection, nodes, key) for key in keys)
        return {leaf for leaves in by_account for leaf in leaves}

    suspects = await look()
    if not suspects:
        return set()
    await asyncio.sleep(_SECONDS_TO_SUBSCRIBE)
    return suspects & await look()


async def _without_loop_detection(connection: Connection, nodes: int, key: str) -> set[_Leaf]:
    """Return an account's leafnode connections that lack the subscription for loop detection.

    An account may have very many clients. So all its connections are listed only if fewer leafnodes have that
    subscription than are connected.
    """
    answers = await ask_nodes(connection, "$SYS.REQ.SERVER.PING.ACCOUNTZ", {"account": key}, nodes)
    details = [(answer.get("data") or {}).get("account_detail") or {} for answer in answers]
    connected = sum(detail.get("leafnode_connections", 0) for detail in details)
    if not connected:
        return set()
    healthy = await _leaves(connection, nodes, key, {"filter_subject": LOOP_DETECTION})
    if len(healthy) >= connected:
        return set()
    return await _leaves(connection, nodes, key, {}) - healthy


async def _leaves(connection: Connection, nodes: int, key: str, query: JSON) -> set[_Leaf]:
    """List the account's leafnode connections that match a CONNZ query, on every node."""
    found = set()
    offset = 0
    total = 1
    while offset < total:
        paged = {**query, "offset": offset, "limit": CONNECTIONS_IN_A_PAGE}
        for answer in await ask_nodes(connection, f"$SYS.REQ.ACCOUNT.{key}.CONNZ", paged, nodes):
            page = answer.get("data") or {}
            total = max(total, page.get("total", 0))
            for peer in page.get("connections") or ():
                if peer.get("kind") == "Leafnode":
                    found.add(_Leaf(key, answer["server"]["id"], peer["cid"], peer.get("name", "")))
        offset += CONNECTIONS_IN_A_PAGE
    return found
