"""The lock that lets one run at a time look at a host's server or change it."""

from __future__ import annotations

import contextlib
import fcntl
import os
from collections.abc import Iterator

from .._core.base.errors import Failure
from .._core.base.units import SECOND
from .._core.topology.host_settings import Host
from .services import wait_until


@contextlib.contextmanager
def locked(host: Host, writing: bool) -> Iterator[None]:
    """Hold the config's directory. That leaves no file behind, and the kernel frees it when a run is killed."""
    directory = os.path.dirname(os.path.realpath(host.config_file))
    if writing:
        os.makedirs(directory, exist_ok=True)
    elif not os.path.isdir(directory):
        yield
        return
    # The longest step stops and starts the server, and does both again to go back.
    patience = 4 * host.timeout / SECOND + 120
    handle = os.open(directory, os.O_RDONLY)
    try:
        if not wait_until(lambda: _take(handle), patience):
            raise Failure(f"another process has held the lock on {directory} for {patience:g} s. Let it finish first.")
        yield
    finally:
        os.close(handle)


def _take(handle: int) -> bool:
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
