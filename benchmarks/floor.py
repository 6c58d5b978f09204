"""The least that a run over unchanged objects has to do: one nats-py process that lists them all."""

from __future__ import annotations

import asyncio
import json
import os
from typing import Any

import nats


async def main() -> None:
    client = await nats.connect(
        os.environ["NATS_URL"], user=os.environ["NATS_USER"], password=os.environ["NATS_PASSWORD"]
    )
    slots = asyncio.Semaphore(32)

    async def ask(api: str, offset: int = 0) -> Any:
        async with slots:
            return json.loads(
                (await client.request(f"$JS.API.{api}", json.dumps({"offset": offset}).encode(), 30)).data
            )

    first = await ask("STREAM.LIST")
    pages = [
        first,
        *await asyncio.gather(*(ask("STREAM.LIST", n) for n in range(first["limit"], first["total"], first["limit"]))),
    ]
    await asyncio.gather(
        *(ask(f"CONSUMER.LIST.{info['config']['name']}") for page in pages for info in page["streams"])
    )
    await client.close()


if __name__ == "__main__":
    asyncio.run(main())
