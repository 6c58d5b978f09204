"""The jobs that read an object store and its copy, to find chunks that no object uses. They fetch no chunk's data."""

from __future__ import annotations

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass

from .._core.jetstream import object_stores, sources
from .._core.jetstream.object_stores import CopyContents, Description, OriginContents, Upload
from .._core.nats.schema import JSON
from .connection import IN_FLIGHT, Connection, together
from .jetstream_api import JetStream
from .messages import Messages
from .scanning import Stored, scan
from .subject_counts import subject_counts

# A consumer with more filters than this is slower than one that passes every chunk.
_MOST_FILTERS = 32
# A consumer that leaves out a message's data gives its size in this header.
_SIZE_HEADER = "Nats-Msg-Size"


@dataclass(frozen=True)
class ChunkSubjects:
    stream: str


@dataclass(frozen=True)
class ReadOrigin:
    """Find out which of these chunk subjects the origin lacks."""

    stream: str
    subjects: tuple[str, ...]


@dataclass(frozen=True)
class ReadCopy:
    """Measure the chunks on these subjects, and read every description."""

    stream: str
    subjects: tuple[str, ...]


async def chunk_subjects(connection: Connection, work: ChunkSubjects) -> tuple[str, ...]:
    return tuple(sorted(await subject_counts(JetStream(connection), work.stream, object_stores.chunks_of(work.stream))))


async def read_origin(connection: Connection, work: ReadOrigin) -> OriginContents:
    api = JetStream(connection)
    messages = Messages(api, work.stream)
    before = await api.call(f"STREAM.INFO.{work.stream}")
    listed = await subject_counts(api, work.stream, object_stores.chunks_of(work.stream))
    unlisted = [subject for subject in work.subjects if subject not in listed]
    lacking = []
    # A list of several pages can leave a subject out while others are purged. So each unlisted subject is checked.
    for start in range(0, len(unlisted), IN_FLIGHT):
        batch = unlisted[start : start + IN_FLIGHT]
        found = await together(messages.last([subject]) for subject in batch)
        lacking += [subject for subject, message in zip(batch, found) if not message]
    newest = await messages.last([object_stores.descriptions_of(work.stream)])
    after = await api.call(f"STREAM.INFO.{work.stream}")
    if after["created"] != before["created"]:
        lacking = []
    described_to = newest.sequence if newest else 0
    return OriginContents(tuple(lacking), before["state"]["last_seq"], after["state"]["first_seq"], described_to)


async def read_copy(connection: Connection, work: ReadCopy) -> CopyContents:
    api = JetStream(connection)
    info = await api.call(f"STREAM.INFO.{work.stream}")
    named: dict[str, str] = {}
    newest: dict[str, Description] = {}
    async for message in _read(api, info, [object_stores.descriptions_of(work.stream)], headers_only=False):
        key, origin_seq = _arrival(info, message)
        named[message.subject] = object_stores.chunks_named_by(work.stream, message.data)
        newest[key] = Description(message.sequence, origin_seq)
    in_use = set(filter(None, named.values()))
    uploads = await _measure(api, info, set(work.subjects) - in_use)
    summary = sources.summary(info["config"])
    return CopyContents(info["created"], summary, info["state"]["last_seq"], uploads, tuple(sorted(in_use)), newest)


async def _measure(api: JetStream, info: JSON, subjects: set[str]) -> tuple[Upload, ...]:
    """Add up the chunks and their bytes on each of these subjects. Each subject holds one upload of an object."""
    if not subjects:
        return ()
    filters = sorted(subjects) if len(subjects) <= _MOST_FILTERS else [object_stores.chunks_of(info["config"]["name"])]
    uploads: dict[str, Upload] = {}
    async for message in _read(api, info, filters, headers_only=True):
        if message.subject not in subjects:
            continue
        key, origin_seq = _arrival(info, message)
        so_far = uploads.get(message.subject, Upload(message.subject, 0, 0, 0, 0, ()))
        size = len(message.data) or int(message.headers.get(_SIZE_HEADER, 0))
        origins = tuple(sorted({*so_far.origins, key}))
        uploads[message.subject] = Upload(
            message.subject, so_far.chunks + 1, so_far.size + size, message.sequence, origin_seq, origins
        )
    return tuple(uploads.values())


async def _read(api: JetStream, info: JSON, filters: Sequence[str], headers_only: bool) -> AsyncIterator[Stored]:
    state = info["state"]
    async for batch in scan(api, info, max(state["first_seq"], 1), state["last_seq"], filters, headers_only):
        for message in batch:
            yield message


def _arrival(info: JSON, message: Stored) -> tuple[str, int]:
    """The key of the origin that a message has come from, and its sequence there."""
    if info["config"].get("mirror"):
        return "", message.sequence
    identity, sequence, _life = sources.read_header(message.headers.get(sources.HEADER, ""))
    return object_stores.origin_key(identity), sequence
