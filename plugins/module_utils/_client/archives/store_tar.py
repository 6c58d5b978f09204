"""Read and rewrite a snapshot from before 2.15.

It is a tar of the stream's directory, with the messages in numbered blocks.
"""

from __future__ import annotations

import contextlib
import re
import tarfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from ..._core.base import units
from ..._core.base.errors import Failure
from ..._core.jetstream.sequences import Sequences
from ..._core.nats.schema import JSON
from ..._core.recovery.generations import Envelope
from . import blocks
from .archive import Message
from .s2 import Position, Reader, Writer
from .varints import read_varints, varints

_BLOCK_NAME = re.compile(r"msgs/(\d+)\.blk")
_CONSUMER_STATE = "o.dat"
_CONSUMER_FILES = ("meta.inf", "meta.sum", _CONSUMER_STATE)
_STREAM_FILES = ("meta.inf", "meta.sum")
# The server adds this file when it gives up, and may report success all the same.
_ERROR_FILE = "errors.txt"
_END = bytes(2 * tarfile.BLOCKSIZE)
_CONSUMER_STATE_OPENING = bytes([22, 2])
# Bounds of a new block. The server notes each sequence that is missing within one.
_BLOCK_BYTES = 8 * 1024**2
_BLOCK_SEQUENCES = 1_000_000


@dataclass(frozen=True)
class _Member:
    """A file in the tar. For a block that begins with a message, it has that message's sequence."""

    name: str
    start: Position
    size: int
    first_seq: int = 0


class StoreTar:
    def __init__(self, reader: Reader, stream: str) -> None:
        self._reader = reader
        self._stream = stream

    def is_finished(self) -> bool:
        try:
            end = self._reader.last_content()
        except EOFError:
            return False
        if not end.endswith(_END):
            return False
        # A message may contain that file's name too, so the list of files has the last word.
        return _ERROR_FILE.encode() not in end or _ERROR_FILE not in self._files

    def sequences(self, held: Sequences) -> Sequences:
        ranges: list[tuple[int, int]] = []
        for number, member in self._blocks.items():
            span = self._span(number)
            if span and not span.without(held):
                ranges += span.ranges
            else:
                ranges += Sequences.of(sequence for sequence, _record in self._records(member)).ranges
        return Sequences.joined(ranges)

    def envelopes(self, wanted: Sequences) -> Iterator[Envelope]:
        for number, member in self._blocks.items():
            span = self._span(number)
            if not span or wanted.also_in(span):
                for sequence, record in self._records(member):
                    if sequence in wanted:
                        yield blocks.envelope_of(record)

    def rewrite(self, writer: Writer, kept: Sequences, added: Iterable[Message], state: JSON) -> None:
        """Write the tar anew. It gets no index, so the server learns what the stream holds from the blocks alone."""
        if not all(name in self._files for name in _STREAM_FILES):
            raise Failure("the server broke off the snapshot at its start. Run this again.")
        for name in _STREAM_FILES:
            self._copy(self._files[name], writer)
        new_blocks = _NewBlocks(self._stream, writer, iter(added))
        for number, member in self._blocks.items():
            span = self._span(number)
            if span and not span.without(kept):
                new_blocks.write_before(number, member.first_seq)
                self._copy(member, writer)
            elif records := [record for sequence, record in self._records(member) if sequence in kept]:
                new_blocks.write_before(number, blocks.envelope_of(records[0]).sequence)
                _write_file(writer, member.name, b"".join(records))
        number = new_blocks.write_rest(after=max(self._blocks, default=0))
        if state["last_seq"] and state["last_seq"] not in kept:
            tombstone = blocks.tombstone(state["last_seq"], max(units.epoch_nanoseconds(state["last_ts"]), 0))
            _write_file(writer, f"msgs/{number}.blk", blocks.record_of(tombstone, self._stream, number))
        self._write_consumers(writer, state["last_seq"])
        writer.write(_END)

    @cached_property
    def _files(self) -> dict[str, _Member]:
        """List the files in the tar. Of a file that is there twice, the later copy is the fuller."""
        files = {}
        self._reader.seek(Position(0, 0))
        with contextlib.suppress(EOFError):
            while member := self._next_member():
                files[member.name] = member
        return files

    @cached_property
    def _blocks(self) -> dict[int, _Member]:
        found = {
            int(match[1]): member for name, member in self._files.items() if (match := _BLOCK_NAME.fullmatch(name))
        }
        return dict(sorted(found.items()))

    def _span(self, number: int) -> Sequences:
        """Find the sequences that belong in a block, without reading the block.

        They end where the next block begins, so the result is empty if there is no next block.
        """
        first = self._blocks[number].first_seq
        following = self._blocks.get(number + 1)
        return Sequences.between(first, following.first_seq - 1) if first and following else Sequences()

    def _next_member(self) -> _Member | None:
        header = self._reader.glance(tarfile.BLOCKSIZE)
        if not any(header):
            return None
        info = tarfile.TarInfo.frombuf(header, "utf-8", "surrogateescape")
        name = info.name
        if info.type == tarfile.XHDTYPE:
            # An extended header holds the time, and a name that is too long for the ordinary header after it.
            extended = self._reader.glance(_padded(info.size))
            info = tarfile.TarInfo.frombuf(self._reader.glance(tarfile.BLOCKSIZE), "utf-8", "surrogateescape")
            long_name = re.search(rb"^\d+ path=(.*)$", extended, re.MULTILINE)
            name = long_name[1].decode() if long_name else info.name
        start = self._reader.tell()
        sequence = 0
        if _BLOCK_NAME.fullmatch(name) and info.size >= blocks.HEAD.size:
            _length, sequence, _time, _subject_length = blocks.HEAD.unpack(self._reader.glance(blocks.HEAD.size))
            self._reader.seek(start)
        self._reader.skip(_padded(info.size))
        return _Member(name, start, info.size, sequence if blocks.is_message(sequence) else 0)

    def _content(self, member: _Member) -> bytes:
        self._reader.seek(member.start)
        return self._reader.read(member.size)

    def _records(self, member: _Member) -> Iterator[tuple[int, bytes]]:
        return blocks.records(self._content(member))

    def _copy(self, member: _Member, writer: Writer) -> None:
        writer.write(_header(member.name, member.size))
        self._reader.seek(member.start)
        self._reader.copy(_padded(member.size), writer)

    def _write_consumers(self, writer: Writer, last_seq: int) -> None:
        folders = [name.removesuffix(_CONSUMER_STATE) for name in self._files if name.endswith(f"/{_CONSUMER_STATE}")]
        for folder in folders:
            for name in _CONSUMER_FILES:
                content = self._content(self._files[folder + name])
                if name == _CONSUMER_STATE:
                    content = _held_back(content, last_seq)
                _write_file(writer, folder + name, content)


class _NewBlocks:
    """Writes the messages that the snapshot lacks, in blocks of their own between and after the server's."""

    def __init__(self, stream: str, writer: Writer, messages: Iterator[Message]) -> None:
        self._stream = stream
        self._writer = writer
        self._messages = messages
        self._next = next(messages, None)
        self._last_number = 0

    def write_before(self, number: int, first_seq: int) -> None:
        """Write the messages that come before the block with this number and first sequence."""
        if self._next and self._next.envelope.sequence < first_seq:
            if number - 1 <= self._last_number:
                raise Failure(f"the snapshot lacks message {self._next.envelope.sequence}. Run this again.")
            self._write_block(number - 1, first_seq, most_bytes=float("inf"))
        self._last_number = number

    def write_rest(self, after: int) -> int:
        """Write the remaining messages after the block with this number, and return the next free number."""
        number = after + 1
        while self._next:
            self._write_block(number, self._next.envelope.sequence + _BLOCK_SEQUENCES, _BLOCK_BYTES)
            number += 1
        return number

    def _write_block(self, number: int, before_seq: int, most_bytes: float) -> None:
        block = bytearray()
        while self._next and self._next.envelope.sequence < before_seq and len(block) < most_bytes:
            block += blocks.record_of(self._next, self._stream, number)
            self._next = next(self._messages, None)
        _write_file(self._writer, f"msgs/{number}.blk", bytes(block))


def _held_back(state: bytes, last_seq: int) -> bytes:
    """Put a consumer that has passed the backup's end back to what it had acknowledged, up to that end.

    The server saves consumers last. Restored as it is, such a consumer would pass over the next new messages.
    """
    if not state.startswith(_CONSUMER_STATE_OPENING):
        return state
    (acked_count, acked_seq, _delivered_count, delivered_seq), _end = read_varints(state, 4, 2)
    if delivered_seq <= last_seq:
        return state
    position = (acked_count, min(acked_seq, last_seq))
    pending = redelivered = 0
    return _CONSUMER_STATE_OPENING + varints(*position, *position, pending, redelivered)


def _write_file(writer: Writer, name: str, content: bytes) -> None:
    writer.write(_header(name, len(content)))
    writer.write(content)
    writer.write(bytes(_padded(len(content)) - len(content)))


def _header(name: str, size: int) -> bytes:
    info = tarfile.TarInfo(name)
    info.size = size
    info.mode = 0o600
    return info.tobuf(tarfile.PAX_FORMAT, "utf-8")


def _padded(size: int) -> int:
    return size + -size % tarfile.BLOCKSIZE
