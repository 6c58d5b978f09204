"""The least that a backup, a restore and a comparison have to do: one nats-py process, with no check of its own."""

from __future__ import annotations

import asyncio
import hashlib
import json
import os
import sys
from pathlib import Path
from typing import Any

import nats

CHUNK = 512 * 1024


async def ask(client: Any, api: str, body: Any = None) -> Any:
    answer = json.loads((await client.request(f"$JS.API.{api}", json.dumps(body or {}).encode(), 120)).data)
    if "error" in answer:
        raise SystemExit(answer["error"])
    return answer


async def fill(client: Any, subject: str, count: str) -> None:
    for _batch in range(int(count) // 64):
        await asyncio.gather(*(client.request(subject, os.urandom(16 * 1024), 60) for _message in range(64)))


async def fill_small(client: Any, count: str, *subjects: str) -> None:
    """Store numbered messages on each subject. Every thousandth waits for its acknowledgement, which paces the rest."""
    for subject in subjects:
        for number in range(1, int(count) + 1):
            if number % 1000 and number < int(count):
                await client.publish(subject, b"%d" % number)
            else:
                await client.request(subject, b"%d" % number, 60)


async def delete(client: Any, stream: str) -> None:
    await ask(client, f"STREAM.DELETE.{stream}")


async def backup(client: Any, stream: str, path: str) -> None:
    inbox = await client.subscribe(client.new_inbox())
    answer = await ask(client, f"STREAM.SNAPSHOT.{stream}", {"deliver_subject": inbox.subject, "chunk_size": CHUNK})
    Path(f"{path}.json").write_text(json.dumps({key: answer[key] for key in ("config", "state")}))
    with open(path, "wb") as file:
        while (message := await inbox.next_msg(60)).data:
            if message.reply:
                await message.respond(b"")
            file.write(message.data)
        file.flush()
        os.fsync(file.fileno())


async def restore(client: Any, stream: str, path: str) -> None:
    answer = await ask(client, f"STREAM.RESTORE.{stream}", json.loads(Path(f"{path}.json").read_text()))
    with open(path, "rb") as file:
        while chunk := file.read(CHUNK):
            await client.request(answer["deliver_subject"], chunk, 60)
    await client.request(answer["deliver_subject"], b"", 600)


async def compare(client: Any, *streams: str) -> None:
    async def digest(stream: str) -> str:
        checksum, config = hashlib.sha256(), {"ack_policy": "none", "inactive_threshold": 10**10, "mem_storage": True}
        consumer = await ask(client, f"CONSUMER.CREATE.{stream}", {"stream_name": stream, "config": config})
        inbox, left = await client.subscribe(client.new_inbox()), consumer["num_pending"]
        while left:
            batch = min(left, 1000)
            await client.publish(f"$JS.API.CONSUMER.MSG.NEXT.{stream}.{consumer['name']}", b"%d" % batch, inbox.subject)
            for _message in range(batch):
                message = await inbox.next_msg(60)
                checksum.update(message.subject.encode())
                checksum.update(message.data)
            left -= batch
        return checksum.hexdigest()

    if len(set(await asyncio.gather(*map(digest, streams)))) > 1:
        raise SystemExit("The streams differ.")


async def main(job: str, *arguments: str) -> None:
    client = await nats.connect(
        os.environ["NATS_URL"], user=os.environ["NATS_USER"], password=os.environ["NATS_PASSWORD"]
    )
    await globals()[job](client, *arguments)
    await client.close()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
