"""A parsed config: the plain tree, and where in which file each part of it was written."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ..base.errors import Failure
from .digest import digest


class ConfigError(Failure):
    """A config that cannot be read. `line` is 0 where the fault is with the file as a whole."""

    def __init__(self, file: str, line: int, cause: str) -> None:
        super().__init__(f"{file}:{line}: {cause}" if line else f"{file}: {cause}", file=file, line=line, cause=cause)
        self.file, self.line, self.cause = file, line, cause


@dataclass(frozen=True, eq=False)
class Source:
    """The text of a file or of an environment variable. Offsets count its characters.

    Bytes that are not UTF-8 are kept as surrogate escapes, so that `encode` gives the file back exactly.
    """

    name: str
    text: str = field(repr=False)
    is_file: bool = True
    comments: list[tuple[int, int]] = field(default_factory=list, repr=False)

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer(r"\r\n?|\n", self.text))]

    def line_of(self, offset: int) -> int:
        return bisect_right(self._line_starts, offset)

    def start_of_line(self, offset: int) -> int:
        return self._line_starts[self.line_of(offset) - 1]


def decode(content: bytes) -> str:
    return content.decode("utf-8", "surrogateescape")


def encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    """One value as written. A variable reference has the definition as its `target`, and no children of its own.

    `entries` holds every key of a map in the order read, with those from includes and those that a later one replaced.
    """

    source: Source
    start: int
    end: int
    data: Any
    items: tuple[Node, ...] = ()
    entries: tuple[Entry, ...] = ()
    target: Node | None = None

    @property
    def line(self) -> int:
        return self.source.line_of(self.start)

    @property
    def resolved(self) -> Node:
        node = self
        while node.target:
            node = node.target
        return node

    def members(self) -> dict[str, Entry]:
        """The entries of a map that are in force."""
        return {entry.key: entry for entry in self.resolved.entries}

    def walk(self) -> Iterator[Node]:
        """This value and all that is written inside it. References are not followed."""
        pending = [self]
        while pending:
            node = pending.pop()
            yield node
            pending += node.items
            pending += [entry.node for entry in node.entries]


@dataclass(frozen=True, eq=False, repr=False)
class Entry:
    key: str
    start: int
    node: Node

    @property
    def line(self) -> int:
        return self.node.source.line_of(self.start)


@dataclass(frozen=True)
class Include:
    """An `include` line: the span of its path, quotes and all, and the file that the path leads to."""

    source: Source
    start: int
    end: int
    file: str


@dataclass(frozen=True, eq=False, repr=False)
class Document:
    """`sources` has every file read, the main one first. `references` counts the uses of each variable's value."""

    root: Node
    sources: Mapping[str, Source]
    includes: tuple[Include, ...]
    references: Mapping[Node, int]

    @property
    def data(self) -> dict[str, Any]:
        tree: dict[str, Any] = self.root.data
        return tree

    @property
    def files(self) -> list[str]:
        return list(self.sources)

    @cached_property
    def digest(self) -> str:
        return digest(self.data)
