"""Publish a rehearsal's loads, and count what arrives."""

from __future__ import annotations

import asyncio
import json
import time
from collections.abc import Collection, Mapping

from .._client.connection import Connection, together
from .._client.jetstream_api import JetStream
from .._core.base.errors import Failure, listing, suggest
from .._core.nats.endpoint import Endpoint
from .._core.nats.schema import JSON
from .._core.rehearsal.loads import SKIP_ADVICE, Load, Loads
from .._core.topology.model import Topology
from .._core.topology.objects import Address, Place

_PATIENCE_SECONDS = 90


async def load_links(topology: Topology, endpoints: Mapping[Place, Endpoint], skipped: Collection[str]) -> list[Load]:
    """Publish test messages through every link that is not skipped, and fail unless they all arrive."""
    links = topology.present_links
    known = {link.name for link in links}
    for name in set(skipped) - known:
        raise Failure(f"skip_links: there is no link '{name}'.{suggest(name, known)}")
    streams = sorted({end for link in links for end in (link.origin, link.copy)})
    connections = {place: Connection(endpoints[place]) for place in {stream.place for stream in streams}}
    try:
        await together(connection.open() for connection in connections.values())
        infos = await _infos(connections, streams)
        loads = Loads(links, {stream: info["config"] for stream, info in infos.items()}, skipped)
        planned = loads.plan()
        for load in planned:
            await _send(connections, load, loads.uncounted)
        return planned
    finally:
        await asyncio.gather(*(connection.close() for connection in connections.values()))


async def _send(connections: Mapping[Place, Connection], load: Load, uncounted: Collection[Address]) -> None:
    """Publish one load in bursts, and wait after each burst until every stream has stored its share."""
    paths = listing(dict.fromkeys(link.path for link in load.links))
    start = await _positions(connections, load)
    body = b"." * load.size
    for done in range(0, load.count, load.burst):
        sent = min(done + load.burst, load.count)
        requests = (connections[load.stream.place].request(load.subject, body) for _number in range(done, sent))
        for answer in map(json.loads, await together(requests)):
            if "error" in answer:
                said = answer["error"].get("description")
                raise Failure(f"{paths}: {load.stream} refused a message to {load.subject}: {said}. {SKIP_ADVICE}")
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while faults := _faults(load, start, await _positions(connections, load), sent, uncounted):
            if time.monotonic() > deadline:
                raise Failure(f"{paths}: after {sent} messages to {load.subject} in {load.stream}, {listing(faults)}.")
            await asyncio.sleep(0.01)


def _faults(
    load: Load, start: Mapping[Address, int], now: Mapping[Address, int], sent: int, uncounted: Collection[Address]
) -> list[str]:
    """Describe each stream that has not stored what it should have, now that `sent` messages are published."""
    faults = []
    for stream, times in load.arrivals.items():
        stored = now[stream] - start[stream]
        due = sent * times
        # A mirror keeps its origin's sequences, gaps included, so its position is no count.
        if stream in load.mirrors and stream not in uncounted:
            if now[stream] != now[load.mirrors[stream]]:
                faults.append(f"{stream} is at {now[stream]} and its origin at {now[load.mirrors[stream]]}")
        elif stored < due or (stored > due and stream not in uncounted):
            faults.append(f"{stream} has stored {stored} instead of {due}")
    return faults


async def _positions(connections: Mapping[Place, Connection], load: Load) -> dict[Address, int]:
    return {stream: info["state"]["last_seq"] for stream, info in (await _infos(connections, load.arrivals)).items()}


async def _infos(connections: Mapping[Place, Connection], streams: Collection[Address]) -> dict[Address, JSON]:
    calls = (JetStream(connections[stream.place]).call(f"STREAM.INFO.{stream.name}") for stream in streams)
    return dict(zip(streams, await together(calls)))
