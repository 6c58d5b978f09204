"""The demo's two applications. They know nothing but the contexts that deploy has written for them."""

from __future__ import annotations

import asyncio
import contextlib
import json
from pathlib import Path

import nats
from nats.aio.client import Client
from nats.errors import TimeoutError as NoAnswer

DECLARATION = """  consumers:
    hub/ANALYTICS/ORDERS_COPY/billing: {deliver_policy: new}
  apps:
    till: {in: ams/SHOP, publishes: [ams/SHOP/OUTBOX]}
    billing: {in: hub/ANALYTICS, consumes: [hub/ANALYTICS/ORDERS_COPY/billing]}
"""
_PURGE = "$JS.API.STREAM.PURGE.ORDERS_COPY"


async def _connect(path: Path, errors: asyncio.Queue[Exception]) -> Client:
    context = json.loads(path.read_text())
    login = {key: context[key] for key in ("user", "password", "inbox_prefix")}
    return await nats.connect(context["url"], error_cb=errors.put, **login)


async def run_apps(creds: Path, count: int, size: int) -> None:
    """Let the till publish and the worker acknowledge, and then let the worker try what it has not declared."""
    errors: asyncio.Queue[Exception] = asyncio.Queue()
    till = await _connect(creds / "ams" / "SHOP" / "till.json", errors)
    worker = await _connect(creds / "hub" / "ANALYTICS" / "billing.json", errors)
    for _number in range(count):
        await till.jetstream().publish("orders.ams.new", b"." * size)
    print(f"   till published {count} orders at ams.")
    orders = await worker.jetstream().pull_subscribe_bind("billing", "ORDERS_COPY")
    billed: set[int] = set()
    while len(billed) < count:
        for message in await orders.fetch(20, timeout=30):
            billed.add(message.metadata.sequence.stream)
            await message.ack()
    print(f"   billing acknowledged {len(billed)} orders at hub.")
    with contextlib.suppress(NoAnswer):
        await worker.request(_PURGE, timeout=1)
        raise SystemExit("The purge should have been refused.")
    print(f"   billing asks for {_PURGE}, and gets: {await asyncio.wait_for(errors.get(), 10)}")
    await till.close()
    await worker.close()
