"""The job that writes a stream's snapshot to a file."""

from __future__ import annotations

import asyncio
import hashlib
import os
from dataclasses import dataclass
from typing import Any

from .._core.base.errors import Failure
from .._core.nats.schema import JSON
from .connection import Connection, NoAnswer
from .jetstream_api import JetStream
from .transfers import chunk_size, progress_of


@dataclass(frozen=True)
class Snapshot:
    """Write a stream, with its consumers, to a new file."""

    stream: str
    path: str


async def snapshot(connection: Connection, work: Snapshot) -> JSON:
    """The server's `config` and `state`, and the file's `bytes` and `sha256`."""
    ended: asyncio.Future[tuple[str, str]] = asyncio.get_running_loop().create_future()
    inbox, progress = connection.new_inbox(), progress_of(connection, work.stream)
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
            progress(file.tell())

        stop = await connection.listen(inbox, receive)
        try:
            body = {"deliver_subject": inbox, "chunk_size": await chunk_size(connection)}
            answer = await JetStream(connection).call(f"STREAM.SNAPSHOT.{work.stream}", body)
            written = -1
            while not ended.done():
                if written == file.tell():
                    raise NoAnswer(f"the snapshot of {work.stream} stopped after {written} bytes. Run this again.")
                written = file.tell()
                await asyncio.wait([ended], timeout=connection.endpoint.timeout)
        finally:
            await stop()
        # A snapshot of less than one chunk ends with no status.
        status, description = ended.result()
        if status not in ("", "204") or not file.tell():
            raise Failure(
                f"the server broke off the snapshot of {work.stream}: {status} {description}. Check that the login may "
                f"publish to $JS.SNAPSHOT.ACK.{work.stream}.>, and run this again."
            )
        if os.geteuid() == 0:
            # Under become, it is the owner of the task's directory who fetches the file.
            os.fchown(file.fileno(), os.stat(os.path.dirname(work.path)).st_uid, -1)
        file.flush()
        # Hashing each chunk as it comes would hold the transfer up. Here it overlaps the wait for the disk.
        _synced, checksum = await asyncio.gather(
            asyncio.to_thread(os.fsync, file.fileno()), asyncio.to_thread(sha256_of, work.path)
        )
        found = {"config": answer["config"], "state": answer["state"]}
        return {**found, "bytes": file.tell(), "sha256": checksum}


def sha256_of(path: str) -> str:
    checksum = hashlib.sha256()
    with open(path, "rb") as file:
        while block := file.read(1024**2):
            checksum.update(block)
    return checksum.hexdigest()
