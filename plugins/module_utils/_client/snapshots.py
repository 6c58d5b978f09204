"""The jobs that move a stream's snapshot between a server and a file."""

from __future__ import annotations

import asyncio
import hashlib
import json
import os
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .._core.base.errors import Failure
from .._core.nats.schema import JSON
from .connection import Connection, NoAnswer
from .jetstream_api import STREAM_NOT_FOUND, ApiError, JetStream

_CHUNK = 512 * 1024
_PROGRESS_SECONDS = 5
# The server gives up an abandoned restore after 5 s, and refuses another of that name until then.
_RESTORE_RUNNING, _ABANDONED_SECONDS = "already in progress|already in use", 15
# Unpacking the last of a large stream takes the server far longer than any other request.
_UNPACKING_SECONDS = 600


@dataclass(frozen=True)
class Snapshot:
    """Write a stream, with its consumers, to a new file."""

    stream: str
    path: str


@dataclass(frozen=True)
class Restore:
    """Make a stream from a file. A stream that it leaves unfinished is deleted."""

    config: JSON
    state: JSON
    path: str


async def snapshot(connection: Connection, work: Snapshot) -> JSON:
    """The server's `config` and `state`, and the file's `bytes` and `sha256`."""
    ended: asyncio.Future[tuple[str, str]] = asyncio.get_running_loop().create_future()
    inbox, progress = connection.new_inbox(), _progress(connection, work.stream)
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
            body = {"deliver_subject": inbox, "chunk_size": _chunk_size(connection)}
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


async def restore(connection: Connection, work: Restore) -> JSON:
    """The restored stream's info."""
    api, name = JetStream(connection), work.config["name"]
    subject, progress = await _begin(api, work), _progress(connection, name)
    try:
        with open(work.path, "rb") as file:
            while chunk := file.read(_chunk_size(connection)):
                if said := await connection.request(subject, chunk):
                    raise Failure(f"the server stopped reading the backup: {said.decode(errors='replace')}")
                progress(file.tell())
        info: JSON = json.loads(await connection.request(subject, b"", _UNPACKING_SECONDS))
        if "error" in info:
            raise ApiError(info["error"])
        if info["state"]["last_seq"] < work.state["last_seq"]:
            raise Failure(f"it ends at sequence {info['state']['last_seq']}, not at {work.state['last_seq']}.")
        return info
    except (Failure, OSError):
        if connection.is_open:
            await api.call(f"STREAM.DELETE.{name}", absent=[STREAM_NOT_FOUND])
        raise


async def _begin(api: JetStream, work: Restore) -> str:
    body = {"config": work.config, "state": work.state}
    deadline = time.monotonic() + _ABANDONED_SECONDS
    while True:
        try:
            return str((await api.call(f"STREAM.RESTORE.{work.config['name']}", body))["deliver_subject"])
        except ApiError as error:
            if not re.search(_RESTORE_RUNNING, str(error)) or time.monotonic() > deadline:
                raise
        await asyncio.sleep(1)


def _chunk_size(connection: Connection) -> int:
    return int(min(_CHUNK, connection.greeting["max_payload"]))


def _progress(connection: Connection, stream: str) -> Callable[[int], None]:
    said_at = time.monotonic()

    def note(moved: int) -> None:
        nonlocal said_at
        if time.monotonic() - said_at > _PROGRESS_SECONDS:
            said_at = time.monotonic()
            connection.say(f"{stream}: {moved // 10**6} MB so far")

    return note
