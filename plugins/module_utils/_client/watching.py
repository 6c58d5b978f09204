"""The jobs that watch copies for a few seconds, look into their origins, and publish test messages."""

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
STALE = 3 * units.SECOND
WINDOW_SECONDS = 3.6
# Retries are at least 2 s apart. Of two signs of life that are this far apart, one is a heartbeat or a message.
_ONE_BEAT = range(units.SECOND // 2, units.SECOND * 3 // 2)
_GLANCE_SECONDS = 1.3
_TEST_MESSAGES = 192
_TEST_SIZE = 16 * 1024


@dataclass(frozen=True)
class Watch:
    """A job that watches the sources of these links for `seconds`.

    With `heard_at`, which holds each source's last sign of life, it takes only a glance. It then ends as soon as every
    source has had a heartbeat, or should have had one.
    """

    links: tuple[Tracked, ...]
    seconds: float = WINDOW_SECONDS
    heard_at: tuple[int, ...] = ()


@dataclass(frozen=True)
class Peek:
    """A request for an origin's first message beyond the sequence `after` that passes the filters."""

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
    """Report how each link's source behaved while it was watched. The entry is None if the source is not there."""
    api = JetStream(connection)
    names = {tracked.copy for tracked in work.links}
    first = await api.streams(names)
    started = await _positions(api, first, work)
    sample = _glance if work.heard_at else _window
    last, samples, fresh = await sample(api, work, first)
    ended = await _positions(api, last, work)
    results: list[Watched | None] = []
    for index, tracked in enumerate(work.links):
        state = samples[-1][index]
        name = tracked.copy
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
                free_bytes=None if has_grown else _free_bytes(last[name]),
            )
        )
    return results


class _Seen(NamedTuple):
    """The copies at the end, each sample of their sources' states, and which sources have had heartbeats."""

    last: dict[str, JSON]
    samples: list[list[JSON]]
    fresh: list[bool]


async def _window(api: JetStream, work: Watch, first: dict[str, JSON]) -> _Seen:
    """Sample the sources' states for a whole window. A source counts as fresh if every sample in it is fresh."""
    times = [time.monotonic()]
    samples = [_states(first, work)]
    while True:
        await asyncio.sleep(0.6)
        last = await api.streams({tracked.copy for tracked in work.links})
        times.append(time.monotonic())
        samples.append(_states(last, work))
        # A link that has only just connected gets until the end of a second window to be fresh for a whole window.
        opening = max((index for index, at in enumerate(times) if times[-1] - at >= WINDOW_SECONDS), default=None)
        fresh = [all(map(is_fresh, source_states)) for source_states in zip(*samples[opening or 0 :])]
        settled = all(stayed_fresh or not is_fresh(state) for stayed_fresh, state in zip(fresh, samples[-1]))
        elapsed = times[-1] - times[0]
        if opening is not None and elapsed >= work.seconds and (settled or elapsed >= work.seconds + WINDOW_SECONDS):
            return _Seen(last, samples, fresh)


async def _glance(api: JetStream, work: Watch, first: dict[str, JSON]) -> _Seen:
    """Sample the sources' states only until each source has had a heartbeat, or should have had one."""
    deadline = time.monotonic() + _GLANCE_SECONDS
    last = first
    samples = []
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
    return await together(_peek(api, request) for request in work.peeks)


async def publish_test(connection: Connection, work: TestTraffic) -> int:
    """Publish more test data than fits into one flow control window, and return the last sequence."""
    body = b"leafwright.nats verify ".ljust(min(_TEST_SIZE, await connection.max_payload()), b".")
    count = _TEST_MESSAGES * _TEST_SIZE // len(body)
    replies = await together(connection.request(work.subject, body) for _number in range(count))
    answers = [json.loads(reply) for reply in replies]
    if refusal := next((answer["error"] for answer in answers if "error" in answer), None):
        raise Failure(f"the origin refused a test message: {refusal.get('description')}.")
    return int(max(answer["seq"] for answer in answers))


def _states(infos: dict[str, JSON], work: Watch) -> list[JSON]:
    """Pick each link's source state out of the copies' infos. The state is empty for a source that is not there."""
    by_origin: dict[tuple[str, str, str], list[JSON]] = defaultdict(list)
    for name, info in infos.items():
        for state in sources.of(info):
            by_origin[name, state["name"], sources.api_prefix(state)].append(state)
    states = []
    for tracked in work.links:
        candidates = by_origin[tracked.copy, tracked.source["name"], sources.api_prefix(tracked.source)]
        states.append(sources.state_of({"sources": candidates}, tracked.source) or {})
    return states


def is_fresh(state: JSON) -> bool:
    """Whether a source has heard from its origin within the last few seconds."""
    return bool(0 <= state.get("active", -1) <= STALE)


def _has_one_feed(info: JSON) -> bool:
    """Whether all that a copy stores comes from one source. Any other copy can grow while this link is dead."""
    return len(sources.of(info["config"])) == 1 and not own_subjects(info["config"])


def _is_full(info: JSON) -> bool:
    """Whether a stream that discards new messages has no room for another message of its average size."""
    config = info["config"]
    state = info["state"]
    if config["discard"] != "new" or not state["messages"]:
        return False
    one_more = state["bytes"] + state["bytes"] // state["messages"]
    return bool(0 < config["max_msgs"] <= state["messages"] or 0 < config["max_bytes"] < one_more)


def _free_bytes(info: JSON) -> int | None:
    """Return how many more bytes a stream takes before it refuses messages, or None if it never does."""
    config = info["config"]
    if config["discard"] != "new" or config["max_bytes"] <= 0:
        return None
    return int(config["max_bytes"] - info["state"]["bytes"])


async def _positions(api: JetStream, infos: dict[str, JSON], work: Watch) -> list[int | None]:
    return await positions_in(api, infos, [(tracked, GLANCE) for tracked in work.links])


async def _peek(api: JetStream, work: Peek) -> Peeked:
    if work.after >= work.last_seq:
        return Peeked()
    messages = Messages(api, work.stream)
    found = []
    for subject in work.filters:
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
    return Peeked(first.sequence, first.has_id, first.time, first.size, first.subject, first.digest)
