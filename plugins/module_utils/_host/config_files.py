"""Read a config and its includes from disk, and lay a changed copy of them out for `nats-server -t`."""

from __future__ import annotations

import os
import stat
from collections.abc import Mapping

from .._core.conf.nodes import Document, encode
from .._core.conf.parse import MAX_BYTES, Read, parse_files


def read_file(path: str) -> bytes:
    # A pipe or a device might never end.
    if not stat.S_ISREG(os.stat(path).st_mode):
        raise OSError("it is not a regular file")
    with open(path, "rb") as file:
        return file.read(MAX_BYTES + 1)


def parse_file(
    path: str | os.PathLike[str], environment: Mapping[str, str] | None = None, read: Read = read_file
) -> Document:
    return parse_files(os.fspath(path), environment, read)


def stage(
    path: str,
    changed: Mapping[str, bytes],
    directory: str,
    environment: Mapping[str, str] | None = None,
    read: Read = read_file,
) -> str:
    """Lay the whole include tree, with these changes, under `directory`, and return its main file for `-t`."""
    document = parse_file(path, environment, lambda name: changed[name] if name in changed else read(name))
    # Each file keeps its absolute path below the directory, so that includes with `..` still find one another.
    staged = {name: os.path.join(directory, os.path.abspath(name).lstrip("/")) for name in document.sources}
    for name, source in document.sources.items():
        os.makedirs(os.path.dirname(staged[name]), 0o700, exist_ok=True)
        with open(staged[name], "wb", opener=lambda file, flags: os.open(file, flags, 0o600)) as copy:
            copy.write(encode(source.text))
    return staged[path]
