"""The jobs that store empty messages in a closed stream, and purge them again."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass

from .._core.base.errors import Failure
from .._core.recovery import fillers
from .._core.recovery.tails import MESSAGE_ID
from . import gate
from .connection import Connection, together
from .jetstream_api import ApiError, JetStream
from .scanning import scan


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
    async for batch in scan(api, info, max(last_seq - fillers.BATCH + 1, 1), last_seq, headers_only=True):
        ids += [message.headers[MESSAGE_ID] for message in batch if MESSAGE_ID in message.headers]
    if not ids or config.get("deny_purge") or info["state"]["consumer_count"]:
        return not ids
    await gate.send(api, f"STREAM.UPDATE.{work.stream}", fillers.with_room_for_ids(config, ids))
    try:
        await together(_store_filler(connection, work.subject, {MESSAGE_ID: one}) for one in ids)
    finally:
        await gate.send(api, f"STREAM.PURGE.{work.stream}", {"filter": work.subject})
        await gate.send(api, f"STREAM.UPDATE.{work.stream}", config)
    return True


async def pad(connection: Connection, work: Pad) -> None:
    api = JetStream(connection)
    while True:
        await gate.send(api, f"STREAM.PURGE.{work.stream}", {"filter": work.subject})
        info = await api.call(f"STREAM.INFO.{work.stream}")
        lacking = work.last_seq - info["state"]["last_seq"]
        if lacking <= 0:
            return
        count = fillers.next_batch(info, lacking)
        if not count:
            raise Failure(
                f"{work.stream} is too full to move its sequence on. Raise the account's limit for one stream."
            )
        headers = {"Nats-Incr": "+0"} if info["config"].get("allow_msg_counter") else {}
        await together(_store_filler(connection, work.subject, headers) for _filler in range(count))


async def _store_filler(connection: Connection, subject: str, headers: Mapping[str, str]) -> None:
    answer = json.loads(await connection.request(subject, b"", headers=headers or None) or b"{}")
    if "error" in answer:
        raise ApiError(answer["error"])
    if "seq" not in answer:
        raise Failure(
            f"something other than the stream answered on {subject}. Stop that subscriber, and run this again."
        )
