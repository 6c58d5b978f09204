"""The job that finds out exactly which sequences a stream holds."""

from __future__ import annotations

from dataclasses import dataclass

from .._core.jetstream.sequences import Held, Sequences
from .._core.nats.schema import JSON
from .connection import Connection
from .jetstream_api import JetStream
from .scanning import scan

# The server lists each deleted sequence by itself, so beyond this many, the remaining messages are read instead.
_MOST_DELETED = 1_000_000


@dataclass(frozen=True)
class Holdings:
    stream: str


async def holdings(connection: Connection, work: Holdings) -> Held:
    """Return a stream's info, and the sequences of all messages that it holds."""
    api = JetStream(connection)
    info = await api.call(f"STREAM.INFO.{work.stream}")
    if 0 < _span(info).count - info["state"]["messages"] <= _MOST_DELETED and not api.is_remote:
        info = await api.call(f"STREAM.INFO.{work.stream}", {"deleted_details": True})
    deleted = Sequences.of(sorted(info["state"].pop("deleted", None) or ()))
    sequences = _span(info).without(deleted)
    if sequences.count != info["state"]["messages"]:
        ranges: list[tuple[int, int]] = []
        async for batch in scan(api, info, info["state"]["first_seq"], info["state"]["last_seq"], headers_only=True):
            ranges += Sequences.of(message.sequence for message in batch).ranges
        sequences = Sequences.joined(ranges)
    return Held(info, sequences)


def _span(info: JSON) -> Sequences:
    state = info["state"]
    return Sequences.between(state["first_seq"], state["last_seq"]) if state["messages"] else Sequences()
