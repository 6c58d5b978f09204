"""What the transfers of a snapshot have in common, in either direction."""

from __future__ import annotations

import time
from collections.abc import Callable

from .connection import Connection

_CHUNK = 512 * 1024
_PROGRESS_SECONDS = 5


async def chunk_size(connection: Connection) -> int:
    return min(_CHUNK, await connection.max_payload())


def progress_of(connection: Connection, stream: str) -> Callable[[int], None]:
    """A function that takes the bytes moved so far, and now and then tells the user."""
    said_at = time.monotonic()

    def note(moved: int) -> None:
        nonlocal said_at
        if time.monotonic() - said_at > _PROGRESS_SECONDS:
            said_at = time.monotonic()
            connection.say(f"{stream}: {moved // 10**6} MB so far")

    return note
