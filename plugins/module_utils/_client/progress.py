"""Tell the user how long work is getting on, at most once in ten seconds."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

SECONDS_BETWEEN_LINES = 10
# Work that ends sooner than this shows no progress.
SECONDS_TO_FIRST_LINE = 1


class Progress(str):
    """A line that says how far some work has come. It may be dropped, since a later line says the same better."""


class Pace:
    """Decides which lines are shown: every statement, and a line of progress only when one is due.

    `due_at` holds the time of the next such line as its `value`. Give one in shared memory to pace several processes.
    """

    def __init__(self, due_at: Any = None) -> None:
        self._due_at = SimpleNamespace(value=time.monotonic() + SECONDS_TO_FIRST_LINE) if due_at is None else due_at

    def admits(self, line: str) -> bool:
        if not isinstance(line, Progress):
            return True
        now = time.monotonic()
        if now < self._due_at.value:
            return False
        self._due_at.value = now + SECONDS_BETWEEN_LINES
        return True


@contextlib.contextmanager
def during(say: Callable[[str], None], doing: str) -> Iterator[None]:
    """Show the progress of a call that cannot tell of its own, such as a restart or the transfer of a file."""
    started = time.monotonic()
    has_ended = threading.Event()

    def tell() -> None:
        while not has_ended.wait(SECONDS_BETWEEN_LINES):
            say(Progress(f"After {time.monotonic() - started:.0f} s, still {doing}"))

    teller = threading.Thread(target=tell)
    teller.start()
    try:
        yield
    finally:
        has_ended.set()
        teller.join()
