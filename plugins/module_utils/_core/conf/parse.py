"""Read the server's config format as the newest server does, with includes, variables and the environment."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

from ..base.gc_pause import collector_paused
from .nodes import ConfigError, Document, Entry, Include, Node, Source, decode
from .redact import is_secret_key
from .scalars import Reference, Unreadable, readable, scalar

__all__ = ["ConfigError", "Document", "Read", "parse_files", "parse_text"]

Read = Callable[[str], bytes]

# Text and values count every time that an include or a variable brings them in, so a small file cannot blow up.
MAX_BYTES = 32 * 2**20
MAX_VALUES = 2_000_000
MAX_INCLUDES = 10_000
# Maps, lists, includes and environment variables inside one another.
MAX_DEPTH = 64

_WHITE = "\t-\r \x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000"
_SPACE = re.compile(f"[{_WHITE}]*")
_BLANKS = re.compile(r"[ \t]*")
# After a value, the server takes a lone slash for a blank at the top level, and for a comma below it.
_TOP_LEVEL_BLANKS = re.compile(r"(?:[ \t]|/(?!/))*")
_COMMENT = re.compile(r"(?:#|//)[^\r\n]*")
_BARE_KEY = re.compile(f"[^{_WHITE}:=]*")
_BARE_PATH = re.compile(r"[^ \t\r\n;}']*")


@collector_paused()
def parse_files(name: str, environment: Mapping[str, str] | None, read: Read) -> Document:
    """Parse a file and its includes, as `read` gives them. Only `environment` is consulted, never this process's."""
    run = _Run(environment or {}, read)
    try:
        content = read(name)
    except (OSError, ValueError) as error:
        raise ConfigError(name, 0, f"cannot read the file: {_reason(error)}.") from None
    return run.document(run.file(name, content, 0))


@collector_paused()
def parse_text(text: str, name: str = "<text>", environment: Mapping[str, str] | None = None) -> Document:
    """Parse text that has no directory, and so cannot include."""
    run = _Run(environment or {}, None)
    return run.document(run.file(name, readable(text).encode(), 0))


def _reason(error: Exception) -> str:
    return str(getattr(error, "strerror", None) or error)


class _Run:
    """What the files of one config share."""

    def __init__(self, environment: Mapping[str, str], read: Read | None) -> None:
        self.environment, self.read = environment, read
        self.sources: dict[str, Source] = {}
        self.includes: list[Include] = []
        self.references: Counter[Node] = Counter()
        self.open_files: list[str] = []
        self.open_variables: list[str] = []
        self.size = self.values = 0

    def document(self, root: Node) -> Document:
        return Document(root, self.sources, tuple(self.includes), dict(self.references))

    def file(self, name: str, content: bytes, depth: int) -> Node:
        self.size += len(content)
        if self.size > MAX_BYTES:
            raise ConfigError(name, 0, f"the config is larger than the limit of {MAX_BYTES >> 20} MiB.")
        source = Source(name, decode(content))
        if source.text.startswith("\ufeff"):
            raise ConfigError(name, 1, "the server cannot read a byte order mark (BOM). Save the file without one.")
        if "\0" in source.text:
            line = source.line_of(source.text.index("\0"))
            raise ConfigError(name, line, "there is a NUL byte here. Save the file as UTF-8 text.")
        self.sources.setdefault(name, source)
        self.open_files.append(os.path.normpath(name))
        root = _Reader(self, source).top(depth)
        self.open_files.pop()
        return root


class _Reader:
    """A cursor in one source. Each source has its own variables."""

    def __init__(self, run: _Run, source: Source) -> None:
        self.run, self.source, self.text = run, source, source.text
        self.at = 0
        self.scopes: list[dict[str, Node]] = []

    def top(self, depth: int) -> Node:
        entries: list[Entry] = []
        self.scopes.append({})
        braces = 0
        while next_character := self._skip_filler():
            if next_character == "{" or (next_character == "}" and braces):
                braces += 1 if next_character == "{" else -1
                self.at += 1
            elif next_character == "}" and not self.text[self.at + 1 :].strip():
                break
            elif next_character in "/}":
                raise self._error(f"a key cannot start with '{next_character}'. Remove it, or quote the key.")
            else:
                self._entry(entries, depth, at_top=True)
                ending = self._ending(";,}", "a line break, ',' or ';'")
                if braces and not ending:
                    raise self._error("the '{' that opens the file is never closed.")
                braces -= bool(braces and ending == "}")
        return self._finish_map(0, len(self.text), entries)

    def _error(self, cause: str, offset: int | None = None) -> ConfigError:
        return ConfigError(self.source.name, self.source.line_of(self.at if offset is None else offset), cause)

    def _take(self, pattern: re.Pattern[str]) -> str:
        match = pattern.match(self.text, self.at)
        if not match:
            return ""
        self.at = match.end()
        return match[0]

    def _peek(self) -> str:
        return self.text[self.at : self.at + 1]

    def _skip_comment(self) -> bool:
        start = self.at
        if self._take(_COMMENT):
            self.source.comments.append((start, self.at))
        return self.at > start

    def _skip_filler(self) -> str:
        self._take(_SPACE)
        while self._peek() in ("#", "/") and self._skip_comment():
            self._take(_SPACE)
        return self._peek()

    def _ending(self, allowed: str, described: str) -> str:
        """Step over what ends a value, and return it: empty at the end of the text."""
        self._take(_BLANKS if "/" in allowed else _TOP_LEVEL_BLANKS)
        if self._peek() in ("#", "/"):
            self._skip_comment()
        ending = self._peek()
        if ending not in allowed and ending not in "\r\n":
            raise self._error(
                f"expected {described} after the value. Add what is missing, or put the whole value in double quotes."
            )
        self.at += len(ending)
        return ending

    def _entry(self, entries: list[Entry], depth: int, at_top: bool) -> None:
        start, quote = self.at, self._peek()
        if quote in ":=]" and not (at_top and quote == "]"):
            raise self._error(f"expected a key, but found '{quote}'.")
        if quote in "\"'":
            key = self._quoted()
        else:
            # Inside a map the server drops one leading slash, and takes whatever follows it into the key.
            first = self.text[start + 1 : start + 2] if quote == "/" else ""
            self.at += 2 * len(first)
            key = first + self._take(_BARE_KEY)
            if key.lower() == "include" and self._peek() not in ":=":
                self._include(entries, depth)
                return
        self._take(_SPACE)
        if not self._peek():
            raise self._error("the file ends after a key that has no value.", start)
        if self._peek() in ":=":
            self.at += 1
        self._take(_BLANKS if at_top else _SPACE)
        if self._peek() and self._peek() in ("\r\n" if at_top else ",}"):
            raise self._error("this key has no value. Write one on the same line.", start)
        entry = Entry(readable(key), start, self._value(depth, key))
        entries.append(entry)
        self.scopes[-1][entry.key] = entry.node

    def _quoted(self) -> str:
        start = self.at
        self.at = self.text.find(self.text[start], start + 1) + 1
        if not self.at:
            raise self._error("the quote that opens here is never closed.", start)
        return self.text[start + 1 : self.at - 1]

    def _include(self, entries: list[Entry], depth: int) -> None:
        self._take(_BLANKS)
        start, first = self.at, self._peek()
        if first in "[{(-\\\r\n" or first.isdigit():
            raise self._error("expected a path after 'include'. Put it in double quotes, on the same line.")
        if first in "\"'":
            written = self._quoted()
        else:
            written = self._take(_BARE_PATH)
            self.at += self._peek() == "'"
        if not (self.run.read and self.source.is_file):
            raise self._error("only a file can include another. Read it from its path, as config_info does.")
        # The server joins even an absolute path to the directory, and resolves `..` without looking at the disk.
        name = os.path.normpath(os.path.join(os.path.dirname(self.source.name), written.lstrip("/")))
        if name in self.run.open_files:
            chain = " -> ".join([*self.run.open_files[self.run.open_files.index(name) :], name])
            raise self._error(f"the includes form a cycle: {chain}. Remove one of them.")
        self.run.includes.append(Include(self.source, start, self.at, name))
        if len(self.run.includes) > MAX_INCLUDES:
            raise self._error(f"the config has more than the limit of {MAX_INCLUDES:,} includes.")
        try:
            content = self.run.read(name)
        except (OSError, ValueError) as error:
            raise self._error(f"cannot read the included file {readable(name)}: {_reason(error)}.") from None
        for entry in self.run.file(name, content, self._deeper(depth)).entries:
            entries.append(entry)
            self.scopes[-1][entry.key] = entry.node

    def _deeper(self, depth: int) -> int:
        if depth >= MAX_DEPTH:
            raise self._error(f"maps, lists, includes and variables nest deeper than the limit of {MAX_DEPTH}.")
        return depth + 1

    def _count(self) -> None:
        self.run.values += 1
        if self.run.values > MAX_VALUES:
            raise self._error(f"the config has more than the limit of {MAX_VALUES:,} values.")

    def _value(self, depth: int, key: str) -> Node:
        self._count()
        start, first = self.at, self._peek()
        if first == "{":
            return self._map(self._deeper(depth))
        if first == "[":
            return self._list(self._deeper(depth), key)
        try:
            data, self.at = scalar(self.text, start)
        except Unreadable as fault:
            raise self._error(str(fault)) from None
        if isinstance(data, Reference):
            target = self._definition(data.name, depth, key)
            self.run.references[target] += 1
            return Node(self.source, start, self.at, self._copy(target.data, depth), target=target)
        return Node(self.source, start, self.at, data)

    def _map(self, depth: int) -> Node:
        start = self.at
        self.at += 1
        entries: list[Entry] = []
        self.scopes.append({})
        while next_character := self._skip_filler():
            if next_character == "}":
                self.at += 1
                return self._finish_map(start, self.at, entries)
            self._entry(entries, depth, at_top=False)
            if self._ending(";,}/", "a line break, ',' or '}'") == "}":
                return self._finish_map(start, self.at, entries)
        raise self._error("the '{' that opens here is never closed.", start)

    def _finish_map(self, start: int, end: int, entries: list[Entry]) -> Node:
        data = {key: node.data for key, node in self.scopes.pop().items()}
        return Node(self.source, start, end, data, entries=tuple(entries))

    def _list(self, depth: int, key: str) -> Node:
        start = self.at
        self.at += 1
        items: list[Node] = []
        while next_character := self._skip_filler():
            if next_character in ",/":
                raise self._error(f"a list item cannot start with '{next_character}'. Remove it, or quote the item.")
            if next_character == "]":
                self.at += 1
            else:
                items.append(self._value(depth, key))
            if next_character == "]" or self._ending(",]/", "a line break, ',' or ']'") == "]":
                return Node(self.source, start, self.at, [item.data for item in items], items=tuple(items))
        raise self._error("the '[' that opens here is never closed. After a number, ']' needs a space first.", start)

    def _definition(self, name: str, depth: int, key: str) -> Node:
        for scope in reversed(self.scopes):
            if name in scope:
                return scope[name]
        # An unquoted password that starts with `$` reads as a reference, and must not be repeated in the message.
        harmless = re.fullmatch(r"[A-Z_][A-Z0-9_]*", name) or not (is_secret_key(key) or "$" in name)
        shown = f"the variable ${name}" if harmless else "this variable"
        if name in self.run.open_variables:
            raise self._error(f"{shown} refers to itself through the environment.")
        if name not in self.run.environment:
            raise self._error(
                f"{shown} is not set, neither earlier in this file nor in the environment. "
                "Set it, or put the value in double quotes if it is plain text."
            )
        lead = "secret=" if is_secret_key(key) else "value="
        source = Source(f"${name}", lead + readable(str(self.run.environment[name])), is_file=False)
        self.run.open_variables.append(name)
        try:
            value = _Reader(self.run, source).top(self._deeper(depth)).entries[0].node
        except ConfigError as error:
            raise self._error(f"the environment's value of {shown} is read as config text: {error.cause}") from None
        self.run.open_variables.pop()
        return value

    def _copy(self, data: Any, depth: int) -> Any:
        self._count()
        if isinstance(data, dict):
            self.run.size += sum(map(len, data))
            return {key: self._copy(value, self._deeper(depth)) for key, value in data.items()}
        if isinstance(data, list):
            return [self._copy(value, self._deeper(depth)) for value in data]
        self.run.size += len(data) if isinstance(data, str) else 0
        if self.run.size > MAX_BYTES:
            raise self._error(f"with its variables filled in, the config is over the limit of {MAX_BYTES >> 20} MiB.")
        return data
