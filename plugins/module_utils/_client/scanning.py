"""Read a stretch of a stream in order, without consuming any of it."""

from __future__ import annotations

import asyncio
import base64
import json
import secrets
import time
from collections.abc import AsyncGenerator, AsyncIterator, Mapping, Sequence
from typing import Any, NamedTuple

from .._core.base import units
from .._core.base.errors import Failure
from .._core.nats import subjects
from .._core.nats.schema import JSON
from .._core.topology import derived_names
from . import gate
from .connection import IN_FLIGHT, NoAnswer, together
from .jetstream_api import MESSAGE_NOT_FOUND, JetStream
from .messages import read_headers

# One pull's worth, which is all that is held in memory at a time.
_PULL_BYTES = 16 * 1024**2
_PULL_MESSAGES = 10_000
_NO_RESPONDERS = "503"
_PAUSE_SECONDS = 0.1


class Stored(NamedTuple):
    sequence: int
    subject: str
    headers: Mapping[str, str]
    data: bytes
    time: int


async def scan(
    api: JetStream, info: JSON, first: int, last: int, filters: Sequence[str] = (">",), headers_only: bool = False
) -> AsyncGenerator[list[Stored], None]:
    """Yield the messages from `first` to `last` that pass the filters, in batches.

    Close the iterator if it is left early, so that its temporary consumer is deleted.
    """
    if first > last:
        return
    stream = info["config"]["name"]
    # Only a limits stream is read through a consumer. On any other stream, a consumer would take messages away or hold
    # them back.
    name = await _create_reader(api, stream, first, filters, headers_only) if _is_limits_stream(info) else ""
    try:
        batches = _pull_batches(api, stream, name) if name else _fetch_batches(api, stream, first, last, filters)
        async for batch in batches:
            yield [message for message in batch if message.sequence <= last]
            if batch and batch[-1].sequence >= last:
                break
    finally:
        if name:
            await gate.send(api, f"CONSUMER.DELETE.{stream}.{name}")


def _is_limits_stream(info: JSON) -> bool:
    return bool(info["config"]["retention"] == "limits")


async def _create_reader(api: JetStream, stream: str, first: int, filters: Sequence[str], headers_only: bool) -> str:
    """Create a temporary consumer, and return its name.

    The name is empty if the login or the stream's limits allow no consumer.
    """
    name = derived_names.reader_name(secrets.token_hex(4))
    config = {
        "name": name,
        "ack_policy": "none",
        "deliver_policy": "by_start_sequence",
        "opt_start_seq": first,
        "headers_only": headers_only,
        "mem_storage": True,
        "num_replicas": 1,
        "inactive_threshold": 30 * units.SECOND,
        **({} if ">" in filters else {"filter_subjects": list(filters)}),
    }
    answer = await api.hint(f"CONSUMER.CREATE.{stream}.{name}", {"stream_name": stream, "config": config})
    return name if "config" in answer else ""


async def _pull_batches(api: JetStream, stream: str, name: str) -> AsyncIterator[list[Stored]]:
    """Yield batches of messages from the temporary consumer, and fail if a message is lost on its way."""
    connection = api.connection
    delivered = 0
    subject = f"{connection.endpoint.api_prefix}.CONSUMER.MSG.NEXT.{stream}.{name}"
    request = json.dumps({"batch": _PULL_MESSAGES, "max_bytes": _PULL_BYTES, "no_wait": True}).encode()
    while True:
        batch, status = await _pull_when_answered(api, subject, request)
        if not batch and status != "404":
            raise Failure(f"stream {stream} ended a read with status {status}. Run this again.")
        if not batch:
            return
        # A reply subject ends with the stream's sequence, the consumer's, the message's time, and how many are left.
        numbers = [message.reply.rsplit(".", 4)[1:4] for message in batch]
        delivered += len(batch)
        if int(numbers[-1][1]) != delivered:
            raise Failure(f"messages of stream {stream} went astray while it was read. Run this again.")
        yield [
            Stored(int(sequence), message.subject, message.headers or {}, message.data, int(stored_at))
            for message, (sequence, _delivered, stored_at) in zip(batch, numbers)
        ]


async def _pull_when_answered(api: JetStream, subject: str, request: bytes) -> tuple[list[Any], str]:
    """Pull a batch, and try again for as long as nothing answers.

    In a cluster, a new consumer can be confirmed before the other nodes know which node takes its pull requests.
    """
    deadline = time.monotonic() + api.connection.endpoint.timeout
    while True:
        batch, status = await _pull(api, subject, request)
        if status != _NO_RESPONDERS or time.monotonic() > deadline:
            return batch, status
        await asyncio.sleep(_PAUSE_SECONDS)


async def _pull(api: JetStream, subject: str, request: bytes) -> tuple[list[Any], str]:
    """Send one pull request. Return its messages, and the status that ended it, if any did."""
    connection = api.connection
    batch = []
    ended = asyncio.get_running_loop().create_future()

    def receive(message: Any) -> None:
        if message.reply:
            batch.append(message)
        if (not message.reply or len(batch) == _PULL_MESSAGES) and not ended.done():
            ended.set_result("" if message.reply else (message.headers or {}).get("Status", ""))

    inbox = connection.new_inbox()
    stop = await connection.listen(inbox, receive)
    try:
        await connection.publish(subject, request, reply=inbox)
        heard = -1
        while not ended.done():
            if heard == len(batch):
                raise NoAnswer(
                    f"{connection.address} did not answer {subject}. Check that the login may publish there."
                )
            heard = len(batch)
            await asyncio.wait([ended], timeout=connection.endpoint.timeout)
        return batch, ended.result()
    finally:
        await stop()


async def _fetch_batches(
    api: JetStream, stream: str, first: int, last: int, filters: Sequence[str]
) -> AsyncIterator[list[Stored]]:
    """Yield batches of messages that are fetched one by one, without a consumer."""
    async for batch in as_stored(api, stream, first, last):
        yield [
            Stored(
                stored["seq"],
                stored["subject"],
                read_headers(stored),
                base64.b64decode(stored.get("data", "")),
                units.epoch_nanoseconds(stored["time"]),
            )
            for stored in batch
            if subjects.any_overlap([stored["subject"]], filters)
        ]


async def as_stored(api: JetStream, stream: str, first: int, last: int) -> AsyncIterator[list[JSON]]:
    """Yield batches of messages as STREAM.MSG.GET gives them, with their headers untouched.

    The last batch may go beyond `last`.
    """

    async def next_from(sequence: int) -> JSON:
        query = {"seq": sequence, "next_by_subj": ">"}
        answer = await api.call(f"STREAM.MSG.GET.{stream}", query, absent=[MESSAGE_NOT_FOUND])
        return dict(answer.get("message") or {})

    while first <= last:
        answers = await together(map(next_from, range(first, min(first + IN_FLIGHT, last + 1))))
        found = {stored["seq"]: stored for stored in answers if stored}
        if not found:
            return
        yield [found[sequence] for sequence in sorted(found)]
        first = max(found) + 1
