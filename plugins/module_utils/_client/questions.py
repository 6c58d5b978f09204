"""Ask the server whether a subject would cross, where a message on it would call a service or write to a bucket."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from .._core.nats.schema import JSON
from .._core.verify.probes import TRACE, Questioned, payload
from .connection import Connection


def trace_headers(inbox: str) -> dict[str, str]:
    return {"Nats-Trace-Dest": inbox, "Nats-Trace-Only": "true"}


class Questions:
    """One account's part. Each canary that is `proved` is also told to `note`.

    A trace cannot show a leaf connection: the far side answers it only on a subject that the leaf may send too.
    """

    def __init__(self, connection: Connection, questioned: Sequence[Questioned], note: Callable[[str], None]) -> None:
        self._connection, self._note, self._inbox = connection, note, connection.new_inbox()
        # One answer lists every leaf, so the members of a fleet share the question about one subject.
        alike: dict[tuple[str, str], list[Questioned]] = {}
        for one in questioned:
            alike.setdefault((one.method, one.subject), []).append(one)
        self._groups = {group[0].name: group for group in alike.values()}
        self._stop: Callable[[], Awaitable[None]] | None = None
        self.proved: set[str] = set()
        # Those that the server has said nothing of, as for a login that may not ask.
        self.unanswered = {one.name for one in questioned}

    async def open(self) -> None:
        if self._groups:
            self._stop = await self._connection.listen(f"{self._inbox}.*", self._receive)

    async def ask(self) -> None:
        for group in self._groups.values():
            if all(member.name in self.proved for member in group):
                continue
            one = group[0]
            inbox = f"{self._inbox}.{one.name}"
            if one.method == TRACE:
                await self._connection.publish(one.subject, payload(one.subject), "", trace_headers(inbox))
            else:
                query = json.dumps({"filter_subject": one.subject, "subscriptions": True})
                await self._connection.publish("$SYS.REQ.ACCOUNT.PING.CONNZ", query.encode(), inbox)

    async def close(self) -> None:
        if self._stop:
            await self._stop()

    def _receive(self, message: Any) -> None:
        answer = json.loads(message.data or b"{}")
        for one in self._groups[message.subject.rpartition(".")[2]]:
            self._judge(one, answer)

    def _judge(self, one: Questioned, answer: JSON) -> None:
        crosses = _enters_an_import(answer) if one.method == TRACE else _has_interest(answer, one)
        if crosses is not None:
            self.unanswered.discard(one.name)
        if crosses:
            self.proved.add(one.name)
            self._note(one.name)


def _enters_an_import(trace: JSON) -> bool | None:
    events = trace.get("events")
    return any(event["type"] == "si" for event in events) if events and not events[0].get("error") else None


def _has_interest(answer: JSON, one: Questioned) -> bool | None:
    if "data" not in answer:
        return None
    leaves = (peer for peer in answer["data"].get("connections") or () if peer.get("kind") == "Leafnode")
    return any(
        one.peer in ("", leaf.get("name")) and one.subject in leaf.get("subscriptions_list", ()) for leaf in leaves
    )
