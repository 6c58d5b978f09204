"""What the transfers of a snapshot have in common, in either direction."""

from __future__ import annotations

from .connection import Connection
from .progress import Progress

_CHUNK = 512 * 1024


async def chunk_size(connection: Connection) -> int:
    return min(_CHUNK, await connection.max_payload())


def show_progress(connection: Connection, stream: str, moved: int) -> None:
    connection.say(Progress(f"{stream}: {moved / 10**6:.1f} MB so far"))
