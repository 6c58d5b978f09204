"""The jobs that move a stream's replica or its leader to another node, and that wait for replicas to catch up."""

from __future__ import annotations

import asyncio
import contextlib
import json
import time
from dataclasses import dataclass

from .._core.base.errors import Failure
from .._core.cluster import settling
from .._core.cluster.settling import Settling
from .._core.cluster.state import Group, SiteState
from .._core.nats import versions
from .._core.nats.subject_table import API
from .connection import Connection, NoAnswer, NoResponders
from .jetstream_api import ApiError, JetStream
from .progress import Progress
from .site_state import SurveySite, read_state

_PAUSE_SECONDS = 0.3
# An election can swallow the request for a move. It is sent again if the move has not begun after this long.
_SECONDS_TO_BEGIN = 10
_MOST_REQUESTS = 3
# An older server picks some peers only once in eight elections.
_MOST_ELECTIONS = 40
_SECONDS_FOR_AN_ELECTION = 3


@dataclass(frozen=True)
class AwaitReplicas:
    """Wait until these streams, each an account's id and a name, and their consumers have all their replicas.

    The job fails once nothing has come further for `patience` seconds. The streams in `may_be_short` only need those
    replicas to catch up that they have.
    """

    streams: tuple[tuple[str, str], ...]
    patience: float
    may_be_short: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True)
class MoveReplica:
    """Move a stream's replica and its consumers off a node, to one with these tags. The result names what was lost."""

    account: str
    stream: str
    node: str
    patience: float
    tags: tuple[str, ...] = ()


@dataclass(frozen=True)
class HandOverLead:
    """Have one of these nodes lead a stream. The result is the node that leads it in the end."""

    stream: str
    to: tuple[str, ...]


async def await_replicas(connection: Connection, work: AwaitReplicas) -> list[Group]:
    return await _settled(connection, work, Settling(may_be_short=work.may_be_short))


async def move_replica(connection: Connection, work: MoveReplica) -> list[str]:
    """A move that an earlier run has begun is only waited for."""
    this_stream = AwaitReplicas(((work.account, work.stream),), work.patience)
    before = await _read(connection, this_stream)
    if not before:
        return []
    if before[0].is_moving:
        return settling.losses(before, await _settled(connection, this_stream, Settling()))
    # A stream that is short of a replica gets it with the move.
    before = await _settled(connection, this_stream, Settling(may_be_short=this_stream.streams))
    if before and work.node in before[0].nodes:
        await _begin_move(connection, work, this_stream)
    after = await _settled(connection, this_stream, Settling(without=work.node))
    return settling.losses(before, after)


async def _begin_move(connection: Connection, work: MoveReplica, this_stream: AwaitReplicas) -> None:
    subject = f"{API}.ACCOUNT.STREAM.MOVE.{work.account}.{work.stream}"
    body = json.dumps({"server": work.node, "tags": work.tags}).encode()
    refusal: Failure = Failure("the meta leader did not answer.")
    for _request in range(_MOST_REQUESTS):
        # The stream's leader answers, which may take until the move has ended. Only the stream's peers tell.
        with contextlib.suppress(NoAnswer, NoResponders):
            answer = json.loads(await connection.request(subject, body, timeout=1))
            refusal = ApiError(answer["error"]) if "error" in answer else refusal
        deadline = time.monotonic() + _SECONDS_TO_BEGIN
        while time.monotonic() < deadline:
            groups = await _read(connection, this_stream)
            if not groups or groups[0].is_moving or work.node not in groups[0].nodes:
                return
            await asyncio.sleep(_PAUSE_SECONDS)
    raise Failure(f"stream {work.stream} did not begin to move off {work.node}: {refusal}")


async def _read(connection: Connection, work: AwaitReplicas) -> list[Group]:
    return _groups_in(await read_state(connection, _survey_for(work)), work)


async def _settled(connection: Connection, work: AwaitReplicas, watch: Settling) -> list[Group]:
    """Wait for two readings in a row without a fault. One alone can fall between two steps of the server."""
    known: list[str] | None = None
    deadline = 0.0
    while True:
        state = await read_state(connection, _survey_for(work))
        groups = _groups_in(state, work)
        faults = watch.faults(state, groups)
        if not state.leader or any(member.is_heard for member in state.down):
            faults.append("not every node has answered")
        if not faults and known == []:
            return groups
        if faults != known:
            known = faults
            deadline = time.monotonic() + work.patience
        elif time.monotonic() > deadline:
            raise Failure(
                f"nothing has come further for {work.patience:g} s: {settling.describe(faults)}. Read the servers' "
                "logs, and run this again, or raise nats_server_timeout."
            )
        if faults:
            connection.say(Progress(f"Waiting for replicas: {settling.describe(faults)}."))
        await asyncio.sleep(_PAUSE_SECONDS)


def _survey_for(work: AwaitReplicas) -> SurveySite:
    accounts = {account for account, _stream in work.streams}
    return SurveySite(account=min(accounts) if len(accounts) == 1 else "")


def _groups_in(state: SiteState, work: AwaitReplicas) -> list[Group]:
    wanted = set(work.streams)
    return [group for group in state.groups if (group.account, group.stream) in wanted]


async def hand_over_lead(connection: Connection, work: HandOverLead) -> str:
    """An older server picks the next leader by chance, so its leader steps down until the right one is elected."""
    api = JetStream(connection)
    prefers = connection.version >= versions.PREFERRED_LEADERS
    body = {"placement": {"preferred": work.to[0]}} if prefers else None

    async def current_leader() -> str:
        info = await api.call(f"STREAM.INFO.{work.stream}")
        return str(info["cluster"].get("leader", ""))

    leader = await current_leader()
    for _election in range(_MOST_REQUESTS if prefers else _MOST_ELECTIONS):
        if leader in work.to:
            break
        await api.hint(f"STREAM.LEADER.STEPDOWN.{work.stream}", body)
        former = leader
        deadline = time.monotonic() + _SECONDS_FOR_AN_ELECTION
        while leader == former and time.monotonic() < deadline:
            await asyncio.sleep(_PAUSE_SECONDS)
            leader = await current_leader()
    return leader
