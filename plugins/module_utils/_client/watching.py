"""Watch copies over one shared window, and look into their origins."""

from __future__ import annotations

import asyncio
import json
import time
from collections import defaultdict
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

from .._core.base import units
from .._core.base.errors import Failure
from .._core.history.tracking import own_subjects
from .._core.history.trail import Tracked
from .._core.jetstream import sources
from .._core.nats.schema import JSON
from .._core.verify.evidence import Peeked, Watched
from .connection import Connection, together
from .jetstream_api import JetStream
from .messages import Messages
from .trails import GLANCE, positions_in

# Heartbeats come every second. A retry resets `active` too, so only a longer stretch of fresh samples proves any.
STALE, WINDOW_SECONDS = 3 * units.SECOND, 3.6
# Retries are at least 2 s apart. Of two signs of life that are this far apart, one is a heartbeat or a message.
_ONE_BEAT = range(units.SECOND // 2, units.SECOND * 3 // 2)
_GLANCE_SECONDS = 1.3
_TEST_MESSAGES, _TEST_SIZE = 192, 16 * 1024


@dataclass(frozen=True)
class Watch:
    """With `heard_at`, each source's last sign of life, it ends once all have had a heartbeat, or should have."""

    links: tuple[Tracked, ...]
    seconds: float = WINDOW_SECONDS
    heard_at: tuple[int, ...] = ()


@dataclass(frozen=True)
class Peek:
    stream: str
    filters: tuple[str, ...]
    after: int
    not_before: str = ""
    last_seq: int = 0


@dataclass(frozen=True)
class Peeks:
    peeks: tuple[Peek, ...]


@dataclass(frozen=True)
class TestTraffic:
    subject: str


async def watch(connection: Connection, work: Watch) -> list[Watched | None]:
    api, names = JetStream(connection), {tracked.copy for tracked in work.links}
    first = await api.streams(names)
    started = await _positions(api, first, work)
    last, samples, fresh = await (_glance if work.heard_at else _window)(api, work, first)
    ended = await _positions(api, last, work)
    results: list[Watched | None] = []
    for index, tracked in enumerate(work.links):
        state, name = samples[-1][index], tracked.copy
        if not state or name not in first:
            results.append(None)
            continue
        has_grown = last[name]["state"]["last_seq"] > first[name]["state"]["last_seq"]
        lags = [states[index]["lag"] for states in samples if states[index]]
        is_own_growth = (
            _has_one_feed(last[name])
            or (started[index] is None and ended[index] is not None)
            or any(later < earlier for earlier, later in zip(lags, lags[1:]))
        )
        results.append(
            Watched(
                fresh=fresh[index],
                ever_active=any(states[index].get("active", -1) >= 0 for states in samples),
                error=state.get("error"),
                lag=state["lag"],
                started_at=started[index],
                position=ended[index],
                stored_more=has_grown and is_own_growth,
                full=_is_full(last[name]) and not has_grown,
                idle_for=state.get("active", -1),
            )
        )
    return results


class _Seen(NamedTuple):
    """The copies at the end, each sample of their sources' states, and which sources have had heartbeats."""

    last: dict[str, JSON]
    samples: list[list[JSON]]
    fresh: list[bool]


async def _window(api: JetStream, work: Watch, first: dict[str, JSON]) -> _Seen:
    times, samples = [time.monotonic()], [_states(first, work)]
    while True:
        await asyncio.sleep(0.6)
        last = await api.streams({tracked.copy for tracked in work.links})
        times.append(time.monotonic())
        samples.append(_states(last, work))
        # A link that has only just connected gets until the end of a second window to show a whole fresh one.
        opening = max((n for n, at in enumerate(times) if times[-1] - at >= WINDOW_SECONDS), default=None)
        fresh = [all(map(is_fresh, column)) for column in zip(*samples[opening or 0 :])]
        settled = all(ok or not is_fresh(state) for ok, state in zip(fresh, samples[-1]))
        elapsed = times[-1] - times[0]
        if opening is not None and elapsed >= work.seconds and (settled or elapsed >= work.seconds + WINDOW_SECONDS):
            return _Seen(last, samples, fresh)


async def _glance(api: JetStream, work: Watch, first: dict[str, JSON]) -> _Seen:
    deadline, last, samples = time.monotonic() + _GLANCE_SECONDS, first, []
    signs = [[earlier] for earlier in work.heard_at]
    while True:
        samples.append(_states(last, work))
        for seen, tracked, state in zip(signs, work.links, samples[-1]):
            seen.append(last_sign_of_life(last.get(tracked.copy), state))
        fresh = [
            is_fresh(state) and any(later - earlier in _ONE_BEAT for earlier, later in combinations(seen, 2))
            for seen, state in zip(signs, samples[-1])
        ]
        if all(fresh) or time.monotonic() > deadline:
            return _Seen(last, samples, fresh)
        await asyncio.sleep(0.1)
        last = await api.streams({tracked.copy for tracked in work.links})


def last_sign_of_life(copy: JSON | None, state: JSON | None) -> int:
    """When a source last heard from its origin, by its server's clock. It is 0 if that does not show."""
    if not copy or "ts" not in copy or not state or state.get("active", -1) < 0:
        return 0
    return int(units.epoch_nanoseconds(copy["ts"]) - state["active"])


async def peek(connection: Connection, work: Peeks) -> list[Peeked]:
    api = JetStream(connection)
    return await together(_peek(api, one) for one in work.peeks)


async def publish_test(connection: Connection, work: TestTraffic) -> int:
    """Store more than one flow control window, and return the last sequence."""
    body = b"leafwright.nats verify ".ljust(min(_TEST_SIZE, await connection.max_payload()), b".")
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
        for name, source in ((tracked.copy, tracked.source) for tracked in work.links)
    ]


def is_fresh(state: JSON) -> bool:
    return bool(0 <= state.get("active", -1) <= STALE)


def _has_one_feed(info: JSON) -> bool:
    """Whether all that a copy stores comes from one source. Any other copy can grow while this link is dead."""
    return len(sources.of(info["config"])) == 1 and not own_subjects(info["config"])


def _is_full(info: JSON) -> bool:
    config, state = info["config"], info["state"]
    if config["discard"] != "new" or not state["messages"]:
        return False
    one_more = state["bytes"] + state["bytes"] // state["messages"]
    return bool(0 < config["max_msgs"] <= state["messages"] or 0 < config["max_bytes"] < one_more)


async def _positions(api: JetStream, infos: dict[str, JSON], work: Watch) -> list[int | None]:
    return await positions_in(api, infos, [(tracked, GLANCE) for tracked in work.links])


async def _peek(api: JetStream, work: Peek) -> Peeked:
    messages, found = Messages(api, work.stream), []
    for subject in work.filters if work.after < work.last_seq else ():
        message = await messages.next(work.after + 1, [subject])
        if message and work.not_before and message.time < units.epoch_nanoseconds(work.not_before):
            # The first message after a time cannot be asked for, but the last one tells whether there is any.
            message = await messages.last([subject])
            message = message if message and message.time >= units.epoch_nanoseconds(work.not_before) else None
        if message:
            found.append(message)
    if not found:
        return Peeked()
    first = min(found)
    return Peeked(first.sequence, first.has_id, first.time, first.size)
