"""Print and acknowledge the messages that wait for a pull consumer, with the login of an app."""

import argparse
import asyncio
import contextlib
import json
from pathlib import Path

import nats


async def consume(login_file: Path, stream: str, consumer: str, api_prefix: str) -> None:
    login = json.loads(login_file.read_text())
    connection = await nats.connect(
        login["url"].split(","),
        user=login["user"],
        password=login["password"],
        inbox_prefix=login["inbox_prefix"],
        allow_reconnect=False,
    )
    subscription = await connection.jetstream(prefix=api_prefix).pull_subscribe_bind(consumer, stream)
    with contextlib.suppress(asyncio.TimeoutError):
        while True:
            for message in await subscription.fetch(100, timeout=3):
                print(f"Got {message.data[:60].decode(errors='replace')}")
                await message.ack_sync()
    await connection.close()


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("login_file", type=Path, help="such as creds/hub/ORDERS/billing.json")
parser.add_argument("stream")
parser.add_argument("consumer")
parser.add_argument("--api-prefix", default="$JS.API", help="needed if the stream is in another account")
asyncio.run(consume(**vars(parser.parse_args())))
