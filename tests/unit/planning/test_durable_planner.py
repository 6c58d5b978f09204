"""How long a run waits before it creates a durable whose source it cannot detach."""

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.base.units import SECOND
from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.compiler import compile_topology
from ansible_collections.leafwright.nats.plugins.module_utils._core.history.tracking import Ends
from ansible_collections.leafwright.nats.plugins.module_utils._core.planning.durable_planner import time_to_notice
from tests.support.topologies import add_link, hub_and_leaves
from tests.unit.infos import stream


@pytest.mark.parametrize(
    ("consumer", "silence", "wait"),
    [
        ("durable", 0, 22 * SECOND),
        ("durable", 12 * SECOND, 10 * SECOND),
        ("durable", 60 * SECOND, 0),
        ("durable", -1, 0),
        ("ephemeral", 0, 0),
    ],
)
def test_only_a_source_with_a_durable_that_has_just_fallen_silent_is_waited_for(consumer, silence, wait):
    declared = {"sites": hub_and_leaves(["one"])}
    add_link(declared, "up", "one/L", "hub/A", consumer=consumer)
    (link,) = compile_topology(declared).links
    copy = {**stream("C-up", sources=[link.source]), "sources": [{**link.source, "active": silence}]}
    assert time_to_notice(Ends(link, copy=copy, source=link.source, is_attached=True)) == wait
