"""The jetstream playbook over objects that need no change: half streams, half consumers."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from ansible_collections.leafwright.nats.plugins.module_utils._core.jwt.nkeys import password

from .measuring import Cost, compare, interleaved
from .rig import Rig, rig

PEER = Path.home() / ".ansible" / "collections" / "ansible_collections" / "castoredc" / "nats_config"
SIZES = (100, 1_000, 10_000)


def topology(count: int) -> dict[str, Any]:
    """Each size has a server of its own, so that none lists another's streams."""
    place, numbers = f"n{count}/A", range(count // 2)
    return {
        "sites": {f"n{count}": {"hosts": f"n{count}", "accounts": "A"}},
        "streams": {f"{place}/S{n}": {"subjects": [f"s{n}.>"], "max_age": "30d", "storage": "memory"} for n in numbers},
        "consumers": {f"{place}/S{n}/c": {"ack_wait": "30s", "max_deliver": 5} for n in numbers},
    }


def _login(bench: Rig, count: int) -> dict[str, str]:
    url = f"nats://127.0.0.1:{bench.hosts[f'n{count}']['nats_server_port']}"
    return {
        "NATS_URL": url,
        "NATS_USER": "leafwright-A",
        "NATS_PASSWORD": password(bench.secret, f"account/n{count}/A"),
    }


def _peer_play(bench: Rig) -> list[dict[str, Any]]:
    login = _login(bench, 100)
    url = login["NATS_URL"].replace("//", f"//{login['NATS_USER']}:{login['NATS_PASSWORD']}@")
    stream = {"name": "PEER{{ item }}", "subjects": ["peer{{ item }}.>"], "storage": "memory"}
    consumer = {"durable_name": "c", "name": "c", "max_deliver": 5}
    tasks = [
        {"castoredc.nats_config.stream": {"servers": [url], "stream": stream["name"], "config": stream}},
        {
            "castoredc.nats_config.consumer": {
                "servers": [url],
                "stream": stream["name"],
                "consumer": "c",
                "config": consumer,
            }
        },
    ]
    return [{"hosts": "n100", "gather_facts": False, "tasks": [{**task, "loop": list(range(50))} for task in tasks]}]


def main() -> None:
    with rig(*(f"n{count}" for count in SIZES)) as bench:
        cases: dict[str, Callable[[], Cost]] = {
            "a play with one ping task": partial(bench.play, "ping.yml", "", "-l", "n100")
        }
        for count in SIZES:
            bench.declare(f"n{count}", topology(count))
            bench.play("deploy", f"n{count}", "-l", f"n{count}")
            cases[f"{count:,} objects"] = partial(
                bench.play, "jetstream", f"n{count}", "-l", f"n{count}", unchanged=True
            )
        floor = [sys.executable, str(Path(__file__).with_name("floor.py"))]
        cases["the floor: raw nats-py, 1,000 objects"] = partial(bench.run, floor, **_login(bench, 1_000))
        if PEER.is_dir():
            bench.write("peer.yml", _peer_play(bench))
            bench.play("peer.yml")
            cases["castoredc.nats_config, 100 objects"] = partial(bench.play, "peer.yml")
        ping, hundred, small, large, _floor, *peer = interleaved(cases, 3 if PEER.is_dir() else 5).values()
    compare("1,000 against ping", small.seconds / ping.seconds, 4)
    compare("10,000 against 1,000, in time", large.seconds / small.seconds, 12)
    compare("10,000 against 1,000, in memory", large.megabytes / small.megabytes, 12)
    if peer:
        print(f"times faster than castoredc.nats_config: {peer[0].seconds / hundred.seconds:.1f} (the goal is 30)")
    else:
        print("castoredc.nats_config is not installed in ~/.ansible/collections, so it was not timed.")
