"""The runs that people repeat: a deploy that changes nothing, and a verify, on a three-node hub with three edges."""

from __future__ import annotations

from functools import partial

from .fleet import topology
from .measuring import compare, interleaved
from .rig import rig

NODES = ["hub1", "hub2", "hub3"]


def main() -> None:
    declared = topology()
    declared["sites"]["hub"]["hosts"] = NODES
    with rig(*NODES, "edge1", "edge2", "edge3") as bench:
        bench.declare("shop", declared)
        bench.play("deploy", "shop")
        cases = {
            "a play with one ping task, 6 hosts": partial(bench.play, "ping.yml"),
            "verify, 6 links": partial(bench.play, "verify", "shop"),
            "deploy, 6 hosts and 6 links": partial(bench.play, "deploy", "shop", unchanged=True),
        }
        ping, verify, deploy = interleaved(cases, 7).values()
        compare("verify against ping", verify.seconds / ping.seconds, 1.5)
        compare("deploy against ping", deploy.seconds / ping.seconds, 1.8)
        compare("lines that deploy prints", sum(map(bool, bench.output.splitlines())), 40)
