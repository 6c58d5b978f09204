"""Find the TLS files that a config names, and refuse those that are not on this machine."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable, Iterator, Mapping

from .._core.base.errors import Failure, listing

_FILE_KEYS = ("cert_file", "key_file", "ca_file")


def named_in(value: object, is_in_tls: bool = False) -> Iterator[str]:
    """The paths in every tls block of a config. A relative one is left out, since only the server can resolve it."""
    if isinstance(value, list):
        for item in value:
            yield from named_in(item, is_in_tls)
    elif isinstance(value, Mapping):
        for key, item in value.items():
            if is_in_tls and key.lower() in _FILE_KEYS and os.path.isabs(str(item)):
                yield str(item)
            else:
                yield from named_in(item, is_in_tls or key.lower() == "tls")


def require(paths: Iterable[str], machine: str, setting: str) -> None:
    """`setting` tells the user where these paths come from."""
    missing = sorted({path for path in paths if path and _is_missing(os.path.expanduser(path))})
    if len(missing) == 1:
        raise Failure(f"the TLS file {missing[0]} is not on {machine}. Put it there, or correct {setting}.")
    if missing:
        raise Failure(f"the TLS files {listing(missing)} are not on {machine}. Put them there, or correct {setting}.")


def _is_missing(path: str) -> bool:
    try:
        return stat.S_ISDIR(os.stat(path).st_mode)
    except PermissionError:
        # The server's own user may still be able to read it.
        return False
    except OSError:
        return True
