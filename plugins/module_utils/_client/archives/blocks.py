"""The records in a block of the server's file store."""

from __future__ import annotations

import hashlib
import struct
from collections.abc import Iterator

from ..._core.base.errors import Failure
from ..._core.recovery.generations import Envelope
from .archive import Message
from .checksums import highway_hash

# The record's length, its sequence, its time, and the length of its subject.
HEAD = struct.Struct("<IQqH")
_CHECKSUM_BYTES = 8
_HAS_HEADERS = 1 << 31
# Flags in a sequence. A tombstone says that a message was deleted; the flag above it marks an erased record.
_TOMBSTONE = 1 << 62


def is_message(sequence: int) -> bool:
    return 0 < sequence < _TOMBSTONE


def records(block: bytes) -> Iterator[tuple[int, bytes]]:
    """Yield the sequence and the record of each message. That includes messages that the stream has since removed."""
    start = highest = 0
    while start + HEAD.size <= len(block):
        length, sequence, _time, _subject_length = HEAD.unpack_from(block, start)
        end = start + (length & ~_HAS_HEADERS)
        if not start + HEAD.size + _CHECKSUM_BYTES <= end <= len(block):
            raise Failure("a block of the stream's store is damaged. Look for the stream in the server's log.")
        if is_message(sequence) and sequence > highest:
            highest = sequence
            yield sequence, block[start:end]
        start = end


def envelope_of(record: bytes) -> Envelope:
    length, sequence, time, subject_length = HEAD.unpack_from(record)
    subject_end = HEAD.size + subject_length
    headers = b""
    if length & _HAS_HEADERS:
        headers_start = subject_end + 4
        headers = record[headers_start : headers_start + int.from_bytes(record[subject_end:headers_start], "little")]
    return Envelope(sequence, time, record[HEAD.size : subject_end], headers)


def record_size(envelope: Envelope, payload_size: int) -> int:
    headers_size = 4 + len(envelope.headers) if envelope.headers else 0
    return HEAD.size + len(envelope.subject) + headers_size + payload_size + _CHECKSUM_BYTES


def record_of(message: Message, stream: str, block_number: int) -> bytes:
    """Encode a message. Its checksum holds only in that block of that stream."""
    sequence, time, subject, headers = message.envelope
    length = record_size(message.envelope, len(message.payload))
    head = HEAD.pack(length | _HAS_HEADERS if headers else length, sequence, time, len(subject))
    key = hashlib.sha256(f"{stream}-{block_number}".encode()).digest()
    checksum = highway_hash(key, head[4:20] + subject + headers + message.payload)
    headers_length = len(headers).to_bytes(4, "little") if headers else b""
    return head + subject + headers_length + headers + message.payload + checksum


def tombstone(sequence: int, time: int) -> Message:
    """Make the record by which a stream remembers its last sequence when that message is gone."""
    return Message(Envelope(sequence | _TOMBSTONE, time, b"", b""), b"")
