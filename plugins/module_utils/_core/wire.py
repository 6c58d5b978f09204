"""Carry typed values between the controller and a host as one JSON text.

Only listed classes are built, since a host's answer is not trusted the way a pickle would have to be.
"""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Iterable, Mapping
from typing import Any


def dumps(value: Any) -> str:
    return json.dumps(_encoded(value), separators=(",", ":"))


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


def _encoded(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return [type(value).__name__, *(_encoded(getattr(value, field.name)) for field in dataclasses.fields(value))]
    if isinstance(value, Mapping):
        return ["dict", *(_encoded(part) for pair in value.items() for part in pair)]
    if isinstance(value, (list, tuple)):
        return [type(value).__name__, *map(_encoded, value)]
    return value
