"""A deploy that changes nothing on a hub and 50 real edges, and rendering for many more."""

from __future__ import annotations

from functools import partial
from typing import Any

from .measuring import compare, interleaved
from .rig import rig


def topology(pairs: int = 1) -> dict[str, Any]:
    """Each pair is one link in from every edge, and one out to every edge."""
    edges = {"each": "edges", "accounts": "SHOP", "leaf_of": {"site": "hub", "accounts": {"SHOP": "A"}}}
    sites = {"hub": {"hosts": "hub", "accounts": "A", "version": "2.15.1"}, "stores": {**edges, "version": "2.15.1"}}
    streams: dict[str, Any] = {}
    links = {}
    for n in range(pairs):
        streams.update({f"stores/SHOP/OUT{n}": {"retention": "workqueue"}, f"hub/A/SALES{n}": {}})
        streams.update({f"hub/A/NEWS{n}": {}, f"stores/SHOP/IN{n}": {}})
        links[f"in{n}"] = {"from": f"stores/SHOP/OUT{n}", "to": f"hub/A/SALES{n}"}
        links[f"out{n}"] = {"from": f"hub/A/NEWS{n}", "to": f"stores/SHOP/IN{n}"}
    return {"sites": sites, "streams": streams, "links": links}


def _edges(count: int) -> list[str]:
    return [f"edge{n}" for n in range(count)]


def main() -> None:
    with rig("hub", *_edges(50)) as bench:
        bench.declare("fleet", topology())
        bench.play("deploy", "fleet")
        cases = {
            "a play with one ping task, 51 hosts": partial(bench.play, "ping.yml"),
            "deploy, 51 hosts and 100 links": partial(bench.play, "deploy", "fleet", unchanged=True),
        }
        ping, deploy = interleaved(cases, 3).values()
        compare("deploy against ping", deploy.seconds / ping.seconds, 1.5)
        # Ansible prints a line for each host and for localhost when it is looked at, and another in the recap.
        lines = sum(map(bool, bench.output.splitlines())) - 2 * (len(bench.hosts) - 6)
        compare("lines that deploy prints, less Ansible's for hosts beyond six", lines, 40)
        tasks = bench.output.count("TASK [")
        bench.declare("fleet", topology(pairs=3))
        bench.play("deploy", "fleet")
        bench.play("deploy", "fleet", unchanged=True)
        print(f"tasks: {tasks} with 100 links, {bench.output.count('TASK [')} with 300")
    with rig("hub", *_edges(50)) as few, rig("hub", *_edges(500)) as many:
        for bench in (few, many):
            bench.declare("fleet", topology())
        renders = {
            f"render, {len(bench.hosts) - 1} edges": partial(bench.play, "render", "fleet", "-e", "nats_render_dir=out")
            for bench in (few, many)
        }
        small, large = interleaved(renders, 3).values()
    compare("500 edges against 50", large.seconds / small.seconds, 12)
