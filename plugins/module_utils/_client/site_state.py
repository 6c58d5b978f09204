"""Ask all nodes of a site what they hold, through the system account."""

from __future__ import annotations

import asyncio
import contextlib
import json
import time
from dataclasses import dataclass
from typing import Any

from .._core.base.errors import Failure
from .._core.cluster.state import SiteState, best_of, from_answers
from .._core.nats.schema import JSON
from .connection import Connection

# How long to wait for a node that may only be slow. By the next request, the meta leader knows whether it is silent.
_SECONDS_FOR_A_NODE = 3
_SECONDS_TO_SETTLE = 2
_MOST_REQUESTS = 4
_EVERY_ACCOUNT = 1_000_000


@dataclass(frozen=True)
class SurveySite:
    """A job that reads a site's `SiteState`. A healthy site takes one request.

    The streams and consumers are read only in a cluster, and with `account` only those of that account.
    """

    account: str = ""
    # Servers to wait for although they may be no members.
    also: tuple[str, ...] = ()
    # How many answers to wait for. A node that is no member yet may answer after all of the members.
    answers: int = 0
    with_streams: bool = True
    # Ask again, a few times, while no node is down, and replicas are missing or a node is no member.
    doubts_missing_replicas: bool = False


async def survey(connection: Connection, work: SurveySite) -> SiteState:
    """Ask again, a few times, while the site has no meta leader or a node that the leader hears has not answered."""
    for _request in range(_MOST_REQUESTS):
        started = time.monotonic()
        state = await read_state(connection, work)
        if _is_complete(state):
            break
        await asyncio.sleep(started + _SECONDS_FOR_A_NODE - time.monotonic())
    for _request in range(_MOST_REQUESTS - 1 if work.doubts_missing_replicas else 0):
        is_unsettled = state.left_out or any(group.missing_replicas for group in state.groups)
        if state.down or not state.leader or not is_unsettled:
            break
        await asyncio.sleep(_SECONDS_TO_SETTLE)
        later = await read_state(connection, work)
        state = best_of(state, later) if _is_complete(later) else state
    return state


async def read_state(connection: Connection, work: SurveySite) -> SiteState:
    """Send one request, and wait until every node that is expected to answer has done so."""
    query: JSON = {"accounts": True, "limit": _EVERY_ACCOUNT, "account": work.account}
    if connection.clustered and work.with_streams:
        query.update(streams=True, consumer=True, config=True)
    answers: list[JSON] = []
    is_complete = asyncio.Event()

    def receive(message: Any) -> None:
        answers.append(json.loads(message.data or b"{}"))
        # Putting the answers together is too slow to do for each, so only their headings are looked at.
        so_far = from_answers(map(_heading, answers))
        has_the_expected = len(answers) >= work.answers and so_far.nodes.keys() >= set(work.also)
        if not message.data or (_is_complete(so_far) and has_the_expected):
            is_complete.set()

    inbox = connection.new_inbox()
    stop = await connection.listen(inbox, receive)
    await connection.publish("$SYS.REQ.SERVER.PING.JSZ", json.dumps(query).encode(), reply=inbox)
    with contextlib.suppress(asyncio.TimeoutError):
        await asyncio.wait_for(is_complete.wait(), _SECONDS_FOR_A_NODE)
    await stop()
    if not all(answers):
        raise Failure("JSZ takes a login of the system account, and this is another account's.")
    return from_answers(answers)


def _heading(answer: JSON) -> JSON:
    data = answer.get("data") or {}
    return {**answer, "data": {key: value for key, value in data.items() if key != "account_details"}}


def _is_complete(state: SiteState) -> bool:
    if not state.is_clustered:
        return bool(state.nodes)
    return bool(state.leader) and not any(member.is_heard for member in state.down)
