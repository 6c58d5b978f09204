"""Read single messages of one stream, each at most once."""

from __future__ import annotations

import asyncio
import base64
import hashlib
from collections.abc import Sequence

from .._core.base import units
from .._core.history.trail import Found, Lookup, Message
from .._core.jetstream import sources
from .._core.nats import subjects
from .._core.nats.schema import JSON
from .connection import together
from .jetstream_api import MESSAGE_NOT_FOUND, STREAM_NOT_FOUND, JetStream

# Counting by subject lists every subject, so nothing is counted beyond this many subjects.
_MOST_SUBJECTS = 10_000


class Messages:
    def __init__(self, api: JetStream, stream: str, is_mirror: bool = False) -> None:
        self._api = api
        self._stream = stream
        self._is_mirror = is_mirror
        self._asked: dict[tuple[int, str], asyncio.Future[Message | None]] = {}

    def fresh(self) -> Messages:
        """Return a reader that remembers nothing, for a stream that may have changed."""
        return Messages(self._api, self._stream, self._is_mirror)

    def has_read(self, sequence: int, patterns: Sequence[str]) -> bool:
        return all((sequence, pattern) in self._asked for pattern in patterns)

    async def next(self, sequence: int, patterns: Sequence[str] = (">",)) -> Message | None:
        """Return the first message at or after a sequence that has one of these subjects."""
        for pattern in patterns:
            if (sequence, pattern) not in self._asked:
                query = {"seq": max(sequence, 1), "next_by_subj": pattern}
                self._asked[sequence, pattern] = asyncio.ensure_future(self._get(query))
        found = await together(self._asked[sequence, pattern] for pattern in patterns)
        return min(filter(None, found), default=None)

    async def last(self, patterns: Sequence[str]) -> Message | None:
        found = await together(self._get({"last_by_subj": pattern}) for pattern in patterns)
        return max(filter(None, found), default=None)

    async def first_since(self, time: str) -> Message | None:
        """Return the first message that was stored at or after this time. The server has to run 2.11 or later."""
        return await self._get({"start_time": time})

    async def count(self, patterns: Sequence[str], subjects_in_all: int | None = None) -> int | None:
        """Count the messages that have one of these subjects. Return None if there are too many subjects to list.

        `subjects_in_all` is the stream's number of subjects, if it is known. A low number spares a request.
        """
        counts: dict[str, int] = {}
        for pattern in patterns:
            if subjects_in_all is None or subjects_in_all > _MOST_SUBJECTS:
                past_the_end = await self.info({"subjects_filter": pattern, "offset": 2**31 - 1})
                if past_the_end.get("total", 0) > _MOST_SUBJECTS:
                    return None
            listed = (await self.info({"subjects_filter": pattern})).get("state", {}).get("subjects") or {}
            counts.update((subject, count) for subject, count in listed.items() if subjects.covers(pattern, subject))
        return sum(counts.values())

    async def info(self, query: JSON | None = None) -> JSON:
        return await self._api.call(f"STREAM.INFO.{self._stream}", query, absent=[STREAM_NOT_FOUND])

    async def _get(self, query: JSON) -> Message | None:
        api = f"STREAM.MSG.GET.{self._stream}"
        answer = await self._api.call(api, query, absent=[MESSAGE_NOT_FOUND, STREAM_NOT_FOUND])
        if not answer:
            return None
        stored = answer["message"]
        headers = read_headers(stored)
        content = f"{headers.get('Nats-Msg-Id', '')} {stored.get('data', '')}"
        digest = hashlib.sha256(content.encode()).hexdigest()[:16]
        arrival = ("", stored["seq"], "") if self._is_mirror else sources.read_header(headers.get(sources.HEADER, ""))
        time = units.epoch_nanoseconds(stored["time"])
        message = Message(stored["seq"], time, stored["subject"], digest, "Nats-Msg-Id" in headers, *arrival)
        return message._replace(size=_size(stored))


def _size(stored: JSON) -> int:
    """Return the bytes of a message's headers and payload. Four characters of base64 stand for three bytes."""
    return sum(len(stored.get(part, "").rstrip("=")) * 3 // 4 for part in ("hdrs", "data"))


def read_headers(stored: JSON) -> dict[str, str]:
    """Decode the headers of a message as STREAM.MSG.GET gives it."""
    lines = base64.b64decode(stored.get("hdrs", "")).decode(errors="replace").split("\r\n")[1:]
    return {name: value.strip(" ") for name, _colon, value in (line.partition(":") for line in lines if line)}


async def look_up(api: JetStream, lookup: Lookup) -> Found:
    messages = Messages(api, lookup.stream)
    # The count comes first. If no message follows the copy's position afterwards, then the count includes no message
    # that is yet to be copied.
    count = await messages.count(lookup.filters) if lookup.wants_count else None
    return Found(
        tuple(await together(messages.next(sequence) for sequence in lookup.sequences)),
        tuple(await together(messages.next(sequence, lookup.filters) for sequence in lookup.filtered_sequences)),
        count,
    )
