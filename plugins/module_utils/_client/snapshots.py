"""The job that writes a whole snapshot of a stream to a file."""

from __future__ import annotations

import asyncio
import os
import time
from dataclasses import dataclass
from typing import Any

from .._core.base.errors import Failure
from .._core.nats.schema import JSON
from .._core.recovery import backups
from .archives.opening import open_archive
from .archives.store_tar import StoreTar
from .connection import Connection, NoAnswer
from .file_checksum import FileChecksum
from .holdings import Holdings, holdings
from .jetstream_api import ApiError, JetStream
from .mending import Content, mend, require_same_life
from .transfers import chunk_size, show_progress

_ATTEMPTS = 3
# Before 2.15, a server takes one snapshot of a stream at a time.
_OTHER_SNAPSHOT = "snapshot in progress"
_OTHER_SNAPSHOT_SECONDS = 120
_WRITE_BACK_SECONDS = 0.25
_SERVER_GAVE_UP = "500"
# The server waits only a few seconds for a chunk's acknowledgement, which a busy disk can hold up.
_NO_ACKNOWLEDGEMENT = "408"


class _Stalled(Failure):
    """The server has stopped waiting for this client."""


@dataclass(frozen=True)
class Snapshot:
    """Write a stream, with its consumers, to a new file."""

    stream: str
    path: str


async def snapshot(connection: Connection, work: Snapshot) -> JSON:
    """Take the snapshot, and mend it if need be.

    The answer has the `config`, `state` and `sequences` of what the file holds, and the file's `bytes` and `sha256`. It
    also has the infos of the consumers from before and after, and the stream's own from after.
    """
    try:
        return await _take(connection, work)
    except OSError as error:
        raise Failure(backups.cannot_write(work.stream, os.path.dirname(work.path), error)) from None


async def _take(connection: Connection, work: Snapshot) -> JSON:
    api = JetStream(connection)
    before = await api.call(f"STREAM.INFO.{work.stream}")
    consumers_before = await api.consumers(work.stream)
    for attempt in range(1, _ATTEMPTS + 1):
        checksum = FileChecksum(work.path)
        try:
            started = await _download(connection, work, checksum)
        except _Stalled:
            if attempt == _ATTEMPTS:
                raise
            continue
        # The server gives up when a block or a consumer vanishes before its turn, and may report success all the same.
        with open_archive(work.path, started["config"], started["state"]) as archive:
            is_finished = archive.is_finished()
            is_tar = isinstance(archive, StoreTar)
        if is_finished:
            break
    if not is_finished and not is_tar:
        raise Failure(f"the server broke off {_ATTEMPTS} snapshots of {work.stream}. Look for the cause in its log.")
    held = await holdings(connection, Holdings(work.stream))
    require_same_life({**before, "state": started["state"]}, held.info)
    state = started["state"]
    consumers = await api.consumers(work.stream)
    # A tar has its consumers at the end, where they may have gone on to messages that the tar lacks.
    is_overtaken = is_tar and any(one["delivered"]["stream_seq"] > state["last_seq"] for one in consumers.values())
    if is_finished and not is_overtaken and not backups.removed_between(state, held.info["state"]):
        # A tar may also hold messages that came after its start.
        most_bytes = max(state["bytes"], held.info["state"]["bytes"])
        content = Content(held.sequences.within(1, state["last_seq"]), {**state, "bytes": most_bytes})
        info = held.info
    else:
        content = await mend(connection, work.path, started, held)
        checksum = FileChecksum(work.path)
        info = await api.call(f"STREAM.INFO.{work.stream}")
        require_same_life(held.info, info)
        consumers = await api.consumers(work.stream)
    return {
        "config": started["config"],
        "state": content.state,
        "sequences": content.sequences,
        "consumers_before": consumers_before,
        "consumers_after": consumers,
        "info_after": info,
        **await _seal(work.path, checksum),
    }


async def _download(connection: Connection, work: Snapshot, checksum: FileChecksum) -> JSON:
    """Write what the server sends to the file, and return the server's `config` and `state` from the start."""
    ended: asyncio.Future[tuple[str, str]] = asyncio.get_running_loop().create_future()
    inbox = connection.new_inbox()
    with open(os.open(work.path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:

        async def receive(message: Any) -> None:
            if ended.done():
                return
            if not message.data:
                headers = message.headers or {}
                ended.set_result((headers.get("Status", ""), headers.get("Description", "")))
                return
            try:
                if message.reply:
                    await connection.publish(message.reply, b"")
                file.write(message.data)
            except (Failure, OSError) as error:
                ended.set_exception(error)
            show_progress(connection, work.stream, file.tell())

        stop = await connection.listen(inbox, receive)
        hashing = asyncio.create_task(checksum.follow(ended))
        writing = asyncio.create_task(_write_back(file.fileno(), ended))
        try:
            answer = await _request(connection, work.stream, inbox)
            written = -1
            while not ended.done():
                if written == file.tell():
                    raise NoAnswer(f"the snapshot of {work.stream} stopped after {written} bytes. Run this again.")
                written = file.tell()
                await asyncio.wait([ended], timeout=connection.endpoint.timeout)
        finally:
            ended.cancel()
            await asyncio.gather(stop(), hashing, writing)
        # A snapshot of less than one chunk ends with no status.
        status, description = ended.result()
        if status not in ("", "204", _SERVER_GAVE_UP) or not file.tell():
            failure = _Stalled if status == _NO_ACKNOWLEDGEMENT else Failure
            raise failure(
                f"the server broke off the snapshot of {work.stream}: {status} {description}. Check that the login may "
                f"publish to $JS.SNAPSHOT.ACK.{work.stream}.>, and run this again."
            )
        return answer


async def _write_back(descriptor: int, ended: asyncio.Future[Any]) -> None:
    """Bring the file to the disk while it arrives, so that little is left to wait for at its end."""
    while not ended.done():
        await asyncio.to_thread(os.fsync, descriptor)
        await asyncio.wait([ended], timeout=_WRITE_BACK_SECONDS)


async def _request(connection: Connection, stream: str, inbox: str) -> JSON:
    body = {"deliver_subject": inbox, "chunk_size": await chunk_size(connection)}
    deadline = time.monotonic() + _OTHER_SNAPSHOT_SECONDS
    while True:
        try:
            return await JetStream(connection).call(f"STREAM.SNAPSHOT.{stream}", body)
        except ApiError as error:
            if _OTHER_SNAPSHOT not in str(error) or time.monotonic() > deadline:
                raise
        await asyncio.sleep(0.25)


async def _seal(path: str, checksum: FileChecksum) -> JSON:
    """Bring the file to the disk, and return its `bytes` and `sha256`."""
    with open(path, "r+b") as file:
        if os.geteuid() == 0:
            # Under become, it is the owner of the task's directory who fetches the file.
            os.fchown(file.fileno(), os.stat(os.path.dirname(path)).st_uid, -1)
        _synced, sha256 = await asyncio.gather(
            asyncio.to_thread(os.fsync, file.fileno()), asyncio.to_thread(checksum.catch_up)
        )
    return {"bytes": os.path.getsize(path), "sha256": sha256}
