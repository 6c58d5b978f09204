"""Shapes for the settings that users write as a server's config takes them.

Such a setting has two forms. `read` checks it and keeps the user's spelling, which is what a config gets. `meaning`
gives it in one spelling, for a JWT and for a comparison with a hand-written config.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ..base import units
from ..base.errors import Problems
from ..conf.aliases import first_name, lowered, spellings
from ..nats.schema import INVALID, JSON, Integer, ListOf, MapOf, Shape, kind_of, report_unknown_key


class Setting(Shape):
    def meaning(self, value: Any) -> Any:
        """The value in its one spelling. It may come from a hand-written config, which `read` has not checked."""
        with contextlib.suppress(ValueError):
            return self.convert(value)
        return value


def meaning(shape: Shape, value: Any) -> Any:
    """The value of any shape in its one spelling."""
    if isinstance(shape, Setting):
        return shape.meaning(value)
    if isinstance(shape, ListOf):
        return [meaning(shape.item, item) for item in as_list(value)]
    if isinstance(shape, MapOf) and isinstance(value, Mapping):
        return {key: meaning(shape.value, item) for key, item in value.items()}
    return value


def as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, (list, tuple)) else [value]


@dataclass(frozen=True)
class Spelled(Setting):
    """A value that a config takes in several spellings. `parse` checks it, and gives its meaning."""

    parse: Callable[[Any], Any]

    def convert(self, value: Any) -> Any:
        self.parse(value)
        return value

    def meaning(self, value: Any) -> Any:
        with contextlib.suppress(ValueError):
            return self.parse(value)
        return value


class Duration(Spelled):
    """A duration. The server's config knows no unit above hours, so such a one is written in nanoseconds."""

    def convert(self, value: Any) -> str:
        nanoseconds = self.parse(value)
        if re.fullmatch(r"(\d+(\.\d+)?(ns|us|ms|s|m|h))+", str(value)):
            return str(value)
        return f"{nanoseconds}ns"


class Size(Setting):
    """A number, perhaps with a unit. A config gets it as a plain number, since the server refuses one in quotes."""

    def convert(self, value: Any) -> int:
        return units.size(value)


class Count(Size):
    """A number of things. A config allows a unit here too, as in `1K`."""

    def convert(self, value: Any) -> int:
        try:
            return super().convert(value)
        except ValueError:
            raise ValueError(f"expected a whole number, or -1 for no limit, but found {value!r}.") from None


COUNT = Count()
DURATION = Duration(units.duration)
SIZE = Size()


def percentage(value: Any, least: int = 0) -> int:
    return Integer(least, 100).convert(str(value).removesuffix("%"))


class Options(Setting):
    """A map whose keys may be written in any letter case, and under the aliases that `kind` has in `conf/aliases.py`.

    `shapes` is by each option's first name. `fault` says what is wrong with the options together, or nothing.
    """

    option_type = "dict"
    label = "map"

    def __init__(self, kind: str, shapes: Mapping[str, Shape], fault: Callable[[JSON], str] | None = None) -> None:
        self.kind = kind
        self.shapes = shapes
        self._fault = fault

    def read(self, value: Any, path: str, problems: Problems) -> Any:
        if not isinstance(value, Mapping):
            problems.add(path, f"expected a map, but found {kind_of(value)}.")
            return INVALID
        result: JSON = {}
        spelled_as: dict[str, str] = {}
        for key, item in value.items():
            name = first_name(str(key), self.kind)
            if name not in self.shapes:
                known = [spelling for option in self.shapes for spelling in spellings(option, self.kind)]
                report_unknown_key(key, item, known, path, problems)
            elif spelled_as.setdefault(name, key) != key:
                problems.add(f"{path}.{key}", f"{spelled_as[name]} is the same setting. Keep one.")
            elif item is None:
                problems.add(f"{path}.{key}", "this has no value. Give it one, or remove the key.")
            elif (converted := self.shapes[name].read(item, f"{path}.{key}", problems)) is not INVALID:
                result[key] = converted
        if len(result) < len(value):
            return INVALID
        if self._fault and (fault := self._fault(lowered(result, self.kind))):
            problems.add(path, fault)
            return INVALID
        return result

    def meaning(self, value: Any) -> Any:
        options = lowered(value, self.kind)
        return {name: meaning(shape, options[name]) for name, shape in self.shapes.items() if name in options}

    def schema(self) -> JSON:
        return {"type": "object"}


@dataclass(frozen=True)
class OptionsOrShort(Setting):
    """Options that also have a short form, which is no map. `expand` turns the short form's meaning into options."""

    options: Options
    short: Shape
    expand: Callable[[Any], Any]

    def read(self, value: Any, path: str, problems: Problems) -> Any:
        shape = self.options if isinstance(value, Mapping) else self.short
        return shape.read(value, path, problems)

    def meaning(self, value: Any) -> Any:
        if isinstance(value, Mapping):
            return self.options.meaning(value)
        return self.expand(meaning(self.short, value))
