"""The jobs that read one end of a link, and answer with digests in place of payloads."""

from __future__ import annotations

import gzip
import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from .._core.jetstream import sources
from .._core.nats.schema import JSON
from .._core.recovery.tails import MESSAGE_ID
from .._core.verify.comparison import Digested
from .connection import Connection
from .file_checksum import sha256_of
from .jetstream_api import JetStream
from .progress import Progress
from .scanning import scan

# The most messages in one answer.
_WINDOW = 20_000


@dataclass(frozen=True)
class Digests:
    """Read a stream from the sequence `first` on, up to `last` or until a window is full."""

    stream: str
    first: int
    last: int
    filters: tuple[str, ...]
    # In a copy that is no mirror: the link's source identities, and the life of the origin as it is now.
    identities: tuple[str, ...] = ()
    life: str = ""


@dataclass(frozen=True)
class Window:
    messages: list[Digested]
    # Where to go on, or 0 at the end, and the stream's first sequence once this was read.
    next_sequence: int
    first_held: int


@dataclass(frozen=True)
class SaveDigests:
    """Read every window from this one on, and write them to a file. The answer has the file's `sha256`."""

    first_window: Digests
    path: str


@dataclass(frozen=True)
class HeldIds:
    """Find which of these digests of message ids a stream holds. The answer has those `ids`, and the `state` after."""

    stream: str
    id_digests: tuple[str, ...]


async def digests(connection: Connection, work: Digests) -> Window:
    api = JetStream(connection)
    found = []
    read = 0
    following = 0
    info = await api.call(f"STREAM.INFO.{work.stream}")
    batches = scan(api, info, work.first, work.last, work.filters)
    async for batch in batches:
        for stored_at, subject, headers, data, time in batch:
            sequence = stored_at
            if work.identities:
                identity, sequence, life = sources.read_header(headers.get(sources.HEADER, ""))
                if identity not in work.identities or life not in ("", work.life):
                    continue
            found.append(Digested(sequence, stored_at, subject, _digest(data), _id_digest(headers), time))
        read += len(batch)
        if read >= _WINDOW and batch[-1].sequence < work.last:
            following = batch[-1].sequence + 1
            await batches.aclose()
    return Window(found, following, (await api.call(f"STREAM.INFO.{work.stream}"))["state"]["first_seq"])


async def save_digests(connection: Connection, work: SaveDigests) -> JSON:
    wanted = work.first_window
    count = 0
    with gzip.open(work.path, "wt", compresslevel=1) as file:
        while True:
            window = await digests(connection, wanted)
            file.write(json.dumps([window.messages, window.next_sequence, window.first_held]) + "\n")
            count += len(window.messages)
            connection.say(Progress(f"{wanted.stream}: {count} messages read so far"))
            if not window.next_sequence:
                break
            wanted = replace(wanted, first=window.next_sequence)
    return {"sha256": sha256_of(work.path)}


def saved_windows(path: str) -> Iterator[Window]:
    """Read back what SaveDigests has written, one window at a time."""
    with gzip.open(path, "rt") as file:
        for line in file:
            messages, next_sequence, first_held = json.loads(line)
            yield Window([Digested(*message) for message in messages], next_sequence, first_held)


async def held_ids(connection: Connection, work: HeldIds) -> JSON:
    api = JetStream(connection)
    info = await api.call(f"STREAM.INFO.{work.stream}")
    wanted = set(work.id_digests)
    found: set[str] = set()
    async for batch in scan(
        api, info, max(info["state"]["first_seq"], 1), info["state"]["last_seq"], headers_only=True
    ):
        found |= wanted.intersection(_id_digest(message.headers) for message in batch)
    return {"ids": sorted(found), "state": (await api.call(f"STREAM.INFO.{work.stream}"))["state"]}


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def _id_digest(headers: Mapping[str, str]) -> str:
    return _digest(headers[MESSAGE_ID].encode()) if MESSAGE_ID in headers else ""
