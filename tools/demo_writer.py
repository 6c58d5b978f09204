"""The demo's application, which keeps publishing while a stream's primary moves to another site."""

from __future__ import annotations

import asyncio
from collections import Counter, deque
from collections.abc import Mapping

from nats.aio.client import Client
from nats.errors import TimeoutError as NoAnswerError
from nats.js.errors import APIError, NoStreamResponseError

_PAUSE_SECONDS = 0.01


async def keep_writing(clients: Mapping[str, Client], subject: str, stop: asyncio.Event) -> Counter[str]:
    """Publish until `stop` is set, and return how many messages each client got acknowledged.

    A message that is not acknowledged is sent again through the next client, with the same id.
    """
    acknowledged: Counter[str] = Counter()
    turns = deque(clients)
    while not stop.is_set():
        headers = {"Nats-Msg-Id": str(acknowledged.total())}
        try:
            await clients[turns[0]].jetstream().publish(subject, b"paid", headers=headers)
        except (NoStreamResponseError, NoAnswerError, APIError):
            turns.rotate()
        else:
            acknowledged[turns[0]] += 1
        await asyncio.sleep(_PAUSE_SECONDS)
    return acknowledged
