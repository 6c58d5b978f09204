"""Read and write S2, the compression of a snapshot.

A file is a row of frames that are compressed one by one. Decompressing in Python is slow, so a frame is decompressed
only as far as it is read, and a frame that stays the same is copied as it is. New frames are not compressed.
"""

from __future__ import annotations

import os
from typing import BinaryIO, NamedTuple

from ..._core.base.errors import Failure
from .checksums import crc32c
from .varints import read_varints

_OPENING = b"\xff\x06\x00\x00S2sTwO"
_COMPRESSED = 0
_PLAIN = 1
# A frame begins with its kind and length, and then the checksum of its content.
_HEAD = 4
_HEAD_AND_CHECKSUM = 8
_FRAME_BYTES = 1024**2
_DAMAGED = "the snapshot's compressed data is damaged. Run this again."


class Position(NamedTuple):
    """A place in the content: where its frame begins in the file, and how far into that frame's content it lies."""

    frame: int
    offset: int


class Reader:
    """Reads the content of an S2 file. Going past its end raises EOFError."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._frame = _Frame(0, b"")
        self._offset = 0

    def tell(self) -> Position:
        self._leave_finished_frames()
        return Position(self._frame.start, self._offset)

    def seek(self, position: Position) -> None:
        if position.frame != self._frame.start or not self._frame.stored:
            self._load(position.frame)
        self._offset = position.offset

    def read(self, size: int) -> bytes:
        """Read content, and check each frame that it lies in."""
        parts = []
        while size:
            start, end = self._advance(size)
            parts.append(self._frame.checked()[start:end])
            size -= end - start
        return b"".join(parts)

    def glance(self, size: int) -> bytes:
        """Read content without checking it, which spares decompressing the rest of its frame."""
        parts = []
        while size:
            start, end = self._advance(size)
            parts.append(self._frame.part(start, end))
            size -= end - start
        return b"".join(parts)

    def skip(self, size: int) -> None:
        while size:
            start, end = self._advance(size)
            size -= end - start

    def copy(self, size: int, writer: Writer) -> None:
        while size:
            start, end = self._advance(size)
            if end - start == self._frame.size:
                writer.write_frame(self._frame.stored)
            else:
                writer.write(self._frame.checked()[start:end])
            size -= end - start

    def copy_frames(self, end: int, writer: Writer) -> None:
        """Copy the frames from here up to this offset in the file. The reader has to stand between two frames."""
        start = self.tell().frame
        self._file.seek(start)
        for offset in range(start, end, _FRAME_BYTES):
            writer.write_frame(self._file.read(min(_FRAME_BYTES, end - offset)))

    def last_content(self) -> bytes:
        """Return the content of the last two frames, without reading the others."""
        size = self._file.seek(0, os.SEEK_END)
        starts = [0]
        while starts[-1] < size:
            self._file.seek(starts[-1] + 1)
            starts.append(starts[-1] + _HEAD + int.from_bytes(self._file.read(_HEAD - 1), "little"))
        content = b""
        for start in starts[-3:-1]:
            self.seek(Position(start, 0))
            content += self._frame.part(0, self._frame.size)
        return content

    def _advance(self, most: int) -> tuple[int, int]:
        """Move on within one frame, and return the part of its content that was passed."""
        self._leave_finished_frames()
        start = self._offset
        self._offset = min(start + most, self._frame.size)
        return start, self._offset

    def _leave_finished_frames(self) -> None:
        while self._offset == self._frame.size:
            self._load(self._frame.start + len(self._frame.stored))

    def _load(self, start: int) -> None:
        self._file.seek(start)
        head = self._file.read(_HEAD)
        length = int.from_bytes(head[1:], "little")
        stored = head + self._file.read(length)
        if len(stored) < _HEAD + length:
            raise EOFError
        self._frame = _Frame(start, stored)
        self._offset = 0


class Writer:
    """Writes an S2 file. Call `flush` at the end."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._waiting = bytearray()
        file.write(_OPENING)

    def write(self, content: bytes) -> None:
        self._waiting += content
        if len(self._waiting) >= _FRAME_BYTES:
            self.flush()

    def write_frame(self, stored: bytes) -> None:
        self.flush()
        self._file.write(stored)

    def flush(self) -> None:
        for start in range(0, len(self._waiting), _FRAME_BYTES):
            self._file.write(plain_frame(bytes(self._waiting[start : start + _FRAME_BYTES])))
        self._waiting.clear()


def plain_frame(content: bytes) -> bytes:
    return bytes([_PLAIN]) + (len(content) + 4).to_bytes(3, "little") + _checksum(content) + content


def _checksum(content: bytes) -> bytes:
    crc = crc32c(content)
    return (((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32).to_bytes(4, "little")


class _Frame:
    """One frame as it is stored. `size` is the length of its content, which is 0 for a frame that holds no data."""

    def __init__(self, start: int, stored: bytes) -> None:
        self.start = start
        self.stored = stored
        self.size = 0
        self._is_compressed = bool(stored) and stored[0] == _COMPRESSED
        self._checked = b""
        if self._is_compressed:
            (self.size,), self._next = read_varints(stored, 1, _HEAD_AND_CHECKSUM)
            self._content = bytearray()
            self._distance = 0
        elif stored and stored[0] == _PLAIN:
            self.size = len(stored) - _HEAD_AND_CHECKSUM

    def part(self, start: int, end: int) -> bytes:
        if not self._is_compressed:
            return self.stored[_HEAD_AND_CHECKSUM + start : _HEAD_AND_CHECKSUM + end]
        try:
            self._decompress_to(end)
        except IndexError:
            raise Failure(_DAMAGED) from None
        return bytes(self._content[start:end])

    def checked(self) -> bytes:
        """Return the whole content. What was decompressed here has to match the frame's checksum."""
        if not self._checked:
            content = self.part(0, self.size)
            if self._is_compressed and _checksum(content) != self.stored[_HEAD:_HEAD_AND_CHECKSUM]:
                raise Failure(_DAMAGED)
            self._checked = content
        return self._checked

    def _decompress_to(self, end: int) -> None:
        """Follow the frame's instructions. Each gives literal bytes, or repeats content from some distance back."""
        # Locals are faster than attributes in this loop.
        stored = self.stored
        content = self._content
        at = self._next
        distance = self._distance
        while len(content) < end:
            tag = stored[at]
            kind = tag & 3
            length = tag >> 2
            at += 1
            if kind == 0:
                if length >= 60:
                    width = length - 59
                    length = int.from_bytes(stored[at : at + width], "little")
                    at += width
                content += stored[at : at + length + 1]
                at += length + 1
                continue
            if kind == 1:
                near = (tag & 0xE0) << 3 | stored[at]
                length &= 7
                at += 1
                # A distance of 0 means the previous distance again. The three highest lengths then say that a longer
                # length follows.
                if near:
                    distance = near
                elif length > 4:
                    width = length - 4
                    length = int.from_bytes(stored[at : at + width], "little") + (4, 2**8, 2**16)[width - 1]
                    at += width
                length += 4
            elif kind == 2:
                distance = stored[at] | stored[at + 1] << 8
                length += 1
                at += 2
            else:
                distance = int.from_bytes(stored[at : at + 4], "little")
                length += 1
                at += 4
            source = len(content) - distance
            if source < 0 or not distance:
                raise Failure(_DAMAGED)
            if length <= distance:
                content += content[source : source + length]
            else:
                content += (content[source:] * (length // distance + 1))[:length]
        self._next = at
        self._distance = distance
