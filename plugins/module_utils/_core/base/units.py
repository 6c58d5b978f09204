"""Durations, sizes and times as people type them, turned into what the server's API takes."""

from __future__ import annotations

import re
from datetime import date, datetime, timedelta, timezone
from fractions import Fraction
from functools import lru_cache

SECOND = 10**9
_NANOSECONDS = {
    "y": 365 * 86400 * SECOND,
    "w": 7 * 86400 * SECOND,
    "d": 86400 * SECOND,
    "h": 3600 * SECOND,
    "m": 60 * SECOND,
    "s": SECOND,
    "ms": 10**6,
    "us": 10**3,
    "ns": 1,
}
_LARGEST = 2**63 - 1
_DURATION_PART = r"(\d{1,20}(?:\.\d{1,12})?)\s*(ns|us|ms|[smhdwy])\s*"
_SIZE = re.compile(r"(\d{1,20}(?:\.\d{1,12})?)\s*(?:([kmgtp])(ib|i|b)?|b)?", re.IGNORECASE)
_TIME = re.compile(r"(\d{4}-\d\d-\d\d)[Tt ](\d\d:\d\d:\d\d)(?:\.(\d{1,9}))?\s*(?:[Zz]|([+-])(\d\d):?(\d\d))")
_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)


def duration(value: object) -> int:
    """Nanoseconds. A bare number is refused: read in the wrong unit, a `max_age` would delete messages."""
    return _duration(str(value).strip().replace("µ", "u"))


@lru_cache(maxsize=256)
def _duration(text: str) -> int:
    if text in ("0", "0.0"):
        return 0
    if re.fullmatch(r"\d+(\.\d+)?", text):
        raise ValueError(f"{text} has no unit. Write {text}s for seconds or {text}ns for nanoseconds.")
    if not re.fullmatch(f"(?:{_DURATION_PART})+", text):
        raise ValueError(f"'{text}' is not a duration. Write it like 500ms, 90s, 1h30m or 30d.")
    parts = re.findall(_DURATION_PART, text)
    return _bounded(int(sum(Fraction(number) * _NANOSECONDS[unit] for number, unit in parts)), text)


def duration_text(nanoseconds: int) -> str:
    parts = []
    for unit in ("d", "h", "m", "s", "ms", "us", "ns"):
        count, nanoseconds = divmod(nanoseconds, _NANOSECONDS[unit])
        if count:
            parts.append(f"{count}{unit}")
    return "".join(parts) or "0"


def size(value: object) -> int:
    """Bytes, with the suffixes of the server's config: 5G is 5 * 1000^3, while 5GB, 5Gi and 5GiB are 5 * 1024^3."""
    text = str(value).strip()
    if text == "-1":
        return -1
    match = _SIZE.fullmatch(text)
    if not match:
        raise ValueError(f"'{text}' is not a size. Write it like 4096, 512KiB or 5GiB, or -1 for no limit.")
    number = Fraction(match[1])
    if match[2]:
        number *= (1024 if match[3] else 1000) ** ("kmgtp".index(match[2].lower()) + 1)
    elif number.denominator != 1:
        raise ValueError(f"{text} is not a whole number of bytes. Add a unit, as in {match[1]}MiB.")
    return _bounded(int(number), text)


def size_text(count: int) -> str:
    """A size in the largest unit that spells it exactly."""
    for power in range(5, 0, -1):
        for base, suffix in ((1024, "iB"), (1000, "")):
            if count > 0 and count % base**power == 0:
                return f"{count // base**power}{'KMGTP'[power - 1]}{suffix}"
    return str(count)


def rounded_size_text(count: int) -> str:
    """A size for a message, such as 40MiB, 5G, 1.5MiB or `about 21.8GiB`."""
    exact = size_text(count)
    if count < 1024:
        return f"{count} byte{'' if count == 1 else 's'}"
    if re.fullmatch(r"\d{1,4}[KMGTP](iB)?", exact) and not re.fullmatch(r"\d{4}K(iB)?", exact):
        return exact
    power = min((count.bit_length() - 1) // 10, 5)
    tenths = Fraction(count * 10, 1024**power)
    text = f"{round(tenths) / 10:g}{'KMGTP'[power - 1]}iB"
    return text if tenths.denominator == 1 else f"about {text}"


def _bounded(number: int, text: str) -> int:
    if number > _LARGEST:
        raise ValueError(f"{text} is more than the server can hold in 64 bits. Use a smaller value.")
    return number


def epoch_nanoseconds(value: object) -> int:
    """Read an RFC 3339 time. YAML's own dates and zoneless times are UTC, as YAML defines them."""
    if isinstance(value, datetime):
        value = (value if value.tzinfo else value.replace(tzinfo=timezone.utc)).isoformat()
    elif isinstance(value, date) or re.fullmatch(r"\d{4}-\d\d-\d\d", str(value)):
        value = f"{value}T00:00:00Z"
    refusal = ValueError(f"'{value}' is not a time with a zone. Write it like 2026-03-01T09:00:00Z.")
    match = _TIME.fullmatch(str(value).strip())
    if not match:
        raise refusal
    try:
        moment = datetime.fromisoformat(f"{match[1]}T{match[2]}+00:00")
    except ValueError:
        raise refusal from None
    offset = (int(match[5]) * 3600 + int(match[6]) * 60) * (1 if match[4] == "+" else -1) if match[4] else 0
    seconds = (moment - _EPOCH) // timedelta(seconds=1) - offset
    return seconds * SECOND + int((match[3] or "").ljust(9, "0"))


def declared_time(value: object) -> str:
    """The server counts nanoseconds in 64 bits, and takes a time after 2262 for one long past."""
    if abs(epoch_nanoseconds(value)) > _LARGEST:
        raise ValueError(f"the server cannot represent {value}. Use a year from 1678 to 2261.")
    return timestamp(value)


def time_text(seconds: float) -> str:
    """Write a number of seconds since 1970 as a time in UTC, to the second."""
    return f"{datetime.fromtimestamp(seconds, timezone.utc):%Y-%m-%dT%H:%M:%SZ}"


def timestamp(value: object) -> str:
    """A time in the one spelling that the server gives back, so that equal times compare equal."""
    seconds, fraction = divmod(epoch_nanoseconds(value), SECOND)
    whole = (_EPOCH + timedelta(seconds=seconds)).isoformat()[:19]
    return whole + f".{fraction:09d}".rstrip("0").rstrip(".") + "Z"
