"""Read one string, number, boolean or time of the config format."""

from __future__ import annotations

import math
import re
from datetime import datetime
from typing import Any, NamedTuple

from .nodes import decode, encode

_ENDS = r" \t\r\n;,}"
_DOUBLE_QUOTED = re.compile(r'"([^"\\]*(?:\\.[^"\\]*)*)"', re.DOTALL)
_BARE = re.compile(rf"[^{_ENDS}\]'\\]*(?:\\.?[^{_ENDS}\]'\\]*)*", re.DOTALL)
_BLOCK_END = re.compile(r"\n\)(?=\n|\Z)")
_ESCAPE = re.compile(rb"\\(x[0-9a-fA-F]{2}|.?)", re.DOTALL)
_ESCAPES = {b"t": b"\t", b"n": b"\n", b"r": b"\r", b'"': b'"', b"\\": b"\\"}
_NOT_UTF8 = re.compile("[\ud800-\udfff]")
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}

_DIGITS = re.compile(r"-?[0-9]+")
_FRACTION = re.compile(r"\.[0-9]+(\.[0-9.:-]*)?")
_TIME = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}Z")
# `]` is missing from the endings on purpose: to the server, `[1k]` holds a string.
_SUFFIX = re.compile(rf"(?:([kmgtpeKMGTPE])([bBiI]*))?(?=[{_ENDS}]|\Z)")
_QUOTE_IT = "Put it in double quotes."


class Unreadable(Exception):
    """Why the text is no value. It never repeats the text, which may be a password."""


class Reference(NamedTuple):
    name: str


def scalar(text: str, start: int) -> tuple[Any, int]:
    """The value that begins at `start`, and the offset after it."""
    first = text[start : start + 1]
    if first == '"':
        match = _DOUBLE_QUOTED.match(text, start)
        if not match:
            raise Unreadable("the double quote that opens here is never closed.")
        return _unescaped(match[1]), match.end()
    if first == "'":
        end = text.find("'", start + 1)
        if end < 0:
            raise Unreadable("the single quote that opens here is never closed.")
        return readable(text[start + 1 : end]), end + 1
    if first == "(":
        match = _BLOCK_END.search(text, start)
        if not match:
            raise Unreadable("the block string that opens here needs a line with only ')' on it, ended by LF.")
        return readable(text[start + 1 : match.end() - 1]), match.end()
    digits = _DIGITS.match(text, start)
    if digits:
        return _numeric(text, start, digits.end())
    if first in (".", "-"):
        raise Unreadable(f"a value that starts with '{first}' is no number. {_QUOTE_IT}")
    return _bare(text, start)


def readable(text: str) -> str:
    """Each byte that is not UTF-8 becomes U+FFFD, as in the server's digest."""
    return text if text.isascii() else _NOT_UTF8.sub("\ufffd", text)


def _bare(text: str, start: int) -> tuple[Any, int]:
    match = _BARE.match(text, start)
    word = match[0] if match else ""
    end = start + len(word)
    if text.startswith("'", end):
        return _unescaped(word), end + 1
    if "\\" not in word and word.startswith("$") and not word.startswith("$2a$"):
        return Reference(readable(word[1:])), end
    return _BOOLEANS.get(word.lower(), _unescaped(word)), end


def _unescaped(text: str) -> str:
    def replace(match: re.Match[bytes]) -> bytes:
        if len(match[1]) == 3:
            return bytes([int(match[1][1:], 16)])
        if match[1] not in _ESCAPES:
            raise Unreadable(r"the only escapes are \t, \n, \r, \", \\ and \xHH. Double the backslash.")
        return _ESCAPES[match[1]]

    return readable(decode(_ESCAPE.sub(replace, encode(text))) if "\\" in text else text)


def _numeric(text: str, start: int, end: int) -> tuple[Any, int]:
    negative, following = text[start] == "-", text[end : end + 1]
    if following == ".":
        return _fractional(text, start, end)
    if following == "-" and not negative:
        return _time(text, start)
    suffix = _SUFFIX.match(text, end)
    if suffix:
        return _integer(text[start:end], (suffix[1] or "").lower(), (suffix[2] or "").lower()), suffix.end()
    if following and following in "kmgtpeKMGTPE":
        return _bare(text, start)
    if negative:
        return _integer(text[start:end], "", ""), end
    # The server takes the character after the digits into the string, whatever it is.
    match = _BARE.match(text, end + 1)
    stop = match.end() if match else end + 1
    value = readable(text[start : end + 1]) + _unescaped(text[end + 1 : stop])
    return value, stop + text.startswith("'", stop)


def _integer(digits: str, letter: str, tail: str) -> int:
    significant = digits.lstrip("-").lstrip("0")[:20] or "0"
    number = -int(significant) if digits[0] == "-" else int(significant)
    if not -(2**63) <= number < 2**63:
        raise Unreadable(f"this number does not fit in 64 bits. {_QUOTE_IT}")
    if tail not in ("", "b", "i", "ib"):
        raise Unreadable("the server would drop this number for its suffix. Write one like K, KB or KiB.")
    if letter:
        number *= (1024 if tail else 1000) ** ("kmgtpe".index(letter) + 1)
    return (number + 2**63) % 2**64 - 2**63


def _fractional(text: str, start: int, end: int) -> tuple[Any, int]:
    match = _FRACTION.match(text, end)
    if not match:
        raise Unreadable(f"this value starts like a number, but has no digit after its dot. {_QUOTE_IT}")
    word = text[start : match.end()]
    if match[1]:
        return word, match.end()
    if math.isinf(float(word)):
        raise Unreadable(f"this number is too large. {_QUOTE_IT}")
    return float(word), match.end()


def _time(text: str, start: int) -> tuple[str, int]:
    match = _TIME.match(text, start)
    if match:
        year, *rest = map(int, re.findall("[0-9]+", match[0]))
        try:
            # Go has a year 0, whose calendar is that of the year 2000.
            datetime(year or 2000, rest[0], rest[1], rest[2], rest[3], rest[4])
        except ValueError:
            pass
        else:
            return match[0], match.end()
    raise Unreadable(f"digits and a dash begin a time, which must look like 2026-03-01T09:00:00Z. {_QUOTE_IT}")
