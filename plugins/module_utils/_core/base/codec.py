"""Carry typed values between the controller and a host as one JSON text.

Only listed classes are built, since a host's answer is not trusted the way a pickle would have to be.
"""

from __future__ import annotations

import base64
import dataclasses
import json
import zlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any


def dumps(value: Any, edit: Callable[[Any], Any] = lambda part: part) -> str:
    """`edit` may replace each dataclass on the way."""

    def encoded(part: Any) -> Any:
        if isinstance(part, (str, int)):
            return part
        if isinstance(part, (list, tuple)):
            return [type(part).__name__, *map(encoded, part)]
        if isinstance(part, Mapping):
            return ["dict", *(encoded(half) for pair in part.items() for half in pair)]
        if dataclasses.is_dataclass(part):
            part = edit(part)
            return [type(part).__name__, *(encoded(getattr(part, field.name)) for field in dataclasses.fields(part))]
        return part

    return json.dumps(encoded(value), separators=(",", ":"))


def loads(text: str, classes: Iterable[type]) -> Any:
    builders: dict[str, Any] = {cls.__name__: cls for cls in classes}

    def decoded(item: Any) -> Any:
        if not isinstance(item, list):
            return item
        kind, values = item[0], [decoded(value) for value in item[1:]]
        if kind == "dict":
            return dict(zip(values[::2], values[1::2]))
        return values if kind == "list" else tuple(values) if kind == "tuple" else builders[kind](*values)

    return decoded(json.loads(text))


def packed(value: Any) -> str:
    """Plain data as a short text, for a mark. A stream's metadata has room for 128 KiB."""
    return base64.b64encode(zlib.compress(json.dumps(value).encode())).decode()


def unpacked(text: str) -> Any:
    return json.loads(zlib.decompress(base64.b64decode(text)))
