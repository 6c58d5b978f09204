"""The jobs that read a stream's messages out whole, and that write messages into one."""

from __future__ import annotations

import base64
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from .._core.base.errors import Failure
from .._core.recovery.detaching import with_room_for_fillers
from .connection import Connection, together
from .jetstream_api import ApiError, JetStream
from .scanning import scan

MESSAGE_ID = "Nats-Msg-Id"
# How many empty messages are stored before they are purged again.
FILLERS = 1000
_MOST_BYTES = 8 * 1024**2


class Whole(NamedTuple):
    """A message with its payload, in base64."""

    sequence: int
    subject: str
    headers: Mapping[str, str]
    data: str


@dataclass(frozen=True)
class ReadOut:
    """Some megabytes of a stream, from a sequence on. The answer is empty at the end."""

    stream: str
    first: int
    headers_only: bool = False


@dataclass(frozen=True)
class Publish:
    """Store these messages, in their order."""

    messages: tuple[Whole, ...]


@dataclass(frozen=True)
class Pad:
    """Raise a stream's last sequence, and keep its messages. `subject` is one that only this job uses."""

    stream: str
    subject: str
    last_seq: int


@dataclass(frozen=True)
class RememberIds:
    """Have a stream that is shut take the ids of its newest messages for duplicates, however old they are."""

    stream: str
    subject: str


async def remember_ids(connection: Connection, work: RememberIds) -> bool:
    """An id that it does not know is stored on an empty message, and outlasts its purge. False if that is not safe."""
    api = JetStream(connection)
    info = await api.call(f"STREAM.INFO.{work.stream}")
    config, last_seq, ids = info["config"], info["state"]["last_seq"], []
    async for batch in scan(api, info, max(last_seq - FILLERS + 1, 1), last_seq, headers_only=True):
        ids += [message.headers[MESSAGE_ID] for message in batch if MESSAGE_ID in message.headers]
    if not ids or config.get("deny_purge") or info["state"]["consumer_count"]:
        return not ids
    await api.call(f"STREAM.UPDATE.{work.stream}", with_room_for_fillers(config))
    try:
        await together(_store(connection, work.subject, b"", {MESSAGE_ID: one}) for one in ids)
    finally:
        await api.call(f"STREAM.PURGE.{work.stream}", {"filter": work.subject})
        await api.call(f"STREAM.UPDATE.{work.stream}", config)
    return True


async def read_out(connection: Connection, work: ReadOut) -> list[Whole]:
    api, found, size = JetStream(connection), [], 0
    info = await api.call(f"STREAM.INFO.{work.stream}")
    batches = scan(api, info, work.first, info["state"]["last_seq"], headers_only=work.headers_only)
    async for batch in batches:
        for sequence, subject, headers, data in batch:
            found.append(
                Whole(sequence, subject, headers, "" if work.headers_only else base64.b64encode(data).decode())
            )
            size += len(found[-1].data) + len(subject) + 100
        if size >= _MOST_BYTES:
            await batches.aclose()
    return found


async def publish(connection: Connection, work: Publish) -> int:
    for message in work.messages:
        await _store(connection, message.subject, base64.b64decode(message.data), message.headers)
    return len(work.messages)


async def pad(connection: Connection, work: Pad) -> None:
    api = JetStream(connection)
    while True:
        await api.call(f"STREAM.PURGE.{work.stream}", {"filter": work.subject})
        info = await api.call(f"STREAM.INFO.{work.stream}")
        lacking = work.last_seq - info["state"]["last_seq"]
        if lacking <= 0:
            return
        headers = {"Nats-Incr": "+0"} if info["config"].get("allow_msg_counter") else {}
        await together(_store(connection, work.subject, b"", headers) for _filler in range(min(lacking, FILLERS)))


async def _store(connection: Connection, subject: str, data: bytes, headers: Mapping[str, str]) -> None:
    answer = json.loads(await connection.request(subject, data, headers=headers or None) or b"{}")
    if "error" in answer:
        raise ApiError(answer["error"])
    if "seq" not in answer:
        raise Failure(
            f"something other than the stream answered on {subject}. Stop that subscriber, and run this again."
        )
