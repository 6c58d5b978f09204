"""Watch copies over one shared window, and look into their origins."""

from __future__ import annotations

import asyncio
import json
import time
from collections import defaultdict
from dataclasses import dataclass

from .._core import units
from .._core.errors import Failure
from .._core.jetstream import sources
from .._core.shapes import JSON
from .._core.verify.evidence import Peeked, Watched
from .connection import Connection, together
from .jetstream import JetStream, Stored
from .positions import last_copied

# Heartbeats come every second. A retry resets `active` too, so only a longer stretch of fresh samples proves any.
STALE, WINDOW_SECONDS = 3 * units.SECOND, 3.6
_SEARCH = 256
_TEST_MESSAGES, _TEST_SIZE = 192, 16 * 1024

Positions = dict[str, tuple[int, str]]


@dataclass(frozen=True)
class Watch:
    """Each entry is a copy's name, one of its sources, and whether the last copied message's digest is wanted."""

    sources: tuple[tuple[str, JSON, bool], ...]
    seconds: float = WINDOW_SECONDS


@dataclass(frozen=True)
class Peek:
    stream: str
    filters: tuple[str, ...]
    after: int
    not_before: str = ""
    digest_of: int = 0
    last_seq: int = 0


@dataclass(frozen=True)
class Peeks:
    peeks: tuple[Peek, ...]


@dataclass(frozen=True)
class TestTraffic:
    subject: str


async def watch(connection: Connection, work: Watch) -> list[Watched | None]:
    api, names = JetStream(connection), {name for name, _source, _digest in work.sources}
    first = await api.streams(names)
    started = await _positions(api, first, work, digests=False)
    begun = time.monotonic()
    samples = [(begun, _states(first, work))]
    while True:
        await asyncio.sleep(0.6)
        last = await api.streams(names)
        samples.append((time.monotonic(), _states(last, work)))
        # A link that has only just connected gets until the end of a second window to show a whole fresh one.
        opening = max((n for n, (at, _) in enumerate(samples) if samples[-1][0] - at >= WINDOW_SECONDS), default=None)
        fresh = [all(map(_is_fresh, column)) for column in zip(*(states for _at, states in samples[opening or 0 :]))]
        settled = all(ok or not _is_fresh(state) for ok, state in zip(fresh, samples[-1][1]))
        elapsed = samples[-1][0] - begun
        if opening is not None and elapsed >= work.seconds and (settled or elapsed >= work.seconds + WINDOW_SECONDS):
            break
    ended = await _positions(api, last, work, digests=True)
    results: list[Watched | None] = []
    for index, (name, source, _digest) in enumerate(work.sources):
        state, identity = samples[-1][1][index], sources.identity(source)
        if not state or name not in first:
            results.append(None)
            continue
        position, digest = ended[name].get(identity, (None, ""))
        results.append(
            Watched(
                fresh=fresh[index],
                ever_active=any(states[index].get("active", -1) >= 0 for _at, states in samples),
                error=state.get("error"),
                lag=state["lag"],
                started_at=started[name].get(identity, (None, ""))[0],
                position=position,
                digest=digest,
                stored_more=last[name]["state"]["last_seq"] > first[name]["state"]["last_seq"],
                full=_is_full(last[name]) and last[name]["state"]["last_seq"] == first[name]["state"]["last_seq"],
            )
        )
    return results


async def peek(connection: Connection, work: Peeks) -> list[Peeked]:
    api = JetStream(connection)
    return await together(_peek(api, one) for one in work.peeks)


async def publish_test(connection: Connection, work: TestTraffic) -> int:
    """Store more than one flow control window, and return the last sequence."""
    body = b"leafwright.nats verify ".ljust(min(_TEST_SIZE, connection.greeting["max_payload"]), b".")
    count = _TEST_MESSAGES * _TEST_SIZE // len(body)
    answers = [
        json.loads(answer) for answer in await together(connection.request(work.subject, body) for _n in range(count))
    ]
    if refusal := next((answer["error"] for answer in answers if "error" in answer), None):
        raise Failure(f"the origin refused a test message: {refusal.get('description')}.")
    return int(max(answer["seq"] for answer in answers))


def _states(infos: dict[str, JSON], work: Watch) -> list[JSON]:
    by_origin: dict[tuple[str, str, str], list[JSON]] = defaultdict(list)
    for name, info in infos.items():
        for state in sources.of(info):
            by_origin[name, state["name"], sources.api_prefix(state)].append(state)
    return [
        sources.state_of({"sources": by_origin[name, source["name"], sources.api_prefix(source)]}, source) or {}
        for name, source, _digest in work.sources
    ]


def _is_fresh(state: JSON) -> bool:
    return bool(0 <= state.get("active", -1) <= STALE)


def _is_full(info: JSON) -> bool:
    config, state = info["config"], info["state"]
    if config["discard"] != "new" or not state["messages"]:
        return False
    one_more = state["bytes"] + state["bytes"] // state["messages"]
    return bool(0 < config["max_msgs"] <= state["messages"] or 0 < config["max_bytes"] < one_more)


async def _positions(api: JetStream, infos: dict[str, JSON], work: Watch, digests: bool) -> dict[str, Positions]:
    wanted: dict[str, list[tuple[str, JSON, bool]]] = defaultdict(list)
    for (name, source, digest), state in zip(work.sources, _states(infos, work)):
        if name in infos:
            counts = infos[name]["config"].get("allow_msg_counter")
            wanted[name].append((sources.identity(source), state, digests and digest and not counts))
    return dict(zip(wanted, await together(_positions_in(api, infos[name], wanted[name]) for name in wanted)))


async def _positions_in(api: JetStream, info: JSON, wanted: list[tuple[str, JSON, bool]]) -> Positions:
    if info["config"].get("mirror"):
        (identity, _state, digest), last = wanted[0], info["state"]["last_seq"]
        message = await api.message(info["config"]["name"], {"seq": last}) if digest and last else None
        return {identity: (last, message.digest if message else "")}
    searched = {identity for identity, state, digest in wanted if digest or "seq" not in state}
    found = await last_copied(api, info, searched, _SEARCH)
    positions = {}
    for identity, state, digest in wanted:
        position, its_digest = found.get(identity, (None, ""))
        reported = state.get("seq", position)
        if reported is not None:
            positions[identity] = (reported, its_digest if digest and reported == position else "")
    return positions


async def _peek(api: JetStream, work: Peek) -> Peeked:
    copied = await api.message(work.stream, {"seq": work.digest_of}) if work.digest_of else None
    found: list[Stored] = []
    for subject in work.filters if work.after < work.last_seq else ():
        message = await api.message(work.stream, {"seq": work.after + 1, "next_by_subj": subject})
        if message and work.not_before and message.time < units.epoch_nanoseconds(work.not_before):
            # The first message after a time cannot be asked for, but the last one tells whether there is any.
            message = await api.message(work.stream, {"last_by_subj": subject})
            message = message if message and message.time >= units.epoch_nanoseconds(work.not_before) else None
        found += filter(None, [message])
    first = min(found, key=lambda message: message.sequence, default=None)
    digest = copied.digest if copied else ""
    return Peeked(first.sequence, "Nats-Msg-Id" in first.headers, digest) if first else Peeked(digest=digest)
