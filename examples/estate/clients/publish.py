"""Publish numbered messages to a stream, with the login of an app."""

import argparse
import asyncio
import json
from pathlib import Path

import nats


async def publish(login_file: Path, subject: str, count: int) -> None:
    login = json.loads(login_file.read_text())
    connection = await nats.connect(
        login["url"].split(","),
        user=login["user"],
        password=login["password"],
        inbox_prefix=login["inbox_prefix"],
        allow_reconnect=False,
    )
    for number in range(1, count + 1):
        stored = await connection.jetstream().publish(subject, f"{subject} {number}".encode())
        print(f"Stored in {stored.stream} at sequence {stored.seq}")
    await connection.close()


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("login_file", type=Path, help="such as creds/ams/SHOP/till.json")
parser.add_argument("subject")
parser.add_argument("count", type=int)
asyncio.run(publish(**vars(parser.parse_args())))
