"""Numbers of variable length: seven bits to a byte, the lowest first."""

from __future__ import annotations


def read_varints(data: bytes, count: int, start: int = 0) -> tuple[list[int], int]:
    """Read this many numbers, and return them with the offset that follows. Too little data raises EOFError."""
    numbers = []
    number = shift = 0
    for offset in range(start, len(data)):
        byte = data[offset]
        number |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            numbers.append(number)
            if len(numbers) == count:
                return numbers, offset + 1
            number = shift = 0
    raise EOFError


def varints(*numbers: int) -> bytes:
    encoded = bytearray()
    for number in numbers:
        rest = number
        while rest >= 0x80:
            encoded.append(rest & 0x7F | 0x80)
            rest >>= 7
        encoded.append(rest)
    return bytes(encoded)
