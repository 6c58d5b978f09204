"""Fetch single messages exactly as they are stored, and keep their payloads in a file.

A consumer would not do: the client library merges repeated headers, and a workqueue would give its messages away.
"""

from __future__ import annotations

import base64
import itertools
import os
from collections.abc import Iterable, Iterator
from typing import IO, NamedTuple

from .._core.base import units
from .._core.jetstream.sequences import Sequences
from .._core.nats.schema import JSON
from .._core.recovery.generations import Envelope
from .archives.archive import Message
from .archives.blocks import record_size
from .connection import IN_FLIGHT, together
from .jetstream_api import MESSAGE_NOT_FOUND, JetStream


class _Spooled(NamedTuple):
    envelope: Envelope
    offset: int
    size: int


class Spool:
    def __init__(self, api: JetStream, stream: str, file: IO[bytes]) -> None:
        self._api = api
        self._stream = stream
        self._file = file
        self._spooled: dict[int, _Spooled] = {}

    async def fetch(self, wanted: Sequences) -> Sequences:
        """Fetch those of these messages that are not here yet, and return those that the stream no longer has."""
        await self._get_all({"seq": number} for number in wanted if number not in self._spooled)
        return Sequences.of(number for number in wanted if number not in self._spooled)

    async def fetch_newest(self, subjects: Iterable[str]) -> Sequences:
        """Fetch the newest message of each subject, and return their sequences."""
        return Sequences.of(sorted(await self._get_all({"last_by_subj": subject} for subject in subjects)))

    def envelope(self, sequence: int) -> Envelope:
        return self._spooled[sequence].envelope

    def stored_bytes(self, sequences: Sequences) -> int:
        """Add up what these messages take in a stream."""
        return sum(record_size(self._spooled[number].envelope, self._spooled[number].size) for number in sequences)

    def messages(self, sequences: Sequences) -> Iterator[Message]:
        for number in sequences:
            envelope, offset, size = self._spooled[number]
            self._file.seek(offset)
            yield Message(envelope, self._file.read(size))

    async def _get_all(self, queries: Iterator[JSON]) -> list[int]:
        found: list[int] = []
        while batch := list(itertools.islice(queries, IN_FLIGHT)):
            found += filter(None, await together(map(self._get, batch)))
        return found

    async def _get(self, query: JSON) -> int:
        """Fetch one message, and return its sequence, or 0 if there is none."""
        answer = await self._api.call(f"STREAM.MSG.GET.{self._stream}", query, absent=[MESSAGE_NOT_FOUND])
        if not answer:
            return 0
        stored = answer["message"]
        time = units.epoch_nanoseconds(stored["time"])
        envelope = Envelope(stored["seq"], time, stored["subject"].encode(), base64.b64decode(stored.get("hdrs", "")))
        offset = self._file.seek(0, os.SEEK_END)
        size = self._file.write(base64.b64decode(stored.get("data", "")))
        self._spooled[envelope.sequence] = _Spooled(envelope, offset, size)
        return envelope.sequence
