"""Which links into a copy that can refuse messages are refused, which are warned of, and which pass."""

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Failure
from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.compiler import compile_topology
from ansible_collections.leafwright.nats.plugins.module_utils._core.planning.offline import plan_for_empty_servers
from ansible_collections.leafwright.nats.plugins.module_utils._core.planning.topology_planner import TopologyPlanner
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.objects import Place
from ansible_collections.leafwright.nats.plugins.module_utils._workflows.standings import find_standings
from tests.support.running import Running
from tests.support.stored import StoredAccount
from tests.support.topologies import add_link

FULL = {"discard": "new", "max_msgs": 500}
REFUSES = "refuses messages at its max_msgs"


def with_new_link(retention, copy=FULL, **link):
    estate = Running()
    add_link(estate.declared, "new", "one/L", "hub/A", retention, **link)
    estate.declared["streams"]["hub/A/C-new"] = dict(copy)
    return estate


@pytest.mark.parametrize("retention", ["workqueue", "interest"])
@pytest.mark.parametrize("link", [{}, {"consumer": "managed"}, {"mode": "mirror"}])
def test_a_new_link_that_would_lose_messages_for_good_needs_consent(retention, link):
    estate = with_new_link(retention, **link)
    with pytest.raises(Failure, match=rf"{REFUSES}.*give links.new allow: \[message_loss\]"):
        estate.planner()
    estate.declared["links"]["new"]["allow"] = ["message_loss"]
    (warning,) = estate.planner().plan.warnings
    assert REFUSES in warning


@pytest.mark.parametrize(
    ("retention", "copy", "link"),
    [
        ("limits", FULL, {"consumer": "durable"}),
        ("limits", FULL, {"mode": "mirror"}),
        ("workqueue", {"max_msg_size": 1024}, {}),
        ("workqueue", {"max_msg_size": 1024}, {"mode": "mirror"}),
    ],
)
def test_a_loss_that_can_be_repaired_or_may_never_come_is_warned_of(retention, copy, link):
    (warning,) = with_new_link(retention, copy, **link).planner().plan.warnings
    assert "pass over" in warning


@pytest.mark.parametrize(
    ("retention", "copy"),
    [("limits", FULL), ("workqueue", {}), ("workqueue", {"max_msgs": 500}), ("workqueue", {"discard": "new"})],
)
def test_an_ordinary_link_gets_no_warning(retention, copy):
    assert with_new_link(retention, copy).planner().plan.warnings == []


@pytest.mark.parametrize("mode", ["source", "mirror"])
@pytest.mark.parametrize("lost_site", ["", "hub", "one"])
def test_a_link_that_has_run_is_only_warned_of_even_if_it_has_lost_an_end(mode, lost_site):
    estate = Running("workqueue", mode=mode)
    estate.declared["streams"]["hub/A/C-up"] = FULL
    estate.wipe(lost_site)
    assert sum(REFUSES in warning for warning in estate.planner().plan.warnings) == 1


def test_validate_only_warns_since_it_cannot_know_whether_the_link_runs():
    plan = plan_for_empty_servers(compile_topology(with_new_link("workqueue").declared))
    assert plan.problems.errors == ()
    assert [warning.split(":")[0] for warning in plan.warnings] == ["links.new"]


def test_a_replicated_mirror_is_refused_only_for_the_limit_that_it_obeys():
    def errors(copy):
        topology = compile_topology(with_new_link("workqueue", {**copy, "num_replicas": 3}, mode="mirror").declared)
        sites = Running().sites
        live = sites.live()
        standings = find_standings(topology, live, sites)
        found = TopologyPlanner(topology, live, topology.sites, standings=standings).plan.problems.errors
        return [error for error in found if "message_loss" in error]

    assert not errors(FULL)
    assert errors({"discard": "new", "max_msgs_per_subject": 5, "discard_new_per_subject": True})


@pytest.mark.parametrize(("origin", "copy"), [("shops/L", "hub/A"), ("hub/A", "shops/L")])
def test_a_new_member_of_a_fleet_does_not_make_its_link_new(origin, copy):
    estate = Running(origin=origin.replace("shops", "one"), copy=copy.replace("shops", "one"))
    estate.wipe("hub")
    estate.wipe("one")
    shops = {"each": ["one"], "accounts": ["L"], "leaf_of": {"site": "hub", "accounts": {"L": "A"}}}
    estate.declared = {"sites": {"hub": estate.declared["sites"]["hub"], "shops": shops}}
    del estate.sites.accounts[Place("one", "INNER")]
    add_link(estate.declared, "up", origin, copy, "interest")
    estate.deploy()
    estate.declared["streams"][f"{copy}/C-up"] = FULL
    shops["each"] = ["two"]
    del estate.sites.accounts[Place("one", "L")]
    estate.sites.accounts[Place("two", "L")] = StoredAccount()
    assert sum(REFUSES in warning for warning in estate.planner(("hub", "two")).plan.warnings) == 1


def test_a_link_inside_each_member_may_run_on_a_member_that_is_not_asked():
    estate = Running()
    shops = {"each": ["two", "three"], "accounts": ["L"], "leaf_of": {"site": "hub", "accounts": {"L": "A"}}}
    estate.declared["sites"]["shops"] = shops
    add_link(estate.declared, "inside", "shops/L", "shops/L", "workqueue")
    estate.declared["streams"]["shops/L/C-inside"] = FULL
    estate.sites.accounts[Place("two", "L")] = StoredAccount()
    assert sum(REFUSES in warning for warning in estate.planner(("two",)).plan.warnings) == 1
    estate.sites.accounts[Place("three", "L")] = StoredAccount()
    with pytest.raises(Failure, match="message_loss"):
        estate.planner(("two", "three"))
