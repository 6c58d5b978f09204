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
    """Have a stream that is shut treat the ids of its newest messages as duplicates, however old they are."""

    stream: str
    subject: str


async def remember_ids(connection: Connection, work: RememberIds) -> bool:
    """Publish an empty message with each of the newest ids, and purge those messages again.

    The stream stores the empty message if it does not know the id, and remembers the id after the purge. Returns False,
    and does nothing, if that is not safe because the stream has consumers or denies purges.
    """
    api = JetStream(connection)
    info = await api.call(f"STREAM.INFO.{work.stream}")
    config = info["config"]
    last_seq = info["state"]["last_seq"]
    ids = []
    async for batch in scan(api, info, max(last_seq - fillers.BATCH + 1, 1), last_seq, headers_only=True):
        ids += [message.headers[MESSAGE_ID] for message in batch if MESSAGE_ID in message.headers]
    if not ids:
        return True
    if config.get("deny_purge") or info["state"]["consumer_count"]:
        return False
    await gate.send(api, f"STREAM.UPDATE.{work.stream}", fillers.with_room_for_ids(config, ids))
    try:
        await together(_store_filler(connection, work.subject, {MESSAGE_ID: message_id}) for message_id in ids)
    finally:
        await gate.send(api, f"STREAM.PURGE.{work.stream}", {"filter": work.subject})
        await gate.send(api, f"STREAM.UPDATE.{work.stream}", config)
    return True


async def pad(connection: Connection, work: Pad) -> None:
    """Store and purge batches of empty messages until the stream's last sequence reaches the wanted one."""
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
