"""Find the JWTs that a config's server runs with."""

from __future__ import annotations

import contextlib
import glob
import os
from collections.abc import Iterator
from dataclasses import replace

from .._core.accounts.model import Location
from .._core.audit.from_jwts import Store, with_logins
from .._core.audit.outline import Outline
from .._core.base.errors import Failure
from .._core.conf.aliases import Block
from .._core.conf.nodes import Document, Node
from .._core.jwt import tokens
from .config_files import read_file


def with_jwt_files(config: Outline, document: Document) -> Outline:
    """The resolver's directory holds what was last pushed, so it counts before the preload."""
    server, config_directory = Block(document.root, "server"), os.path.dirname(document.files[0])
    name = config.name
    directory = Block(server.node("resolver")).text("dir")
    accounts = list(_files(name, os.path.join(config_directory, directory), "**/*.jwt")) if directory else []
    preload = server.node("resolver_preload")
    for entry in preload.members().values() if preload else ():
        accounts.append((Location(name, entry.node.source.name, entry.line), str(entry.node.data)))
    remotes = Block(server.node("leafnodes"), "leafnodes").items("remotes")
    creds = {
        _location(name, node): _text(config_directory, Block(node, "remote").text("credentials")) for node in remotes
    }
    operators = [
        tokens.found_in(str(node.data)) or _text(config_directory, str(node.data)) for node in server.items("operator")
    ]
    return replace(with_logins(config, creds), operator_jwts=tuple(operators), account_jwts=tuple(accounts))


def read_store(directory: str | None) -> Store:
    """The JWTs under an operator's directory of an nsc store. Its keys lie elsewhere, and are never read."""
    if not directory:
        return Store()
    accounts = list(_files("", directory, "accounts/*/*.jwt"))
    if not accounts:
        raise Failure(
            f"{directory} holds no accounts. Name an operator's directory, like ~/.local/share/nats/nsc/stores/acme."
        )
    return Store(accounts, list(_files("", directory, "accounts/*/users/*.jwt")))


def _files(name: str, directory: str, pattern: str) -> Iterator[tuple[Location, str]]:
    """A file that cannot be read ends the audit of this config, which would otherwise pass for lack of its entries."""
    for path in sorted(glob.glob(os.path.join(glob.escape(os.path.expanduser(directory)), pattern), recursive=True)):
        yield Location(name, path, 1), tokens.found_in(read_file(path).decode(errors="replace"))


def _location(name: str, node: Node) -> Location:
    written = node.resolved if node.resolved.source.is_file else node
    return Location(name, written.source.name, written.line)


def _text(config_directory: str, path: str) -> str:
    """Only the JWT of that file, and so no seed. It is empty if the file cannot be read."""
    with contextlib.suppress(OSError, ValueError):
        return tokens.found_in(
            read_file(os.path.join(config_directory, os.path.expanduser(path))).decode(errors="replace")
        )
    return ""
