"""Read and rewrite a snapshot from 2.15 on.

It holds the stream's state, its consumers, one entry for each message, and an empty entry at the end.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Iterator
from typing import BinaryIO, NamedTuple

from ..._core.base import units
from ..._core.jetstream.sequences import Sequences
from ..._core.nats.schema import JSON
from ..._core.recovery.generations import Envelope
from .archive import Message
from .s2 import Position, Reader, Writer, plain_frame
from .varints import read_varints, varints

_OPENING = b"NATSARC1"
_STATE_NAME = b"state.json"
_HEAD_NUMBERS = 5
_END_ENTRY = bytes(_HEAD_NUMBERS)
_END_FRAME = plain_frame(_END_ENTRY)


class _Entry(NamedTuple):
    """An entry, and where it lies in the file. An entry that is not a message has the sequence 0."""

    envelope: Envelope
    start: Position
    size: int


class MessageList:
    def __init__(self, file: BinaryIO, state: JSON) -> None:
        """Open the file. `state` is the stream's state when the snapshot began."""
        self._last_seq: int = state["last_seq"]
        self._last_time = max(units.epoch_nanoseconds(state["last_ts"]), 0)
        file_size = file.seek(0, os.SEEK_END)
        self._end_frame_at = file.seek(max(file_size - len(_END_FRAME), 0))
        self._has_end_frame = file.read() == _END_FRAME
        self._reader = Reader(file)
        self._reader.skip(len(_OPENING))
        self._start = self._reader.tell()

    def is_finished(self) -> bool:
        if self._has_end_frame or self._ends_after_last_message():
            return True
        return any(not entry.envelope.subject for entry in self._entries())

    def _ends_after_last_message(self) -> bool:
        """Look for the stream's last message and then the empty entry at the file's end, without reading the rest.

        The message is found by its time and sequence, since a payload may end in bytes that look like the empty entry.
        """
        try:
            content = self._reader.last_content()
            time_and_sequence = varints(2 * self._last_time, self._last_seq)
            found_at = content.rfind(time_and_sequence)
            if found_at < 0 or not content.endswith(_END_ENTRY):
                return False
            sizes, head_end = read_varints(content, 2, found_at + len(time_and_sequence))
        except EOFError:
            return False
        name_size = len(content) - len(_END_ENTRY) - head_end - sum(sizes)
        return name_size > 0 and content.endswith(varints(name_size), 0, found_at)

    def sequences(self, held: Sequences) -> Sequences:
        """List the file's messages among `held`. A finished file does not have to be read for that.

        The server goes through the messages in order. So a finished file has every message that the stream held both
        before and after the snapshot.
        """
        if self.is_finished():
            return held.within(1, self._last_seq)
        return Sequences.of(envelope.sequence for envelope in self.envelopes(held.within(1, self._last_seq)))

    def envelopes(self, wanted: Sequences) -> Iterator[Envelope]:
        highest = wanted.ranges[-1][1] if wanted else 0
        for entry in self._entries():
            if entry.envelope.sequence > highest:
                return
            if entry.envelope.sequence in wanted:
                yield entry.envelope

    def rewrite(self, writer: Writer, kept: Sequences, added: Iterable[Message], state: JSON) -> None:
        consumers = []
        for entry in self._entries():
            if entry.envelope.sequence:
                break
            if entry.envelope.subject.startswith(b"consumers/"):
                consumers.append(entry)
        content = json.dumps({**state, "consumer_count": len(consumers)}).encode()
        writer.write(_OPENING + _encoded(Message(Envelope(0, 0, _STATE_NAME, b""), content)))
        for entry in consumers:
            self._copy(entry, writer)
        self._copy_messages(kept.within(1, self._last_seq), writer)
        for message in added:
            writer.write(_encoded(message))
        writer.write_frame(_END_FRAME)

    def _copy_messages(self, kept: Sequences, writer: Writer) -> None:
        """Copy these messages. An unbroken stretch up to the file's end is copied without being read."""
        has_last_stretch = self._has_end_frame and self._last_seq in kept
        for entry in self._entries():
            if entry.envelope.sequence not in kept:
                continue
            if has_last_stretch and entry.envelope.sequence >= kept.ranges[-1][0] and not entry.start.offset:
                self._reader.seek(entry.start)
                self._reader.copy_frames(self._end_frame_at, writer)
                return
            self._copy(entry, writer)

    def _entries(self) -> Iterator[_Entry]:
        """Yield each entry that is there in full. The caller may move the reader in between."""
        start = self._start
        try:
            while True:
                entry = self._entry_at(start)
                if not entry.envelope.subject:
                    yield entry
                    return
                start = self._reader.tell()
                yield entry
        except EOFError:
            return

    def _entry_at(self, start: Position) -> _Entry:
        reader = self._reader
        reader.seek(start)
        head = b""
        missing = _HEAD_NUMBERS
        while missing:
            more = reader.glance(missing)
            head += more
            # Each number ends in a byte without its highest bit.
            missing -= sum(byte < 0x80 for byte in more)
        (name_size, doubled_time, sequence, headers_size, payload_size), _end = read_varints(head, _HEAD_NUMBERS)
        text = reader.glance(name_size + headers_size)
        reader.skip(payload_size)
        envelope = Envelope(sequence, doubled_time // 2, text[:name_size], text[name_size:])
        return _Entry(envelope, start, len(head) + len(text) + payload_size)

    def _copy(self, entry: _Entry, writer: Writer) -> None:
        self._reader.seek(entry.start)
        self._reader.copy(entry.size, writer)


def _encoded(message: Message) -> bytes:
    """Encode an entry. Its time is a signed number, whose lowest bit is the sign."""
    sequence, time, name, headers = message.envelope
    return varints(len(name), 2 * time, sequence, len(headers), len(message.payload)) + name + headers + message.payload
