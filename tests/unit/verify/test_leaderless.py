"""Which streams and consumers a verification waits for, and which links one without a leader stops."""

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.compiler import compile_topology
from ansible_collections.leafwright.nats.plugins.module_utils._core.jetstream.snapshot import AccountSnapshot
from ansible_collections.leafwright.nats.plugins.module_utils._core.nats.versions import NEWEST_RELEASE
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology import derived_names
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.objects import Place
from ansible_collections.leafwright.nats.plugins.module_utils._core.verify import leaderless
from tests.support.topologies import add_link

A = Place("hub", "A")
B = Place("hub", "B")


def topology():
    declared = {"sites": {"hub": {"hosts": ["hub"], "accounts": ["A", "B"]}}}
    add_link(declared, "one", "hub/A", "hub/B", consumer="durable")
    add_link(declared, "two", "hub/A", "hub/B")
    declared["streams"]["hub/A/GONE"] = {"state": "absent"}
    declared["consumers"] = {"hub/A/O-two/worker": {}}
    return compile_topology(declared, list)


DURABLE = f"O-one.{topology().links[0].durable.name}"


def test_the_topologys_own_streams_consumers_and_work_records_are_waited_for():
    records = map(derived_names.work_record, ["O-one", "O-two"])
    assert set(leaderless.needed_names(topology())[A]) == {"O-one", "O-two", "O-two.worker", DURABLE, *records}


@pytest.mark.parametrize(
    ("place", "name", "stopped"),
    [(A, "O-one", ["one"]), (B, "C-two", ["two"]), (A, DURABLE, ["one"]), (A, "O-two.worker", []), (B, "O-one", [])],
)
def test_a_link_is_stopped_only_by_its_own_ends_and_its_own_durable(place, name, stopped):
    live = {place: AccountSnapshot(NEWEST_RELEASE, leaderless=(name,))}
    assert [link.name for link in topology().links if leaderless.fault_of(link.wiring, live)] == stopped
