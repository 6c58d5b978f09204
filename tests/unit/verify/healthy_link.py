"""The evidence of a healthy link, from which each test of a verdict departs."""

from dataclasses import replace

from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.compiler import compile_topology
from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.expand import Grants
from ansible_collections.leafwright.nats.plugins.module_utils._core.history.outcome import History
from ansible_collections.leafwright.nats.plugins.module_utils._core.history.tracking import Ends
from ansible_collections.leafwright.nats.plugins.module_utils._core.jetstream.snapshot import AccountSnapshot
from ansible_collections.leafwright.nats.plugins.module_utils._core.nats.versions import Version
from ansible_collections.leafwright.nats.plugins.module_utils._core.verify.evidence import (
    Evidence,
    Watched,
)
from tests.support.stored import Stored
from tests.support.topologies import add_link, hub_and_leaves

DECLARED = {"sites": hub_and_leaves(["one"])}
add_link(DECLARED, "up", "one/L", "hub/A", consumer="durable")
TOPOLOGY = compile_topology(DECLARED)
(LINK,) = TOPOLOGY.links
GRANTS = {grant.need.purpose: grant for grant in reversed(Grants(TOPOLOGY).of(LINK.wiring))}


def evidence(ends=None, watched=None, history=None, consumer=None, copied=10, dropped=0, max_msg_size=-1, **changes):
    """A healthy durable link with ten messages, but for the changes."""
    origin = Stored("O-up", subjects=["up.>"])
    copy = Stored("C-up", sources=[LINK.source], max_msg_size=max_msg_size)
    origin.publish(11 if "peeked" in changes else 10, subject="up.x")
    origin.drop(range(1, dropped + 1))
    copy.copy(origin, range(dropped + 1, copied + 1))
    durable = origin.durable(LINK.durable.name, 10, **LINK.durable.config)
    durable = {**durable, **(consumer or {}), "config": {**durable["config"], **(consumer or {}).get("config", {})}}
    live = AccountSnapshot(Version(2, 15), domain="hub")
    healthy = Ends(LINK, origin.info(), copy.info(), LINK.source, durable, True, copy_account=live, origin_account=live)
    return Evidence(
        replace(healthy, **(ends or {})),
        goal=11,
        watched_for=10**10,
        delivery=(GRANTS["delivery"],),
        history=History(**{"position": 10, "doubt": "", **(history or {})}),
        watched=replace(Watched(True, True, None, 0, 10, 10, False, False), **(watched or {})),
        **changes,
    )
