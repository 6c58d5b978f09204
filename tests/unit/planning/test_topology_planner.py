"""The order of a plan, and what it leaves alone."""

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.compiler import compile_topology
from ansible_collections.leafwright.nats.plugins.module_utils._core.jetstream.snapshot import AccountSnapshot
from ansible_collections.leafwright.nats.plugins.module_utils._core.nats.versions import Version
from ansible_collections.leafwright.nats.plugins.module_utils._core.planning.topology_planner import TopologyPlanner
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.objects import Place
from tests.support.running import Running
from tests.support.stored import Stored
from tests.support.topologies import add_link, hub_and_leaves


def waves(declared, online=("hub", "one")):
    """Each wave's requests on an empty estate, with their bodies."""
    topology = compile_topology(declared, lambda patterns: [name for name in patterns if name != "nobody"])
    live = {
        Place(site.name, account): AccountSnapshot(Version(2, 15))
        for site in topology.sites.values()
        for account in site.accounts
        if site.name in online
    }
    plan = TopologyPlanner(topology, live, set(topology.sites)).plan
    plan.problems.raise_any()
    return [
        {step.api: step.body for steps in plan.waves[wave].values() for step in steps} for wave in sorted(plan.waves)
    ]


def test_origins_come_before_durables_and_durables_before_whole_copies():
    declared = {"sites": hub_and_leaves(["one"])}
    add_link(declared, "up", "one/L", "hub/A", "workqueue", durable={"name": "d"})
    declared["streams"]["hub/B/LAST"] = {}
    declared["links"]["on"] = {"from": "hub/A/C-up", "to": "hub/B/LAST", "mode": "mirror"}
    planned = waves(declared)
    assert [list(wave) for wave in planned] == [
        ["STREAM.CREATE.O-up"],
        ["CONSUMER.CREATE.O-up.d"],
        ["STREAM.CREATE.C-up"],
        ["STREAM.CREATE.LAST"],
    ]
    assert planned[2]["STREAM.CREATE.C-up"]["sources"][0]["consumer"]["name"] == "d"


def test_a_copy_of_an_offline_edge_captures_nothing_and_its_mirror_waits():
    declared = {"sites": hub_and_leaves(["one"])}
    add_link(declared, "source", "one/L", "hub/A")
    add_link(declared, "mirror", "one/L", "hub/A", mode="mirror")
    (wave,) = waves(declared, online=["hub"])
    assert {api: (body["subjects"], body.get("sources")) for api, body in wave.items()} == {
        "STREAM.CREATE.C-source": (["_LEAFWRIGHT.unlinked.C-source"], None)
    }


def test_the_copy_of_a_fleet_without_members_captures_nothing():
    declared = {"sites": hub_and_leaves(["one"])}
    declared["sites"]["one"].update(hosts=None, each="nobody")
    add_link(declared, "in", "one/L", "hub/A")
    (wave,) = waves(declared)
    assert wave["STREAM.CREATE.C-in"]["subjects"] == ["_LEAFWRIGHT.unlinked.C-in"]


def changes(estate, **options):
    return [(change.action, change.name) for change in estate.planner(**options).plan.changes]


def test_a_stream_that_left_the_topology_is_deleted_only_by_pruning():
    estate = Running()
    estate.declared["streams"]["hub/B/OLD"] = {}
    estate.deploy()
    del estate.declared["streams"]["hub/B/OLD"]
    assert changes(estate) == []
    assert changes(estate, prune=True) == [("delete", "hub/B/OLD")]


def test_a_consumer_that_left_the_topology_is_deleted_only_by_pruning():
    estate = Running()
    estate.declared["consumers"] = {"hub/A/C-up/billing": {}}
    estate.deploy()
    del estate.declared["consumers"]
    assert changes(estate) == []
    assert changes(estate, prune=True) == [("delete", "hub/A/C-up/billing")]


@pytest.mark.parametrize("metadata", [{}, {"leafwright.topology": "another"}])
def test_pruning_leaves_streams_and_consumers_that_are_not_ours(metadata):
    estate = Running()
    estate.sites.accounts[Place("hub", "B")].streams["THEIRS"] = Stored("THEIRS", metadata=metadata)
    estate.copy.durable("theirs", 0, ack_policy="explicit", metadata=metadata)
    assert changes(estate, prune=True) == []
