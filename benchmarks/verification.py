"""The verify playbook over healthy links between two accounts, each of which has carried a message."""

from __future__ import annotations

import asyncio
from functools import partial
from typing import Any

import nats

from ansible_collections.leafwright.nats.plugins.module_utils._core.jwt.nkeys import password

from .measuring import compare, interleaved
from .rig import Rig, rig

SIZES = (1, 1_000)


def topology(count: int) -> dict[str, Any]:
    site, streams, links = f"n{count}", {}, {}
    for n in range(count):
        streams.update({f"{site}/A/O{n}": {"subjects": [f"s{n}"]}, f"{site}/B/C{n}": {}})
        kind = "durable" if n % 2 else "ephemeral"
        links[f"link{n}"] = {"from": f"{site}/A/O{n}", "to": f"{site}/B/C{n}", "consumer": kind}
    return {"sites": {site: {"hosts": site, "accounts": ["A", "B"]}}, "streams": streams, "links": links}


async def _publish(bench: Rig, count: int) -> None:
    url = f"nats://127.0.0.1:{bench.hosts[f'n{count}']['nats_server_port']}"
    client = await nats.connect(url, user="leafwright-A", password=password(bench.secret, f"account/n{count}/A"))
    for n in range(count):
        await client.request(f"s{n}", b"message", 30)
    await client.close()


def main() -> None:
    with rig(*(f"n{count}" for count in SIZES)) as bench:
        for count in SIZES:
            bench.declare(f"n{count}", topology(count))
            bench.play("deploy", f"n{count}", "-l", f"n{count}")
            asyncio.run(_publish(bench, count))
        cases = {f"links: {count:,}": partial(bench.play, "verify", f"n{count}", "-l", f"n{count}") for count in SIZES}
        one, many = interleaved(cases, 3).values()
    compare("1,000 links against one", many.seconds / one.seconds, 3)
