"""Which links into a copy that can refuse messages are warned of."""

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.compiler import compile_topology
from ansible_collections.leafwright.nats.plugins.module_utils._core.planning.offline import plan_for_empty_servers
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.objects import Place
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
def test_a_link_that_would_lose_messages_for_good_is_warned_of(retention, link):
    estate = with_new_link(retention, **link)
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
def test_a_link_that_has_run_is_warned_of_even_if_it_has_lost_an_end(mode, lost_site):
    estate = Running("workqueue", mode=mode)
    estate.declared["streams"]["hub/A/C-up"] = FULL
    estate.wipe(lost_site)
    assert sum(REFUSES in warning for warning in estate.planner().plan.warnings) == 1


def test_validate_warns_too():
    plan = plan_for_empty_servers(compile_topology(with_new_link("workqueue").declared))
    assert plan.problems.errors == ()
    assert [warning.split(":")[0] for warning in plan.warnings] == ["links.new"]


def test_the_members_of_a_fleet_share_one_warning():
    estate = Running()
    shops = {"each": ["two", "three"], "accounts": ["L"], "leaf_of": {"site": "hub", "accounts": {"L": "A"}}}
    estate.declared["sites"]["shops"] = shops
    add_link(estate.declared, "inside", "shops/L", "shops/L", "workqueue")
    estate.declared["streams"]["shops/L/C-inside"] = FULL
    for member in shops["each"]:
        estate.sites.accounts[Place(member, "L")] = StoredAccount()
    assert sum(REFUSES in warning for warning in estate.planner(("two", "three")).plan.warnings) == 1
