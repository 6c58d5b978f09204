"""The directory in which a server keeps its streams."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, repr=False)
class Store:
    """A store directory, and how a server opens it. `keys` decrypt it, the one for new messages first."""

    directory: str
    clustered: bool = False
    keys: tuple[object, ...] = ()

    def accounts(self) -> list[str]:
        """The accounts that have a stream here."""
        return sorted({path.parts[-4] for path in self._files("meta.inf")})

    def is_encrypted(self) -> bool:
        return bool(self._files("meta.key"))

    def sizes(self) -> dict[tuple[str, ...], int]:
        """The size of each file that holds a stream's config or messages, by its path inside the store."""
        paths = (*self._files("meta.inf"), *self._files("msgs/*.blk"))
        return {path.relative_to(self.directory).parts: path.stat().st_size for path in paths}

    def _files(self, pattern: str) -> list[Path]:
        return list(Path(self.directory).glob(f"jetstream/*/streams/*/{pattern}"))
