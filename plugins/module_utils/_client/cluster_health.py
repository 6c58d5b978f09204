"""Wait until every node, gateway and replica of a cluster is fit."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Iterator
from dataclasses import dataclass

from .._core.base.errors import listing
from .._core.nats.schema import JSON
from .connection import Connection
from .progress import Progress
from .system import streams_in


@dataclass(frozen=True)
class Health:
    """Wait for a cluster to be fit. A server's name is empty where only their number is known."""

    servers: tuple[str, ...]
    patience: float
    has_gateways: bool = False


async def health(connection: Connection, work: Health) -> list[str]:
    """Wait for the cluster, and return what is still wrong when the patience runs out.

    Under load, not all replicas are current at the same instant. So a stream counts as fit once it has been seen fit.
    """
    deadline = time.monotonic() + work.patience
    fit: set[str] = set()
    while True:
        parts = await _parts(connection, work)
        if not any(fault for part, fault in parts.items() if part.startswith("node")):
            fit.update(part for part, fault in parts.items() if not fault)
        faults = [
            f"{part}: {fault}"
            for part, fault in parts.items()
            if fault and (part not in fit or part.startswith("node"))
        ]
        if not faults or time.monotonic() > deadline:
            return faults
        connection.say(Progress(f"Waiting for the cluster: {listing(faults, 3)}"))
        await asyncio.sleep(0.5)


async def _parts(connection: Connection, work: Health) -> dict[str, str]:
    """What is wrong with each part of the cluster, or an empty text for a part that is fit.

    A node that has barely begun to catch up passes /healthz, so each group's leader is asked about its replicas.
    """
    count = len(work.servers)
    checks = await connection.collect("$SYS.REQ.SERVER.PING.HEALTHZ", {}, count, 3)
    states = {answer["server"]["name"]: answer.get("data") or {} for answer in checks if "server" in answer}
    parts = {}
    unnamed = iter(states)
    for name in (name or next(unnamed, "?") for name in work.servers):
        state = states.get(name, {"error": "it does not answer"})
        parts[f"node {name}"] = "" if state.get("status") == "ok" else str(state.get("error") or "it is not healthy")
    if work.has_gateways:
        parts.update(await _gateways(connection, count))
    query = {"accounts": True, "streams": True, "consumer": True, "limit": 100_000}
    for answer in await connection.collect("$SYS.REQ.SERVER.PING.JSZ", query, count, 3):
        for part, group in _groups(answer.get("data") or {}):
            if group.get("leader") == answer["server"]["name"]:
                behind = [
                    r["name"]
                    for r in group.get("replicas") or ()
                    if not r["current"] or r.get("lag") or r.get("offline")
                ]
                parts[part] = f"{listing(behind)} is not current" if behind else ""
            else:
                parts.setdefault(part, "it has no leader")
    return parts


async def _gateways(connection: Connection, count: int) -> dict[str, str]:
    """Say what is wrong with each node's gateways, of which /healthz says nothing.

    A node dials one node of each other cluster, so only its outbound connections are required.
    """
    answers = await connection.collect("$SYS.REQ.SERVER.PING.GATEWAYZ", {}, count, 3)
    nodes = {answer["server"]["name"]: answer["data"] for answer in answers if "data" in answer}
    clusters = {node.get("name", "") for node in nodes.values()}
    parts = {}
    for name, node in nodes.items():
        unreached = sorted(clusters - {node.get("name", ""), *(node.get("outbound_gateways") or ())})
        parts[f"node {name}'s gateway"] = f"it is not connected to {listing(unreached)}" if unreached else ""
    return {**parts, "nodes' gateways": "" if len(nodes) >= count else "not every node tells of them"}


def _groups(jsz: JSON) -> Iterator[tuple[str, JSON]]:
    yield "the cluster's metadata", jsz.get("meta_cluster") or {}
    for account, stream in streams_in(jsz):
        yield f"stream {account}/{stream['name']}", stream.get("cluster") or {}
        for consumer in stream.get("consumer_detail") or ():
            if (consumer.get("cluster") or {}).get("replicas"):
                yield f"consumer {account}/{stream['name']}/{consumer['name']}", consumer["cluster"]
