"""The job that asks a hub which leafnodes are connected to one of its accounts."""

from __future__ import annotations

from dataclasses import dataclass

from .connection import Connection

_MOST_CONNECTIONS = 4096
_SECONDS = 2
# The hub can have more nodes than the topology lists, so the job takes every answer that comes in time.
_ANY_NUMBER = 10_000


@dataclass(frozen=True)
class ConnectedLeaves:
    """A job that lists the server names of the leafnodes in the login's account, on any running node of the hub."""


async def connected_leaves(connection: Connection, _work: ConnectedLeaves) -> list[str] | None:
    """Return the leafnodes' names, or None if the login may not ask or a node has too many connections to list."""
    query = {"limit": _MOST_CONNECTIONS}
    answers = await connection.collect("$SYS.REQ.ACCOUNT.PING.CONNZ", query, _ANY_NUMBER, _SECONDS)
    pages = [answer.get("data") or {} for answer in answers]
    if not pages or any(not page or page["total"] > _MOST_CONNECTIONS for page in pages):
        return None
    connections = [peer for page in pages for peer in page.get("connections") or ()]
    return sorted({peer.get("name", "") for peer in connections if peer.get("kind") == "Leafnode"})
