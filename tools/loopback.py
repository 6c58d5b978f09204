"""Ports and waiting, for servers that run on this machine."""

from __future__ import annotations

import fcntl
import os
import socket
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

# Below the range that the kernel hands to outgoing connections, which could take a port before its server starts.
_FIRST, _COUNT = 12000, 18000


def free_port() -> int:
    """A port that is free now and that no other process of this user has been handed lately."""
    with (Path(tempfile.gettempdir()) / f"leafwright-ports-{os.getuid()}").open("a+") as counter:
        fcntl.flock(counter, fcntl.LOCK_EX)
        counter.seek(0)
        last = int(counter.read() or 0)
        for step in range(last + 1, last + _COUNT):
            with socket.socket() as probe:
                try:
                    probe.bind(("127.0.0.1", _FIRST + step % _COUNT))
                except OSError:
                    continue
            counter.truncate(0)
            counter.write(str(step % _COUNT))
            return _FIRST + step % _COUNT
    raise OSError("no free port on loopback")


def wait_for(condition: Callable[[], T], what: str = "the condition", timeout: float = 30) -> T:
    """Return the condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:g} s for {what}")
        time.sleep(0.1)
    return value
