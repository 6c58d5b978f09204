"""Show that probes which did not come through a leaf are not merely queued behind its data.

A leaf connection keeps its order in each direction, for subscriptions as for messages. The receiver of a control
hears a canary, sends its own probes once more, and only then subscribes to the control. The sender puts the control
after each round of its probes. So a control that was unheard-of at first, and then arrives twice, has been behind the
probes of both directions, each sent after the subscription to it had crossed.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Sequence
from functools import partial
from typing import Any

from .._core.verify.probes import Control
from .connection import Connection

_HEADER = "Leafwright-Control"


class Controls:
    """One account's part. `arrived` holds the leaves that are proved, each of which is also told to `note`."""

    def __init__(
        self, connection: Connection, sent: Sequence[Control], awaited: Sequence[Control], note: Callable[[str], None]
    ) -> None:
        self._connection, self._sent, self._waiting, self._note = connection, sent, list(awaited), note
        self._inbox = connection.new_inbox()
        self._stops: list[Callable[[], Awaitable[None]]] = []
        # Controls that the server has answered with "no responders". A standing interest in one would prove nothing.
        self._unheard_of: set[str] = set()
        self._counts: Counter[Control] = Counter()
        self.arrived: set[str] = set()

    async def open(self) -> None:
        if self._sent:
            self._stops.append(await self._connection.listen(f"{self._inbox}.*", self._refused))

    async def follow(self, heard: Collection[str]) -> None:
        """Call this after each round of probes, with the canaries that had been heard before it."""
        for control in [control for control in self._waiting if control.after in heard]:
            self._waiting.remove(control)
            self._stops.append(await self._connection.listen(control.subject, partial(self._receive, control)))
        for control in self._sent:
            if control.after in self._unheard_of:
                await self._connection.publish(control.subject, b"{", "", {_HEADER: control.after})
            else:
                await self._connection.publish(control.subject, b"{", f"{self._inbox}.{control.after}")

    async def close(self) -> None:
        for stop in self._stops:
            await stop()

    def _refused(self, message: Any) -> None:
        if (message.headers or {}).get("Status") == "503":
            self._unheard_of.add(message.subject.rpartition(".")[2])

    def _receive(self, control: Control, message: Any) -> None:
        if (message.headers or {}).get(_HEADER) == control.after:
            self._counts[control] += 1
            if self._counts[control] >= 2:
                self.arrived.add(control.leaf)
                self._note(control.leaf)
