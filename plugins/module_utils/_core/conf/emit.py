"""Write a tree of maps, lists and scalars in the server's config format."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from ..base import units
from ..base.errors import Failure

_BARE_KEY = re.compile(r"[A-Za-z_][A-Za-z0-9_-]*")
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")
_ESCAPED = re.compile(r'[\\"\x00-\x1f\x7f]')
# Surveys and `-e` deliver every value as text, and the server refuses a quoted number or boolean in these places.
_NUMBER_KEY = re.compile(r"max_(?!age).*|(.*_)?port|ping_max|pool_size|logfile_(size_limit|max_num)|.*_error_reports")
_BOOLEAN_KEY = re.compile(
    r"debug|trace(_verbose|_headers)?|logtime(_utc)?|syslog|verify(_and_map)?|insecure|no_(advertise|tls|sublist_cache)"
    r"|disabled?|enabled?|strict|share|allow_(trace|non_tls)|handshake_first|max_bytes_required|js_\w+_v\d"
)


@dataclass(frozen=True)
class Commented:
    """A value with a comment on the line above it. As an item of a list, it is written on one line."""

    value: Any
    comment: str


def emit(tree: Mapping[Any, Any], indent: int = 0) -> str:
    """The text of a config file, or of the inside of a block that is `indent` spaces deep."""
    return "".join(f"{line}\n" for line in _entries(tree, " " * indent, ""))


def inline(value: Any, path: str = "") -> str:
    """Any value on one line."""
    if isinstance(value, str):
        return _scalar(value, path)
    if isinstance(value, Commented):
        return inline(value.value, path)
    if isinstance(value, (dict, Mapping)):
        pairs = [f"{_key(key, path)}: {inline(item, f'{path}.{key}')}" for key, item in value.items()]
        return f"{{ {', '.join(pairs)} }}" if value else "{}"
    if isinstance(value, (list, tuple)):
        # The spaces matter: `]` does not end a number.
        return f"[ {', '.join([inline(item, path) for item in value])} ]" if value else "[]"
    return _scalar(value, path)


def comment(text: str) -> str:
    return "# " + _CONTROL.sub(" ", text)


def without_notes(value: Any) -> Any:
    """The same tree as plain data."""
    if isinstance(value, Commented):
        return without_notes(value.value)
    if isinstance(value, Mapping):
        return {key: without_notes(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [without_notes(item) for item in value]
    return value


def _entries(tree: Mapping[Any, Any], margin: str, path: str) -> Iterator[str]:
    for key, value in tree.items():
        if isinstance(value, Commented):
            yield margin + comment(value.comment)
            value = value.value
        yield from _block(f"{_key(key, path)}: ", value, margin, f"{path}.{key}")


def _block(lead: str, value: Any, margin: str, path: str) -> Iterator[str]:
    if isinstance(value, Mapping) and value:
        yield f"{margin}{lead}{{"
        yield from _entries(value, margin + "  ", path)
        yield f"{margin}}}"
    elif isinstance(value, (list, tuple)) and any(isinstance(item, (Mapping, Commented)) for item in value):
        yield f"{margin}{lead}["
        yield from _items(value, margin + "  ", path)
        yield f"{margin}]"
    else:
        yield margin + lead + inline(value, path)


def _items(items: Any, margin: str, path: str) -> Iterator[str]:
    said = None
    for item in items:
        note = item.comment if isinstance(item, Commented) else None
        if note and note != said:
            yield margin + comment(note)
        said = note
        if isinstance(item, Commented):
            yield margin + inline(item, path)
        else:
            yield from _block("", item, margin, path)


@lru_cache(maxsize=1024, typed=True)
def _key(key: object, path: str) -> str:
    if not isinstance(key, str):
        raise Failure(f"{_place(path)}: YAML read the key {key!r} as something other than text. Put it in quotes.")
    if _BARE_KEY.fullmatch(key) and key.lower() != "include":
        return key
    if not key or '"' in key or _CONTROL.search(key):
        raise Failure(f"{_place(path)}: the key {key!r} is empty, or holds a quote or a control character. Rename it.")
    return f'"{key}"'


def _scalar(value: object, path: str) -> str:
    if isinstance(value, str) and _is_typed(path):
        value = _typed(value, path.rpartition(".")[2])
    if isinstance(value, str):
        return f'"{_ESCAPED.sub(_escape, value)}"'
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, int) and -(2**63) <= value < 2**63:
        return str(value)
    if isinstance(value, (int, float)):
        raise Failure(
            f"{_place(path)}: {value} is not a whole number of 64 bits. Write sizes and durations with a unit, "
            "such as 1536KiB or 1500ms."
        )
    kind = "an empty value" if value is None else f"a {type(value).__name__}"
    raise Failure(f"{_place(path)}: the config format cannot hold {kind}. Give text, a number or a boolean.")


def _escape(found: re.Match[str]) -> str:
    return "\\" + found[0] if found[0] in '\\"' else f"\\x{ord(found[0]):02x}"


@lru_cache(maxsize=1024)
def _is_typed(path: str) -> bool:
    key = path.rpartition(".")[2]
    return bool(_BOOLEAN_KEY.fullmatch(key) or _NUMBER_KEY.fullmatch(key))


def _typed(text: str, key: str) -> object:
    if _BOOLEAN_KEY.fullmatch(key) and text.lower() in ("true", "yes", "on", "false", "no", "off"):
        return text.lower() in ("true", "yes", "on")
    if _NUMBER_KEY.fullmatch(key):
        if re.fullmatch(r"\d+\.\d+", text):
            return float(text)
        try:
            return units.size(text)
        except ValueError:
            return text
    return text


def _place(path: str) -> str:
    return path.lstrip(".") or "the top level"
