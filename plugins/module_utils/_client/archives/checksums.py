"""The two checksums of a snapshot's file. The standard library has neither."""

from __future__ import annotations

import struct
from functools import cache

_CASTAGNOLI = 0x11EDC6F41
_MIRRORED_BYTES = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))
_32_BITS = 2**32 - 1
_64_BITS = 2**64 - 1
_HIGHWAY_START_0 = (0xDBE6D5D5FE4CCE2F, 0xA4093822299F31D0, 0x13198A2E03707344, 0x243F6A8885A308D3)
_HIGHWAY_START_1 = (0x3BD39E10CB0EF593, 0xC0ACF169B5F18A8C, 0xBE5466CF34E90C6C, 0x452821E638D01377)
# Where each byte of a pair of lanes comes from, when HighwayHash mixes them.
_ZIPPER_PAIR = (3, 12, 2, 5, 14, 1, 15, 0, 11, 4, 10, 13, 9, 6, 8, 7)
_ZIPPER = bytes([*_ZIPPER_PAIR, *(16 + place for place in _ZIPPER_PAIR)])
_LANES = struct.Struct("<4Q")
_LANES_AS_TABLE = struct.Struct("<4Q224x")


def crc32c(data: bytes) -> int:
    """Compute the CRC-32C of the data.

    The data is one long polynomial, which is folded in half until it is short. A loop over its bytes is far slower.
    """
    polynomial = int.from_bytes(data.translate(_MIRRORED_BYTES), "big") << 32
    polynomial ^= _32_BITS << 8 * len(data)
    while polynomial.bit_length() > 96:
        half = 1 << ((polynomial.bit_length() - 33).bit_length() - 1)
        upper = polynomial >> half
        polynomial ^= upper << half
        polynomial ^= _multiplied(upper, _power_of_x(half))
    mirrored = _remainder(polynomial).to_bytes(4, "big").translate(_MIRRORED_BYTES)
    return int.from_bytes(mirrored, "little") ^ _32_BITS


@cache
def _power_of_x(exponent: int) -> int:
    """Compute the remainder of x to this power, which is a power of two."""
    if exponent == 1:
        return 2
    root = _power_of_x(exponent // 2)
    return _remainder(_multiplied(root, root))


def _multiplied(polynomial: int, factor: int) -> int:
    product = 0
    for bit in range(factor.bit_length()):
        if factor >> bit & 1:
            product ^= polynomial << bit
    return product


def _remainder(polynomial: int) -> int:
    while polynomial.bit_length() > 32:
        polynomial ^= _CASTAGNOLI << (polynomial.bit_length() - 33)
    return polynomial


def highway_hash(key: bytes, data: bytes) -> bytes:
    """Compute the 64-bit HighwayHash of the data, with a key of 32 bytes."""
    state = _HighwayState(key)
    left_over = len(data) % 32
    whole = len(data) - left_over
    state.absorb(data[:whole])
    if left_over:
        state.absorb_end(data[whole:])
    return state.digest()


class _HighwayState:
    """Four vectors of four 64-bit lanes, named as in the algorithm's description."""

    def __init__(self, key: bytes) -> None:
        words = _LANES.unpack(key)
        self.v0 = [start ^ word for start, word in zip(_HIGHWAY_START_0, words)]
        self.v1 = [start ^ _halves_swapped(word) for start, word in zip(_HIGHWAY_START_1, words)]
        self.mul0 = list(_HIGHWAY_START_0)
        self.mul1 = list(_HIGHWAY_START_1)

    def absorb(self, packets: bytes) -> None:
        """Mix in packets of 32 bytes."""
        v0, v1, mul0, mul1 = self.v0, self.v1, self.mul0, self.mul1
        for packet in _LANES.iter_unpack(packets):
            for lane in (0, 1, 2, 3):
                second = v1[lane] = (v1[lane] + mul0[lane] + packet[lane]) & _64_BITS
                mul0[lane] ^= (second & _32_BITS) * (v0[lane] >> 32)
                first = v0[lane] = (v0[lane] + mul1[lane]) & _64_BITS
                mul1[lane] ^= (first & _32_BITS) * (second >> 32)
            _add_zipped(v0, v1)
            _add_zipped(v1, v0)

    def absorb_end(self, end: bytes) -> None:
        """Mix in the last 1 to 31 bytes."""
        size = len(end)
        for lane in range(4):
            self.v0[lane] = (self.v0[lane] + (size << 32) + size) & _64_BITS
            self.v1[lane] = _rotated(self.v1[lane] >> 32, size) << 32 | _rotated(self.v1[lane] & _32_BITS, size)
        odd = end[size & ~3 :]
        packet = bytearray(end[: size & ~3].ljust(32, b"\0"))
        if size >= 16:
            packet[28:] = end[-4:]
        elif odd:
            packet[16:19] = odd[0], odd[len(odd) // 2], odd[-1]
        self.absorb(bytes(packet))

    def digest(self) -> bytes:
        for _round in range(4):
            self.absorb(_LANES.pack(*(_halves_swapped(self.v0[lane]) for lane in (2, 3, 0, 1))))
        total = self.v0[0] + self.v1[0] + self.mul0[0] + self.mul1[0]
        return int(total & _64_BITS).to_bytes(8, "little")


def _add_zipped(target: list[int], source: list[int]) -> None:
    # With the lanes as its table, translate picks their bytes in the zipper's order.
    zipped = _LANES.unpack(_ZIPPER.translate(_LANES_AS_TABLE.pack(*source)))
    for lane in (0, 1, 2, 3):
        target[lane] = (target[lane] + zipped[lane]) & _64_BITS


def _halves_swapped(word: int) -> int:
    return word >> 32 | (word & _32_BITS) << 32


def _rotated(half: int, bits: int) -> int:
    return (half << bits | half >> (32 - bits)) & _32_BITS
