"""Open a snapshot's file, whichever format it has."""

from __future__ import annotations

import contextlib
import tarfile
from collections.abc import Iterator

from ..._core.base.errors import Failure
from ..._core.nats.schema import JSON
from ..._core.recovery.backups import ARCHIVE_MAGIC
from .archive import Archive
from .message_list import MessageList
from .s2 import Reader
from .store_tar import StoreTar


@contextlib.contextmanager
def open_archive(path: str, config: JSON, state: JSON) -> Iterator[Archive]:
    """Open the snapshot of the stream with this config and state."""
    with open(path, "rb") as file:
        try:
            if Reader(file).glance(len(ARCHIVE_MAGIC)) == ARCHIVE_MAGIC:
                yield MessageList(file, state)
            else:
                yield StoreTar(Reader(file), config["name"])
        except (EOFError, tarfile.TarError):
            raise Failure(f"the snapshot of {config['name']} is cut or corrupt. Run this again.") from None
