"""The SHA-256 of a file, which may still be growing."""

from __future__ import annotations

import asyncio
import hashlib
from typing import Any

_BLOCK_BYTES = 1024**2
_PAUSE_SECONDS = 0.02


class FileChecksum:
    """Hashes a file while it is written, so that hashing neither holds a transfer up nor has to wait for its end."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._checksum = hashlib.sha256()
        self._offset = 0

    async def follow(self, ended: asyncio.Future[Any]) -> None:
        while not ended.done():
            await asyncio.to_thread(self.catch_up)
            await asyncio.wait([ended], timeout=_PAUSE_SECONDS)

    def catch_up(self) -> str:
        """Read what has been added, and return the checksum of the file up to its present end."""
        with open(self._path, "rb") as file:
            file.seek(self._offset)
            while block := file.read(_BLOCK_BYTES):
                self._checksum.update(block)
            self._offset = file.tell()
        return self._checksum.hexdigest()


def sha256_of(path: str) -> str:
    return FileChecksum(path).catch_up()
