"""The job that makes a stream from a snapshot file."""

from __future__ import annotations

import asyncio
import contextlib
import json
import re
import time
from dataclasses import dataclass

from .._core.base.errors import Failure
from .._core.jetstream.warrants import FromBackup
from .._core.jetstream.work import upload_of
from .._core.nats.schema import JSON
from . import gate
from .connection import Connection
from .jetstream_api import ApiError, JetStream
from .progress import during
from .transfers import chunk_size, show_progress

# The server gives up an abandoned restore after 5 s, and refuses another of that name until then.
_RESTORE_RUNNING = "already in progress|already in use"
_ABANDONED_SECONDS = 15
# Unpacking the last of a large stream takes the server far longer than any other request.
_UNPACKING_SECONDS = 600


@dataclass(frozen=True)
class Restore:
    """Make a stream from a file. A stream that it leaves unfinished is deleted."""

    config: JSON
    state: JSON
    path: str


async def restore(connection: Connection, work: Restore) -> JSON:
    """Upload the file, and return the restored stream's info."""
    api = JetStream(connection)
    name = work.config["name"]
    subject = await _begin(api, work)
    size = await chunk_size(connection)
    try:
        with open(work.path, "rb") as file:
            while chunk := file.read(size):
                if said := await connection.request(subject, chunk):
                    raise Failure(f"the server stopped reading the backup: {said.decode(errors='replace')}")
                show_progress(connection, name, file.tell())
        with during(connection.say, f"waiting for the server to unpack {name}"):
            info: JSON = json.loads(await connection.request(subject, b"", _UNPACKING_SECONDS))
        if "error" in info:
            raise ApiError(info["error"])
        if info["state"]["last_seq"] < work.state["last_seq"]:
            raise Failure(f"it ends at sequence {info['state']['last_seq']}, not at {work.state['last_seq']}.")
        return info
    except (Failure, OSError):
        if connection.is_open:
            # The first error is the one to report. A stream that stays has the mark of an unfinished restore.
            with contextlib.suppress(Failure):
                await _delete_upload(api, work)
        raise


async def _begin(api: JetStream, work: Restore) -> str:
    body = {"config": work.config, "state": work.state}
    deadline = time.monotonic() + _ABANDONED_SECONDS
    while True:
        try:
            answer = await api.call(f"STREAM.RESTORE.{work.config['name']}", body)
        except ApiError as error:
            if not re.search(_RESTORE_RUNNING, str(error)) or time.monotonic() > deadline:
                raise
        else:
            if "deliver_subject" in answer:
                return str(answer["deliver_subject"])
            # A cluster of 2.10 may choose a stopped node for the upload. The others then create the stream empty.
            await _delete_upload(api, work)
            if time.monotonic() > deadline:
                raise Failure("the cluster did not take the upload. Bring all its nodes back, and run this again.")
        await asyncio.sleep(1)


async def _delete_upload(api: JetStream, work: Restore) -> None:
    warrant = FromBackup(upload_of({"config": work.config}))
    await gate.send(api, f"STREAM.DELETE.{work.config['name']}", warrant=warrant)
