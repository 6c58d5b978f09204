"""Descriptions of what users may type. One description validates input, and gives its JSON Schema and its docs."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from ..base import units
from ..base.errors import Failure, Problems, suggest
from . import subjects
from .versions import Version

JSON = dict[str, Any]
INVALID: Any = object()


class Shape:
    """`read` returns the value in the server's terms, or INVALID after adding a problem."""

    option_type = "raw"
    label = "any"

    def read(self, value: Any, path: str, problems: Problems) -> Any:
        try:
            return self.convert(value)
        except ValueError as error:
            problems.add(path, str(error))
            return INVALID

    def convert(self, value: Any) -> Any:
        return value

    def schema(self) -> JSON:
        return {}


def kind_of(value: Any) -> str:
    """What a value is, without quoting it: it may be a secret."""
    kinds = ((bool, "a boolean"), ((int, float), "a number"), (str, "text"), (Mapping, "a map"), (list, "a list"))
    other = "nothing" if value is None else f"a {type(value).__name__}"
    return next((name for types, name in kinds if isinstance(value, types)), other)


@dataclass(frozen=True)
class Text(Shape):
    pattern: str = ""
    rule: str = ""
    option_type = "str"
    label = "text"

    def convert(self, value: Any) -> str:
        if isinstance(value, bool):
            raise ValueError("YAML read this as a boolean, as it does yes, no, on and off. Put it in quotes.")
        if value is None or isinstance(value, (Mapping, list)):
            raise ValueError(f"expected text, but found {kind_of(value)}.")
        if not isinstance(value, str):
            raise ValueError(f"YAML read this as {kind_of(value)}, which can change its spelling. Put it in quotes.")
        if self.pattern and not re.fullmatch(self.pattern, value):
            raise ValueError(self.rule.replace("%s", repr(value)))
        return value

    def schema(self) -> JSON:
        return {"type": "string", **({"pattern": f"^(?:{self.pattern})$"} if self.pattern else {})}


@dataclass(frozen=True)
class Subject(Text):
    wildcards: bool = True
    may_be_empty: bool = False
    label = "subject"

    def convert(self, value: Any) -> str:
        text = super().convert(value)
        fault = None if self.may_be_empty and not text else subjects.fault(text, self.wildcards)
        if fault:
            raise ValueError(f"{text!r} is not valid: {fault}.")
        # A survey can only give one line of text, and `a.>,b.>` would be taken as one subject that nothing matches.
        if re.search(r"[*>],|,[*>]", text):
            raise ValueError(f"{text!r} looks like several subjects. Give them as a list.")
        return text

    def read(self, value: Any, path: str, problems: Problems) -> Any:
        subject = super().read(value, path, problems)
        if subject is not INVALID and (doubt := subjects.likely_mistake(subject)):
            problems.warn(path, doubt)
        return subject


@dataclass(frozen=True)
class Choice(Shape):
    """One of some lower-case words, typed in any case."""

    choices: tuple[str, ...]
    option_type = "str"

    def convert(self, value: Any) -> str:
        if not isinstance(value, str) or value.lower() not in self.choices:
            raise ValueError(f"{value!r} is not one of the choices.{suggest(value, self.choices)}")
        return value.lower()

    def of_option(self, params: Mapping[str, Any], option: str) -> str:
        """Ansible's own `choices` would refuse another case."""
        try:
            return self.convert(params[option])
        except ValueError as error:
            raise Failure(f"{option}: {error}") from None

    def schema(self) -> JSON:
        # An editor completes from the enum. A schema's patterns have no flag for case.
        any_case = re.sub("[a-z]", lambda letter: f"[{letter[0]}{letter[0].upper()}]", "|".join(self.choices))
        return {"anyOf": [{"enum": list(self.choices)}, {"type": "string", "pattern": f"^(?:{any_case})$"}]}


# The words that Ansible's own boolean options take.
_TRUE, _FALSE = ("true", "yes", "on", "1", "y", "t"), ("false", "no", "off", "0", "n", "f")


class Boolean(Shape):
    option_type = label = "bool"

    def convert(self, value: Any) -> bool:
        text = str(value).strip().lower()
        if text not in (*_TRUE, *_FALSE):
            raise ValueError(f"expected true or false, but found {value!r}.")
        return text in _TRUE

    def schema(self) -> JSON:
        return {"type": "boolean"}


@dataclass(frozen=True)
class Integer(Shape):
    least: int = -1
    most: int = 2**63 - 1
    option_type = label = "int"

    def convert(self, value: Any) -> int:
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        if not re.fullmatch(r"[+-]?\d{1,30}", str(value).strip()):
            raise ValueError(f"expected a whole number, but found {value!r}.")
        if not self.least <= int(value) <= self.most:
            bound = f"at least {self.least}" if int(value) < self.least else f"at most {self.most}"
            raise ValueError(f"{value} is out of range. It must be {bound}.")
        return int(value)

    def schema(self) -> JSON:
        return {"type": "integer", "minimum": self.least, **({"maximum": self.most} if self.most < 2**53 else {})}


@dataclass(frozen=True)
class Parsed(Shape):
    """A scalar with a grammar of its own."""

    parse: Callable[[Any], Any]
    label: str = field()
    json_types: tuple[str, ...] = ("string",)

    def convert(self, value: Any) -> Any:
        return self.parse(value)

    def schema(self) -> JSON:
        return {"type": list(self.json_types)}


@dataclass(frozen=True)
class ListOf(Shape):
    """One value stands for a list of one."""

    item: Shape
    option_type = label = "list"

    def read(self, value: Any, path: str, problems: Problems) -> Any:
        if isinstance(value, str) and ", " in value and not _fits(self.item, value):
            problems.add(path, "this is one text with commas in it. For several values, write a list: [one, two].")
            return INVALID
        if not isinstance(value, (list, tuple)):
            single = self.item.read(value, path, problems)
            return INVALID if single is INVALID else [single]
        items = (self.item.read(item, f"{path}[{index}]", problems) for index, item in enumerate(value))
        return [item for item in items if item is not INVALID]

    def schema(self) -> JSON:
        return {"anyOf": [{"type": "array", "items": self.item.schema()}, self.item.schema()]}


def _fits(shape: Shape, value: Any) -> bool:
    return shape.read(value, "", Problems()) is not INVALID


@dataclass(frozen=True)
class MapOf(Shape):
    key: Shape
    value: Shape
    option_type = "dict"
    label = "map"

    def read(self, value: Any, path: str, problems: Problems) -> Any:
        if not isinstance(value, Mapping):
            problems.add(path, f"expected a map, but found {kind_of(value)}.")
            return INVALID
        result = {}
        for key, item in value.items():
            fault = _mistyped_key_fault(key, item)
            if fault and not (_fits(self.key, key) and _fits(self.value, item)):
                problems.add(path, fault)
                continue
            name = self.key.read(key, f"{path}.{key}", problems)
            converted = self.value.read(item, f"{path}.{key}", problems)
            if name is not INVALID and converted is not INVALID:
                result[name] = converted
        return result

    def schema(self) -> JSON:
        return {"type": "object", "propertyNames": self.key.schema(), "additionalProperties": self.value.schema()}


@dataclass(frozen=True)
class MapOrNames(MapOf):
    """A map, or a list of its keys. `same` makes each name its own value."""

    same: bool = False
    label = "list or map"

    def read(self, value: Any, path: str, problems: Problems) -> Any:
        if not isinstance(value, Mapping):
            names = ListOf(self.key).read(value, path, problems)
            if names is INVALID:
                return INVALID
            value = {name: name if self.same else None for name in names}
        return super().read(value, path, problems)

    def schema(self) -> JSON:
        return {"anyOf": [super().schema(), *ListOf(self.key).schema()["anyOf"]]}


@dataclass(frozen=True)
class Field:
    """One key of a map.

    `since` is the first server version that keeps the field. `zero` is what the server turns a 0 into, and `omitted`
    is a value that the server leaves out of its answers. `traits` are members of `fields.Trait`.
    """

    name: str
    shape: Shape
    doc: str
    required: bool = False
    since: Version | None = None
    zero: int | None = 0
    omitted: str | None = None
    traits: Collection[Enum] = ()


class Record(Shape):
    """A map with known keys. A key whose value is null counts as not given. `clearable` lets `{}` mean "none"."""

    option_type = "dict"
    label = "map"

    def __init__(self, *fields: Field, clearable: bool = False, hints: Mapping[str, str] | None = None) -> None:
        self.fields = {entry.name: entry for entry in fields}
        self.clearable = clearable
        self._required = [entry.name for entry in fields if entry.required]
        self._hints = hints or {}

    def read(self, value: Any, path: str, problems: Problems) -> Any:
        if value is not None and not isinstance(value, Mapping):
            problems.add(path, f"expected a map, but found {kind_of(value)}.")
            return INVALID
        prefix = f"{path}." if path else ""
        given = {key: item for key, item in (value or {}).items() if item is not None or key not in self.fields}
        result = {}
        for key, item in given.items():
            if key in self._hints:
                problems.add(f"{prefix}{key}", f"unknown key. {self._hints[key]}")
            elif key not in self.fields:
                report_unknown_key(key, item, self.fields, path, problems)
            elif (converted := self.fields[key].shape.read(item, prefix + key, problems)) is not INVALID:
                result[key] = converted
        if self.clearable and not given:
            return result
        # A key that lacks the space after its colon has been reported as that.
        attempted = {str(key).partition(":")[0] for key in given}
        for name in self._required:
            if name not in attempted:
                problems.add(prefix + name, f"this key is required. {self.fields[name].doc}")
        return result if all(name in result for name in self._required) else INVALID

    def schema(self) -> JSON:
        properties = {name: {"description": entry.doc, **entry.shape.schema()} for name, entry in self.fields.items()}
        strict = {"required": self._required} if self._required and not self.clearable else {}
        types = "object" if strict else ["object", "null"]
        return {"type": types, "properties": properties, "additionalProperties": False, **strict}


class NameOrRecord(Record):
    """A map with a `name`, or only that name."""

    label = "text or map"

    def read(self, value: Any, path: str, problems: Problems) -> Any:
        if isinstance(value, Mapping):
            return super().read(value, path, problems)
        name = self.fields["name"].shape.read(value, path, problems)
        return INVALID if name is INVALID else {"name": name}

    def schema(self) -> JSON:
        return {"anyOf": [self.fields["name"].shape.schema(), super().schema()]}


def report_unknown_key(key: Any, value: Any, known: Collection[str], path: str, problems: Problems) -> None:
    """Add a problem for a key of the map at `path` that is none of the `known` ones."""
    if fault := _mistyped_key_fault(key, value):
        problems.add(path, fault)
    elif value is None and "password" in known:
        # YAML ends a value at a comma between braces, so this key may be the rest of a password.
        problems.add(path, "one of its keys is unknown and has no value. Put a value with a comma in quotes.")
    else:
        problems.add(f"{path}.{key}" if path else str(key), f"unknown key.{suggest(key, known)}")


def _mistyped_key_fault(key: Any, value: Any) -> str:
    """The cause, if YAML or Ansible has made a key of something that its author meant otherwise."""
    if "{{" in str(key):
        return (
            f"the key '{key}' holds a variable, and Ansible fills those in only in values. "
            "Write the name itself, or build the whole map in one Jinja2 expression."
        )
    name, colon, _rest = str(key).partition(":")
    if colon and value is None:
        # The rest may be a secret.
        return f"YAML needs a space after the colon of '{name}:'. Without it, the key and its value are one word."
    return ""


def _version(value: Any) -> Version:
    if isinstance(value, float) and not re.fullmatch(r"\d+\.\d\d", str(value)):
        raise ValueError(f'YAML read this version as the number {value}. Put it in quotes: "{value}0".')
    return Version.parse(str(value))


# The server allows more, but these characters would widen a subject, or mean something in an import's `to`.
NAME_PATTERN = r"(?!\$[0-9])[^" + subjects.UNPRINTABLE + r".*>/\\\x22{}]{1,255}"
NAME = Text(NAME_PATTERN, "%s is not a valid name. Leave out spaces, dots, slashes, quotes, braces, '*' and '>'.")
TEXT = Text()
SUBJECT = Subject()
LITERAL_SUBJECT = Subject(wildcards=False)
BOOLEAN = Boolean()
ANYTHING = Shape()
FREE_MAP = MapOf(TEXT, ANYTHING)
DURATION = Parsed(units.duration, "duration", ("string", "integer"))
SIZE = Parsed(units.size, "size", ("string", "integer"))
TIME = Parsed(units.declared_time, "time")
VERSION = Parsed(_version, "version")
