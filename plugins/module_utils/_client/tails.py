"""The jobs that read a tail from an old primary, and publish it to the new primary.

A tail is the messages that the old primary took, and that its standby never got.
"""

from __future__ import annotations

import base64
import json
from dataclasses import dataclass
from typing import NamedTuple

from .._core.base import units
from .._core.jetstream import ownership
from .._core.nats.schema import JSON
from .._core.recovery import tails
from .._core.recovery.tails import Envelope, TailProgress, TailRules, Whole
from .._core.topology import derived_names
from . import gate
from .connection import Connection
from .jetstream_api import MESSAGE_NOT_FOUND, JetStream
from .messages import read_headers
from .scanning import as_stored, scan

_MOST_BYTES = 8 * 1024**2
_MOST_ENVELOPES = 50_000
# How many messages are published between two marks of the progress.
_BATCH = 200
_WRONG_LAST_SEQUENCE = (10071, 10164)


@dataclass(frozen=True)
class Envelopes:
    """A job that reads what identifies each message between two sequences, without the payloads.

    It returns some thousands of envelopes at a time, and an empty list once there are no more.
    """

    stream: str
    first: int
    last: int


@dataclass(frozen=True)
class ReadOut:
    """A job that reads the whole messages between two sequences.

    It returns some megabytes at a time, and an empty list once there are no more.
    """

    stream: str
    first: int
    last: int


@dataclass(frozen=True)
class Republish:
    """Publish these messages in their order, to a stream that takes a tail."""

    stream: str
    messages: tuple[Whole, ...]
    rules: TailRules
    progress: TailProgress


class Republished(NamedTuple):
    """How far a tail has come. `refusal` is what the server said of the message at which it stopped."""

    progress: TailProgress
    refusal: str = ""


async def envelopes(connection: Connection, work: Envelopes) -> list[Envelope]:
    api = JetStream(connection)
    found = []
    batches = scan(api, await api.call(f"STREAM.INFO.{work.stream}"), work.first, work.last, headers_only=True)
    async for batch in batches:
        for message in batch:
            identity = message.headers.get(tails.MESSAGE_ID, ""), message.headers.get(tails.TAIL_HEADER, "")
            found.append(Envelope(message.sequence, message.time, message.subject, *identity))
        if len(found) >= _MOST_ENVELOPES:
            await batches.aclose()
    return found


async def read_out(connection: Connection, work: ReadOut) -> list[Whole]:
    found = []
    size = 0
    async for batch in as_stored(JetStream(connection), work.stream, work.first, work.last):
        for stored in batch:
            headers = base64.b64decode(stored.get("hdrs", "")).decode("latin-1")
            time = units.epoch_nanoseconds(stored["time"])
            found.append(Whole(stored["seq"], time, stored["subject"], headers, stored.get("data", "")))
            size += len(found[-1].data) + len(headers) + len(stored["subject"])
        if size >= _MOST_BYTES:
            break
    return [message for message in found if message.sequence <= work.last]


async def republish(connection: Connection, work: Republish) -> Republished:
    largest = min(filter(None, (work.rules.largest, await connection.max_payload())))
    publisher = _Publisher(JetStream(connection), work, largest)
    refusal = ""
    for batch in publisher.batches():
        await publisher.mark(sending=batch[-1].sequence)
        if refusal := await publisher.send_all(batch):
            break
    await publisher.mark(sending=0)
    return Republished(publisher.progress, refusal)


class _Publisher:
    """Publishes a tail, and keeps the mark from which another run can go on."""

    def __init__(self, api: JetStream, work: Republish, largest: int) -> None:
        self._api = api
        self._work = work
        self._largest = largest
        self.progress = work.progress

    def batches(self) -> list[list[Whole]]:
        """Split the messages into the batches that are sent between two marks.

        A message with no room for the tail header ends its batch, since only the mark can tell that it has arrived.
        """
        batches: list[list[Whole]] = [[]]
        for message in self._work.messages:
            batches[-1].append(message)
            if len(batches[-1]) == _BATCH or not self._has_room_for_tail_header(message):
                batches.append([])
        return [batch for batch in batches if batch]

    async def mark(self, sending: int) -> None:
        """Record the progress in the stream's metadata. `sending` is the last sequence of the next batch, or 0."""
        info = await self._api.call(f"STREAM.INFO.{self._work.stream}")
        self.progress = self.progress._replace(sending=sending, after=info["state"]["last_seq"])
        marked = ownership.with_marks(info["config"], {ownership.TAIL: str(self.progress)})
        await gate.send(self._api, f"STREAM.UPDATE.{self._work.stream}", marked)

    async def send_all(self, batch: list[Whole]) -> str:
        """Send a batch in order. Return the server's words if it refuses a message, or else an empty text."""
        for message in batch:
            answer = await self._send(message)
            if "error" in answer:
                return f"sequence {message.sequence}: {answer['error'].get('description')}"
            if "seq" in answer and not answer.get("duplicate") and not self._has_room_for_tail_header(message):
                self.progress = self.progress.with_bare(answer["seq"])
            self.progress = self.progress.after_message(message)
        return ""

    async def _send(self, message: Whole) -> JSON:
        """Send one message, and return the server's acknowledgement.

        A bucket's value or a rollup must not replace a newer message on its subject. If there is a newer message, a
        value is left out and the result is empty, while a rollup is sent as a plain message.
        """
        rules = self._work.rules
        is_value = rules.is_value(message.subject)
        if not is_value and not (rules.allows_rollup and tails.rolls_up_its_subject(message)):
            return await self._publish(message, keeps_rollup=False)
        last = await self._last_on(message.subject)
        while not rules.is_newer(last, self.progress):
            answer = await self._publish(message, rules.allows_rollup, expected_last=last.sequence)
            earlier = last
            if answer.get("error", {}).get("err_code") in _WRONG_LAST_SEQUENCE:
                last = await self._last_on(message.subject)
            if last == earlier:
                return answer
        return {} if is_value else await self._publish(message, keeps_rollup=False)

    async def _last_on(self, subject: str) -> Envelope:
        return await self._stored({"last_by_subj": subject})

    async def _stored(self, query: JSON) -> Envelope:
        """Fetch the envelope of one message. Its sequence is 0 if the stream has no such message."""
        answer = await self._api.call(f"STREAM.MSG.GET.{self._work.stream}", query, absent=[MESSAGE_NOT_FOUND])
        stored = answer.get("message", {"seq": 0, "subject": ""})
        return Envelope(stored["seq"], 0, stored["subject"], tail=read_headers(stored).get(tails.TAIL_HEADER, ""))

    async def _publish(self, message: Whole, keeps_rollup: bool, expected_last: int | None = None) -> JSON:
        """Publish a message, and publish it again without its id if another old message has taken that id.

        The old primary may have stored two messages with one id. The second can only arrive without that id.
        """
        lines = tails.kept_headers(message, keeps_rollup)
        answer = await self._publish_with(message, lines, expected_last)
        if not answer.get("duplicate"):
            return answer
        first = await self._stored({"seq": answer["seq"]})
        if not self._work.rules.is_other_old_message(first, message, self.progress):
            return answer
        without_id = [line for line in lines if not line.startswith(f"{tails.MESSAGE_ID}:")]
        return await self._publish_with(message, without_id, expected_last)

    async def _publish_with(self, message: Whole, kept: list[str], expected_last: int | None) -> JSON:
        lines = list(kept)
        if self._has_room_for_tail_header(message):
            lines.append(self._tail_line(message))
        condition = f"{tails.EXPECTED_LAST}: {expected_last}"
        if expected_last is not None and self._fits(message, [*lines, condition]):
            lines.append(condition)
        subject = f"{derived_names.tail_prefix(self._work.stream)}.{message.subject}"
        block = tails.header_block(lines)
        data = base64.b64decode(message.data)
        return dict(json.loads(await self._api.connection.request_verbatim(subject, block, data)))

    def _has_room_for_tail_header(self, message: Whole) -> bool:
        return self._fits(message, [*tails.kept_headers(message, keeps_rollup=True), self._tail_line(message)])

    def _fits(self, message: Whole, lines: list[str]) -> bool:
        return len(tails.header_block(lines)) + len(base64.b64decode(message.data)) <= self._largest

    def _tail_line(self, message: Whole) -> str:
        return f"{tails.TAIL_HEADER}: {tails.tail_header(self.progress.life, message.sequence, message.time)}"
