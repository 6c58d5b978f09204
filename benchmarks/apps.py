"""Rendering a fleet with five apps at each member, and verifying a cluster with 100 apps and with none."""

from __future__ import annotations

from functools import partial
from typing import Any

from .compiler import configs
from .measuring import compare, interleaved, timed
from .rig import rig

APPS = (0, 100)


def fleet(members: int) -> dict[str, Any]:
    edges = [f"edge{number}" for number in range(members)]
    leaf_of = {"site": "hub", "accounts": {"SHOP": "A"}}
    return {
        "sites": {
            "hub": {"hosts": "hub", "accounts": ["A"]},
            "edges": {"each": edges, "accounts": ["SHOP"], "leaf_of": leaf_of},
        },
        "streams": {"edges/SHOP/OUTBOX": {"subjects": ["orders.>"]}, "hub/A/AUDIT": {"subjects": ["audit.>"]}},
        "buckets": {"hub/A/prices": {}, "edges/SHOP/cache": {}},
        "consumers": {"edges/SHOP/OUTBOX/printer": {}},
        "services": {"loyalty": {"subjects": ["loyalty.lookup"], "at": "hub/A"}},
        "apps": {
            "till": {"in": "edges/SHOP", "publishes": ["edges/SHOP/OUTBOX"], "calls": ["loyalty"]},
            "printer": {"in": "edges/SHOP", "consumes": ["edges/SHOP/OUTBOX/printer"]},
            "display": {"in": "edges/SHOP", "reads": ["hub/A/prices"]},
            "cache": {"in": "edges/SHOP", "writes": ["edges/SHOP/cache"]},
            "auditor": {"in": "edges/SHOP", "publishes": [{"name": "hub/A/AUDIT", "only": ["audit.{site}.>"]}]},
        },
    }


def cluster(count: int) -> dict[str, Any]:
    """One link, and apps of which half are in the other account."""
    site = f"n{count}"
    entries = ({"publishes": [f"{site}/A/ALL"]}, {"reads": [f"{site}/A/prices"]})
    return {
        "sites": {site: {"hosts": _nodes(count), "accounts": ["A", "B"]}},
        "streams": {f"{site}/A/ALL": {"subjects": ["orders.>"]}, f"{site}/B/COPY": {}},
        "buckets": {f"{site}/A/prices": {}},
        "links": {"copy": {"from": f"{site}/A/ALL", "to": f"{site}/B/COPY"}},
        "apps": {f"app{n}": {"in": f"{site}/{'AB'[n // 2 % 2]}", **entries[n % 2]} for n in range(count)},
    }


def _nodes(count: int) -> list[str]:
    return [f"n{count}-{number}" for number in range(3)]


def main() -> None:
    renders = {f"render: {count} leaves": partial(timed, partial(configs, fleet(count))) for count in (50, 500)}
    small, large = interleaved(renders, 5).values()
    compare("500 leaves against 50", large.seconds / small.seconds, 12)
    with rig(*(node for count in APPS for node in _nodes(count))) as bench:
        limits = {count: ("-l", ",".join(_nodes(count))) for count in APPS}
        for count in APPS:
            bench.declare(f"n{count}", cluster(count))
            bench.play("deploy", f"n{count}", *limits[count])
        cases = {f"verify: {count} apps": partial(bench.play, "verify", f"n{count}", *limits[count]) for count in APPS}
        none, many = interleaved(cases, 5).values()
    compare("100 apps against none", many.seconds / none.seconds, 2)
