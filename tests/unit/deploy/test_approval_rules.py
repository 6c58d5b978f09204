"""How a plan is compared with the one that was approved."""

import json
from dataclasses import replace

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Failure
from ansible_collections.leafwright.nats.plugins.module_utils._core.deploy import approval
from ansible_collections.leafwright.nats.plugins.module_utils._core.deploy.plan import DeployPlan, PlanEntry

DELETE = PlanEntry("delete", "stream", "hub/A/ALL", life="2026-03-02T09:00:00Z")


@pytest.mark.parametrize("number", [0, 2])
def test_a_plan_of_another_format_is_refused(number):
    with pytest.raises(Failure, match=f"has format {number}"):
        approval.read_plan({**DeployPlan().as_json(), "format": number}, "the plan")


def test_a_change_that_destroys_even_one_message_is_destructive():
    updates = [PlanEntry("update", "stream", "hub/A/ALL", destroys=count) for count in (0, 1)]
    assert approval.destructive(updates) == updates[1:]


def test_a_grant_that_only_links_need_goes_with_those_links():
    grants = [PlanEntry("delete", "grant", "hub/A", needed_by=one) for one in (["link up"], ["link up", "reader r"])]
    assert approval.destructive(grants) == grants[1:]


@pytest.mark.parametrize(("address", "count"), [("a:4222", 1), ("b:4222", 0), ("c:4222", 1)])
def test_a_plan_is_bound_to_its_servers(address, count):
    plan = DeployPlan(servers={"hub": ("b:4222",), "dr": ("dr:4222",)})
    assert len(approval.other_bindings(plan, DeployPlan(servers={"hub": [address]}))) == count


@pytest.mark.parametrize(("day", "count"), [("01", 1), ("02", 0), ("03", 1)])
def test_a_plan_is_bound_to_the_life_of_a_stream(day, count):
    approved = DeployPlan([replace(DELETE, life=f"2026-03-{day}T09:00:00Z")])
    assert len(approval.other_lives([DELETE], approved)) == count


@pytest.mark.parametrize(("host", "covered"), [("a", ["none"]), ("b", ["none", "write", "reload"]), ("c", ["none"])])
def test_a_plan_covers_a_host_up_to_the_action_that_it_names(host, covered):
    plan = DeployPlan([PlanEntry("reload", "server", "b"), PlanEntry("restart", "leaf", "a")])
    actions = json.loads('["none", "write", "reload", "restart", "start"]')
    assert [action for action in actions if approval.covers_server(plan, host, action)] == covered
