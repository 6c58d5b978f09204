"""The job that asks a hub when the creds of its connected leafnodes end."""

from __future__ import annotations

from dataclasses import dataclass

from .._core.jwt import tokens
from .._core.nats.schema import JSON
from .connection import Connection

_MOST_CONNECTIONS = 4096
_SECONDS = 2
# Every leafnode subscribes below this to detect loops. The filter keeps an account's many clients out of the answer.
LOOP_DETECTION = "$LDS.>"


@dataclass(frozen=True)
class LeafCreds:
    """Ask this many nodes about the leafnodes in the login's account."""

    nodes: int


def expiry_of(connection: JSON) -> int:
    """Return when the JWT of a connection in CONNZ ends, in seconds. It is 0 if there is no JWT, or it never ends."""
    try:
        return tokens.expiry(tokens.decode(connection.get("jwt", ""), "user"))
    except ValueError:
        return 0


async def leaf_creds(connection: Connection, work: LeafCreds) -> dict[str, int]:
    """Return when the creds of each leafnode end, by its server's name. Creds that never end are left out."""
    query = {"auth": True, "filter_subject": LOOP_DETECTION, "limit": _MOST_CONNECTIONS}
    # The request also crosses to an unrestricted leafnode, whose answer must not be counted as one of the hub's.
    query["domain"] = connection.greeting.get("domain", "")
    expiries = {}
    for answer in await connection.collect("$SYS.REQ.ACCOUNT.PING.CONNZ", query, work.nodes, _SECONDS):
        for peer in (answer.get("data") or {}).get("connections") or ():
            if peer.get("kind") == "Leafnode" and (expiry := expiry_of(peer)):
                expiries[peer.get("name", "")] = expiry
    return expiries
