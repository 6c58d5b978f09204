"""Send probes, and listen for them.

A canary is a harmless message that is published in one account and listened for in the next. If it arrives, its subject
crosses that boundary. A request probe does the same for a boundary whose other side has no login.
"""

from __future__ import annotations

import asyncio
import contextlib
import json
import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from .._core.base.errors import Failure
from .._core.nats import versions
from .._core.verify.probes import BLOCKED, CROSSES, UNANSWERED, UNKNOWN, Control, Questioned, RequestProbe, payload
from .connection import Connection, together
from .controls import Controls
from .questions import Questions, trace_headers
from .system import LeafState, leaf_state

_HEADER = "Leafwright-Probe"
# A subscription takes a moment to cross a leaf, so canaries are sent again until nothing new comes for this long.
_QUIET_SECONDS = 2.0
_LEAST_ROUNDS = 8
_PAUSE = 0.1
# How long to wait if some canary's sender or listener is not among the accounts of this process.
_ALONE_SECONDS = 3.0
_ANSWER_SECONDS = 3.0


@dataclass(frozen=True)
class Canaries:
    """A job that sends and listens for the canaries of one account.

    Each entry of `send` and `listen` is a canary's name, its subject, and whether the listener replies to it.

    A control is a second message, which shows that a canary has had its chance to arrive. Controls get `patience`
    seconds, since the leaf may be slow.
    """

    send: tuple[tuple[str, str, bool], ...]
    listen: tuple[tuple[str, str, bool], ...]
    controls_sent: tuple[Control, ...] = ()
    controls_awaited: tuple[Control, ...] = ()
    patience: float = 0
    questioned: tuple[Questioned, ...] = ()


@dataclass(frozen=True)
class Heard:
    """The names of the canaries that one account heard, that got two replies, and that it could not test."""

    heard: tuple[str, ...]
    echoed: tuple[str, ...]
    denied: tuple[str, ...]
    # The leaves whose control has come through.
    controlled: tuple[str, ...] = ()


@dataclass(frozen=True)
class RequestProbes:
    questions: tuple[RequestProbe, ...]


@dataclass
class CanaryTracker:
    """The state that the accounts of one process share, so that all can stop as soon as every canary is in.

    `players` is the number of accounts that take part, and `ready` the number that have subscribed or have failed.
    While `hold` is set, the other side runs on a host and may not have started yet.
    """

    players: int
    hold: threading.Event | None = None
    ready: int = 0
    sent: set[str] = field(default_factory=set)
    awaited: set[str] = field(default_factory=set)
    done: set[str] = field(default_factory=set)
    changed: float = field(default_factory=time.monotonic)
    patience: float = 0

    def note(self, *done: str) -> None:
        """Mark these canaries or controls as done. A new name, or a call without names, starts the quiet time again."""
        if not self.done.issuperset(done) or not done:
            self.done.update(done)
            self.changed = time.monotonic()

    def is_over(self, rounds: int) -> bool:
        """Whether the accounts can stop sending, because everything has arrived or nothing new has come for a while."""
        if self.ready < self.players or (self.hold and self.hold.is_set()):
            return False
        quiet = time.monotonic() - self.changed
        if self.hold:
            return True
        if self.sent != self.awaited:
            return quiet > max(_ALONE_SECONDS, self.patience)
        return self.done >= self.awaited or (quiet > max(_QUIET_SECONDS, self.patience) and rounds >= _LEAST_ROUNDS)


async def exchange(connection: Connection, work: Canaries, board: CanaryTracker) -> Heard:
    """Listen for this account's canaries, and send its own in rounds until the shared `board` says to stop."""
    heard: set[str] = set()
    echoes: Counter[str] = Counter()
    expected = {name: echo for name, _subject, echo in work.listen}

    async def receive(message: Any) -> None:
        name = (message.headers or {}).get(_HEADER)
        if name in expected:
            heard.add(name)
            if not expected[name]:
                board.note(name)
            elif message.reply:
                # Two replies show whether the import lets more than one through.
                for _reply in range(2):
                    await connection.publish(message.reply, name.encode())

    def count_echo(message: Any) -> None:
        name = message.subject.split(".")[-2]
        if message.data.decode(errors="replace") == name:
            echoes[message.subject] += 1
        if echoes[message.subject] >= 2:
            board.note(name)

    inbox = connection.new_inbox()
    stops = []
    controls = Controls(connection, work.controls_sent, work.controls_awaited, board.note)
    questions = Questions(connection, work.questioned, board.note)
    try:
        stops.append(await connection.listen(f"{inbox}.>", count_echo))
        for subject in {subject for _name, subject, _echo in work.listen if subject}:
            stops.append(await connection.listen(subject, receive))
        await questions.open()
        await controls.open()
        await connection.flush()
        _announce(work, board)
    finally:
        board.ready += 1
        board.note()
    rounds = 0
    while not board.is_over(rounds):
        if board.ready >= board.players:
            heard_before = set(heard)
            for name, subject, echo in work.send:
                if name not in board.done and subject.lower() not in connection.denied:
                    reply = f"{inbox}.{name}.{rounds}" if echo else ""
                    await connection.publish(subject, payload(subject), reply, {_HEADER: name})
            await questions.ask()
            await controls.follow(heard_before)
            await connection.flush()
            rounds += 1
        await asyncio.sleep(_PAUSE * min(rounds + 1, 3))
    await connection.flush()
    await controls.close()
    await questions.close()
    for stop in stops:
        await stop()
    denied = (name for name, subject, _echo in (*work.send, *work.listen) if subject.lower() in connection.denied)
    echoed = {subject.split(".")[-2] for subject, count in echoes.items() if count >= 2}
    return Heard((*heard, *questions.proved), tuple(echoed), (*denied, *questions.unanswered), tuple(controls.arrived))


def _announce(work: Canaries, board: CanaryTracker) -> None:
    """Tell the other accounts what this one sends and waits for. A round with controls ends by those alone."""
    if work.patience:
        board.patience = work.patience
        board.sent.update(control.leaf for control in work.controls_sent)
        board.awaited.update(control.leaf for control in work.controls_awaited)
    else:
        board.sent.update(name for name, _subject, _echo in work.send)
        board.sent.update(question.name for question in work.questioned)
        board.awaited.update(name for name, _subject, _echo in work.listen)


async def ask(connection: Connection, work: RequestProbes) -> list[str]:
    """Send each request probe, and return the outcomes in the same order."""
    # A trace must not cross a leaf: the far side logs a violation for its answer, or on 2.10 would not honour it.
    traces = connection.version >= versions.MESSAGE_TRACING and any(question.control for question in work.questions)
    traces = traces and await leaf_state(connection, LeafState(0)) is False
    return await together(_ask(connection, question, index, traces) for index, question in enumerate(work.questions))


async def _ask(connection: Connection, question: RequestProbe, index: int, may_trace: bool) -> str:
    if question.control:
        if not may_trace or await _trace(connection, question.control) != CROSSES:
            return UNKNOWN
        return await _trace(connection, question.subject)
    reply = f"{question.reply}{index}"
    # The first try can be lost while the subscription to its reply is still on its way.
    for seconds in (0.5, _ANSWER_SECONDS):
        answer = await _first_answer(
            connection, reply, seconds, lambda: connection.publish(question.subject, payload(question.subject), reply)
        )
        if answer is not None:
            return BLOCKED if (answer.headers or {}).get("Status") == "503" else CROSSES
    return UNKNOWN if connection.denied & {question.subject.lower(), reply.lower()} else UNANSWERED


async def _trace(connection: Connection, subject: str) -> str:
    """Trace a message without delivering it, and tell whether it enters a service import."""
    inbox = connection.new_inbox()
    headers = trace_headers(inbox)
    answer = await _first_answer(
        connection, inbox, _ANSWER_SECONDS, lambda: connection.publish(subject, payload(subject), "", headers)
    )
    events = json.loads(answer.data).get("events") or () if answer is not None and answer.data else ()
    if not events or any(event.get("error") for event in events):
        return UNKNOWN
    return CROSSES if any(event["type"] == "si" for event in events) else BLOCKED


async def _first_answer(connection: Connection, inbox: str, seconds: float, send: Callable[[], Any]) -> Any:
    """Listen on an inbox, call `send`, and return the first message that arrives in time, or None."""
    arrived: asyncio.Queue[Any] = asyncio.Queue()
    stop = await connection.listen(inbox, arrived.put_nowait)
    try:
        await send()
        with contextlib.suppress(asyncio.TimeoutError):
            return await asyncio.wait_for(arrived.get(), seconds)
        return None
    finally:
        with contextlib.suppress(Failure):
            await stop()
