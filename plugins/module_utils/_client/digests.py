"""The job that reads a stretch of one end of a link, and answers with digests in place of payloads."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass

from .._core.jetstream import sources
from .._core.verify.comparison import Digested
from .connection import Connection
from .jetstream_api import JetStream
from .scanning import scan

# The most messages in one answer.
_WINDOW = 20_000


@dataclass(frozen=True)
class Digests:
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


async def digests(connection: Connection, work: Digests) -> Window:
    api, found, read, following = JetStream(connection), [], 0, 0
    info = await api.call(f"STREAM.INFO.{work.stream}")
    batches = scan(api, info, work.first, work.last, work.filters)
    async for batch in batches:
        for stored_at, subject, headers, data, _time in batch:
            sequence = stored_at
            if work.identities:
                identity, sequence, life = sources.read_header(headers.get(sources.HEADER, ""))
                if identity not in work.identities or life not in ("", work.life):
                    continue
            digest = hashlib.sha256(data).hexdigest()[:16]
            found.append(Digested(sequence, stored_at, subject, digest, "Nats-Msg-Id" in headers))
        read += len(batch)
        if read >= _WINDOW and batch[-1].sequence < work.last:
            following = batch[-1].sequence + 1
            await batches.aclose()
    return Window(found, following, (await api.call(f"STREAM.INFO.{work.stream}"))["state"]["first_seq"])
