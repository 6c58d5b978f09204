"""Find the lists and blocks that additions belong in, and keep the tree that they should produce."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from ...conf.aliases import Block, account_nodes
from ...conf.emit import Commented, inline
from ...conf.nodes import ConfigError, Document, Node, encode
from . import regions
from .regions import Insertion


class Edits:
    def __init__(self, document: Document) -> None:
        self._document = document
        self._accounts = account_nodes(document)
        self._server = Block(document.root, "server")
        self._times_included = Counter(include.file for include in document.includes)
        self._lines: dict[Node, list[str]] = defaultdict(list)
        self._items: dict[Node, list[Any]] = defaultdict(list)
        self._keys: dict[Node, dict[str, Any]] = defaultdict(dict)

    def add_to_account(self, name: str, option: str, entries: Sequence[Commented]) -> None:
        what, path = f"the {option} of account {name}", self._path_to(name)
        own = Block(path[-1], "account").node(option)
        if own:
            self._extend(self._editable([*path, own], list, what), entries)
        else:
            account = self._editable(path, dict, f"account {name}")
            self._lines[account] += [f"{option}: [", *(f"  {line}" for line in _lines(entries)), "]"]
            self._keys[account][option] = [entry.value for entry in entries]

    def allow(self, account: str, user: str, direction: str, entries: Sequence[Commented]) -> None:
        what, path = f"the {direction} allow list of user {user}", self._path_to(account)
        users = _option(path[-1], "account", "users")
        path += [users, next(node for node in users.resolved.items if _name_of(node) == user)]
        if not Block(path[-1], "user").node("permissions"):
            raise _refusal(path[-1], f"{user} has the default permissions, which others share. Give it its own.")
        path.append(_option(path[-1], "user", "permissions"))
        path.append(_option(path[-1], "permissions", direction))
        if isinstance(path[-1].data, dict):
            path.append(_option(path[-1], "", "allow"))
        self._extend(self._editable(path, list, what), entries)

    def set_flags(self, flags: Mapping[str, bool]) -> None:
        lines = [regions.noted(f"{name}: {inline(on)}", "the subject format") for name, on in flags.items()]
        own, root = self._server.node("feature_flags"), self._document.root
        if own:
            block = self._editable([own], dict, "feature_flags")
            self._lines[block] += lines
            self._keys[block].update(flags)
        else:
            self._lines[root] += ["feature_flags: {", *(f"  {line}" for line in lines), "}"]
            self._keys[root]["feature_flags"] = dict(flags)

    def record(self, lines: Sequence[str]) -> None:
        self._lines[self._document.root] += map(regions.record_line, lines)

    def files(self) -> dict[str, bytes]:
        """Every file of the config, with the edits so far."""
        insertions: dict[str, list[Insertion]] = defaultdict(list)
        for node, lines in self._lines.items():
            location = regions.at_top_level if node is self._document.root else regions.inside
            insertions[node.source.name] += [location(node, lines)] if lines else []
        return {
            name: encode(regions.with_regions(source.text, insertions[name]))
            for name, source in self._document.sources.items()
        }

    def expected(self, node: Node | None = None) -> Any:
        """The tree that `files` must parse to."""
        node = (node or self._document.root).resolved
        if isinstance(node.data, list):
            return [*self._items.get(node, ()), *map(self.expected, node.items)]
        if isinstance(node.data, dict):
            own = {key: self.expected(entry.node) for key, entry in node.members().items()}
            return {**own, **self._keys.get(node, {})}
        return node.data

    def _path_to(self, account: str) -> list[Node]:
        if account not in self._accounts:
            return [_option(self._document.root, "server", "authorization")]
        return [_option(self._document.root, "server", "accounts"), self._accounts[account]]

    def _extend(self, node: Node, entries: Sequence[Commented]) -> None:
        self._lines[node] += _lines(entries)
        self._items[node] += [entry.value for entry in entries]

    def _editable(self, path: Sequence[Node], shape: type, what: str) -> Node:
        """The last value of the path, if a change to it would show nowhere else."""
        for written in path:
            node: Node | None = written
            while node:
                if not node.source.is_file:
                    raise _refusal(written, f"{what} comes from the environment. Write it in the file.")
                if self._document.references.get(node, 0) > (node is not written):
                    cause = f"{what} is in a variable that is used elsewhere too, which would get our entries as well."
                    raise _refusal(written, f"{cause} Write it out here.")
                node = node.target
        found = path[-1].resolved
        if self._times_included[found.source.name] > 1:
            raise _refusal(found, f"{what} is in a file that is included more than once. Give it a file of its own.")
        if not isinstance(found.data, shape):
            brackets = "square brackets" if shape is list else "a block in braces"
            raise _refusal(found, f"{what} has no room for more entries. Write it with {brackets}.")
        return found


def _option(parent: Node, kind: str, option: str) -> Node:
    first, *others = Block(parent, kind).spellings[option]
    if others:
        cause = f"'{first.key}' and '{others[0].key}' are one option, and the server picks one at random. Merge them."
        raise _refusal(others[0].node, cause)
    return first.node


def _lines(entries: Sequence[Commented]) -> list[str]:
    return [regions.noted(inline(entry.value), entry.comment) for entry in entries]


def _refusal(node: Node, cause: str) -> ConfigError:
    return ConfigError(node.source.name, node.line, cause)


def _name_of(user: Node) -> str:
    block = Block(user, "user")
    return block.text("user") or block.text("nkey")
