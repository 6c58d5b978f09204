"""Show that probes which did not come through a leaf are not merely queued behind its data.

A control is a second message, on a grant that is known to work. If it arrives and the probes do not, their grants are
missing. That rests on the order of a leaf connection, which is kept in each direction, for subscriptions as for
messages:

- The receiver of a control hears a canary, sends its own probes once more, and only then subscribes to the control.
- The sender publishes the control after each round of its probes.

So take a control that had no subscriber at first, and then arrives twice. It has travelled behind the probes of both
directions, and each of those probes was sent after the subscription to it had crossed.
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
    """Sends and awaits the controls of one account.

    `arrived` holds the leaves through which a control has come twice. Each of those leaves is also passed to `note`.
    """

    def __init__(
        self, connection: Connection, sent: Sequence[Control], awaited: Sequence[Control], note: Callable[[str], None]
    ) -> None:
        self._connection = connection
        self._sent = sent
        self._waiting = list(awaited)
        self._note = note
        self._inbox = connection.new_inbox()
        self._stops: list[Callable[[], Awaitable[None]]] = []
        # The controls that the server has answered with "no responders". A control that had a subscriber from the start
        # would prove nothing.
        self._had_no_responders: set[str] = set()
        self._counts: Counter[Control] = Counter()
        self.arrived: set[str] = set()

    async def open(self) -> None:
        if self._sent:
            self._stops.append(await self._connection.listen(f"{self._inbox}.*", self._note_no_responders))

    async def follow(self, heard: Collection[str]) -> None:
        """Subscribe to each awaited control whose canary has been heard, and publish this account's own controls.

        Call this after each round of probes, with the canaries that had been heard before that round.
        """
        for control in [control for control in self._waiting if control.after in heard]:
            self._waiting.remove(control)
            self._stops.append(await self._connection.listen(control.subject, partial(self._receive, control)))
        for control in self._sent:
            if control.after in self._had_no_responders:
                await self._connection.publish(control.subject, b"{", "", {_HEADER: control.after})
            else:
                await self._connection.publish(control.subject, b"{", f"{self._inbox}.{control.after}")

    async def close(self) -> None:
        for stop in self._stops:
            await stop()

    def _note_no_responders(self, message: Any) -> None:
        if (message.headers or {}).get("Status") == "503":
            self._had_no_responders.add(message.subject.rpartition(".")[2])

    def _receive(self, control: Control, message: Any) -> None:
        if (message.headers or {}).get(_HEADER) == control.after:
            self._counts[control] += 1
            if self._counts[control] >= 2:
                self.arrived.add(control.leaf)
                self._note(control.leaf)
