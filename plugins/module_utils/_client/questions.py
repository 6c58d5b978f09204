"""Ask the server whether a subject would cross a boundary, without delivering a message on it.

This is for subjects on which a real message would call a service or write to a bucket.
"""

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
    """Asks the questions of one account. The name of each canary that is `proved` is also passed to `note`.

    An import is checked with a message trace, and a leaf connection by looking for the leaf's subscription. A trace
    cannot show a leaf connection: the far side answers a trace only on a subject that the leaf may send too.
    """

    def __init__(self, connection: Connection, questioned: Sequence[Questioned], note: Callable[[str], None]) -> None:
        self._connection = connection
        self._note = note
        self._inbox = connection.new_inbox()
        # One answer lists every leaf, so the members of a fleet share the question about one subject.
        alike: dict[tuple[str, str], list[Questioned]] = {}
        for question in questioned:
            alike.setdefault((question.method, question.subject), []).append(question)
        self._groups = {group[0].name: group for group in alike.values()}
        self._stop: Callable[[], Awaitable[None]] | None = None
        self.proved: set[str] = set()
        # The names of the questions that the server has not answered, as happens for a login that may not ask.
        self.unanswered = {question.name for question in questioned}

    async def open(self) -> None:
        if self._groups:
            self._stop = await self._connection.listen(f"{self._inbox}.*", self._receive)

    async def ask(self) -> None:
        for group in self._groups.values():
            if all(member.name in self.proved for member in group):
                continue
            question = group[0]
            inbox = f"{self._inbox}.{question.name}"
            if question.method == TRACE:
                await self._connection.publish(question.subject, payload(question.subject), "", trace_headers(inbox))
            else:
                query = json.dumps({"filter_subject": question.subject, "subscriptions": True})
                await self._connection.publish("$SYS.REQ.ACCOUNT.PING.CONNZ", query.encode(), inbox)

    async def close(self) -> None:
        if self._stop:
            await self._stop()

    def _receive(self, message: Any) -> None:
        answer = json.loads(message.data or b"{}")
        for question in self._groups[message.subject.rpartition(".")[2]]:
            self._judge(question, answer)

    def _judge(self, question: Questioned, answer: JSON) -> None:
        crosses = _enters_an_import(answer) if question.method == TRACE else _has_interest(answer, question)
        if crosses is not None:
            self.unanswered.discard(question.name)
        if crosses:
            self.proved.add(question.name)
            self._note(question.name)


def _enters_an_import(trace: JSON) -> bool | None:
    """Whether a traced message went through a service import. None if the trace is empty or has failed."""
    events = trace.get("events")
    return any(event["type"] == "si" for event in events) if events and not events[0].get("error") else None


def _has_interest(answer: JSON, question: Questioned) -> bool | None:
    """Whether the leaf in question subscribes to the subject. None if the server's answer has no data."""
    if "data" not in answer:
        return None
    leaves = (peer for peer in answer["data"].get("connections") or () if peer.get("kind") == "Leafnode")
    return any(
        question.peer in ("", leaf.get("name")) and question.subject in leaf.get("subscriptions_list", ())
        for leaf in leaves
    )
