"""The jobs that watch a cluster's members change, find what a dead node held, and remove that node."""

from __future__ import annotations

import asyncio
import time
from dataclasses import dataclass

from .._core.base import units
from .._core.base.errors import Failure
from .._core.cluster import mute_nodes
from .._core.cluster.settling import Awaited, meta_fault
from .._core.cluster.state import SiteState
from . import gate
from .connection import Connection, together
from .jetstream_api import STREAM_NOT_FOUND, ApiError, JetStream
from .progress import Progress
from .site_state import SurveySite, read_state

_SECONDS_TO_FORGET = 20
_SECONDS_FOR_A_LEADER = 20


@dataclass(frozen=True)
class AwaitMeta:
    """Wait for the meta group. The result is what it still lacks after `patience` seconds, or an empty text."""

    awaited: Awaited
    patience: float


@dataclass(frozen=True)
class FindMute:
    """Wait for the meta leader to hear a node that has just started.

    The result is the site's state if the node seems mute. It is None if the node is heard, or if nobody can tell.
    """

    node: str


@dataclass(frozen=True)
class AssignedNames:
    """List an account's streams as the meta leader knows them, and the consumers of those in `with_consumers`."""

    with_consumers: tuple[str, ...]


@dataclass(frozen=True)
class DeleteLost:
    """Delete streams, and consumers as `stream.consumer`, that only a dead node held."""

    names: tuple[str, ...]


@dataclass(frozen=True)
class RemoveMember:
    peer_id: str


async def await_meta(connection: Connection, work: AwaitMeta) -> str:
    deadline = time.monotonic() + work.patience
    while True:
        fault = meta_fault(await read_state(connection, SurveySite(with_streams=False)), work.awaited)
        if not fault or time.monotonic() > deadline:
            return fault
        connection.say(Progress(f"Waiting, since {fault}."))
        await asyncio.sleep(0.25)


async def find_mute(connection: Connection, work: FindMute) -> SiteState | None:
    started = time.monotonic()
    # The last reading at which no leader could have heard the node.
    unheard_since = started
    while unheard_since - started < _SECONDS_FOR_A_LEADER:
        asked_at = time.monotonic()
        state = await read_state(connection, SurveySite(with_streams=False, also=(work.node,)))
        if mute_nodes.is_heard(state, work.node, int((asked_at - started) * units.SECOND)):
            return None
        if not mute_nodes.could_be_heard(state, work.node):
            unheard_since = time.monotonic()
        elif asked_at - unheard_since > mute_nodes.SECONDS_TO_BE_HEARD:
            break
        await asyncio.sleep(0.25)
    state = await read_state(connection, SurveySite(also=(work.node,)))
    return state if mute_nodes.is_suspect(state, work.node, int((time.monotonic() - started) * units.SECOND)) else None


async def assigned_names(connection: Connection, work: AssignedNames) -> dict[str, tuple[str, ...]]:
    api = JetStream(connection)

    async def consumers_of(stream: str) -> tuple[str, ...]:
        if stream not in work.with_consumers:
            return ()
        try:
            return tuple(map(str, await api.paged(f"CONSUMER.NAMES.{stream}", "consumers")))
        except ApiError as error:
            if error.code != STREAM_NOT_FOUND:
                raise
            return ()

    streams = list(map(str, await api.paged("STREAM.NAMES", "streams")))
    return dict(zip(streams, await together(map(consumers_of, streams))))


async def delete_lost(connection: Connection, work: DeleteLost) -> None:
    """Delete them, and wait until the meta leader has forgotten them. No answer to the deletes can show that."""
    await together(gate.delete_lost(JetStream(connection), name) for name in work.names)
    parents = tuple({name.partition(".")[0] for name in work.names if "." in name})
    deadline = time.monotonic() + _SECONDS_TO_FORGET
    while True:
        assigned = await assigned_names(connection, AssignedNames(parents))
        known = {*assigned, *(f"{stream}.{name}" for stream, names in assigned.items() for name in names)}
        if known.isdisjoint(work.names):
            return
        if time.monotonic() > deadline:
            raise Failure(f"the cluster did not delete {min(known.intersection(work.names))}. Run this again.")
        await asyncio.sleep(0.5)


async def remove_member(connection: Connection, work: RemoveMember) -> None:
    await gate.remove_server(JetStream(connection), work.peer_id)
