"""A deploy that changes nothing, over 150 links between two accounts in JWTs and in a config."""

from __future__ import annotations

from functools import partial
from typing import Any

from .measuring import compare, interleaved
from .rig import rig

LINKS = 150


def topology(auth: str) -> dict[str, Any]:
    """Each mode has a server of its own, named after it."""
    numbers = range(LINKS)
    return {
        "sites": {auth: {"hosts": auth, "accounts": ["A", "B"], "auth": auth}},
        "streams": {f"{auth}/{name}{n}": {"storage": "memory"} for n in numbers for name in ("A/O", "B/C")},
        "links": {f"link{n}": {"from": f"{auth}/A/O{n}", "to": f"{auth}/B/C{n}"} for n in numbers},
    }


def main() -> None:
    with rig("config", "operator") as bench:
        cases = {}
        for auth in bench.hosts:
            bench.declare(auth, topology(auth))
            bench.play("deploy", auth, "-l", auth)
            cases[f"{LINKS} links, auth: {auth}"] = partial(bench.play, "deploy", auth, "-l", auth, unchanged=True)
        config, operator = interleaved(cases, 5).values()
    compare("operator against config", operator.seconds / config.seconds, 1.5)
