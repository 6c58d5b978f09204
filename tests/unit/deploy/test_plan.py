"""The plan as a value: what passes come to, its digest, and its stored form."""

import json
import pickle
from dataclasses import replace

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Failure
from ansible_collections.leafwright.nats.plugins.module_utils._core.deploy import approval
from ansible_collections.leafwright.nats.plugins.module_utils._core.deploy.plan import (
    DeployPlan,
    PlanEntry,
    net_changes,
)

DELETE = PlanEntry("delete", "stream", "dr/ORDERS/SALES", destroys=21)
UPDATE = PlanEntry("update", "stream", "hub/ORDERS/SALES", fields={"max_age": ("90d", "60d")})
PLAN = DeployPlan([DELETE, UPDATE], "shop")


def server(action, *reasons):
    return PlanEntry(action, "server", "hub", reasons=reasons)


def test_format_1_keeps_its_form_and_its_digest():
    assert PLAN.as_json() == {
        "format": 1,
        "digest": "ad88b47e805976b7b30a8dc4f0825e7d2c53328cf4d64ba2b9f45ccc87733c4e",
        "topology": "shop",
        "complete": True,
        "changes": [
            {"action": "delete", "kind": "stream", "address": "dr/ORDERS/SALES", "destroys": 21},
            {
                "action": "update",
                "kind": "stream",
                "address": "hub/ORDERS/SALES",
                "fields": {"max_age": ["90d", "60d"]},
            },
        ],
        "refusals": [],
        "warnings": [],
    }
    assert approval.read_plan(json.loads(json.dumps(PLAN.as_json())), "plan").digest == PLAN.digest
    assert pickle.loads(pickle.dumps(PLAN)) == PLAN


def test_the_digest_covers_what_is_done_and_no_count():
    later = replace(DELETE, destroys=500, destroys_bound="up to", note="more")
    assert replace(PLAN, changes=[UPDATE, later], warnings=["a backlog"]).digest == PLAN.digest
    others = [
        replace(PLAN, topology="other"),
        replace(PLAN, changes=[DELETE]),
        replace(PLAN, changes=[replace(DELETE, address="dr/ORDERS/ALL"), UPDATE]),
        replace(PLAN, changes=[replace(DELETE, action="recreate"), UPDATE]),
        replace(PLAN, changes=[DELETE, replace(UPDATE, fields={"max_age": ("90d", "6d")})]),
    ]
    assert len({plan.digest for plan in (PLAN, *others)}) == 6


@pytest.mark.parametrize(
    ("stored", "cause"),
    [
        (None, "is not a plan"),
        ([], "is not a plan"),
        ({"format": 1, "ok": True, "links": []}, "is not a plan"),
        ({**PLAN.as_json(), "changes": ["delete"]}, "is not a plan"),
        ({**PLAN.as_json(), "format": 2}, "has format 2"),
        ({**PLAN.as_json(), "changes": [UPDATE.as_json()]}, "has been edited"),
        ({"format": 1, "error": "no such host", "changes": []}, "did not finish"),
    ],
)
def test_a_file_that_is_no_whole_plan_is_refused(stored, cause):
    with pytest.raises(Failure, match=cause):
        approval.read_plan(stored, "plan.json")


def test_passes_come_to_their_net_change():
    def flag(before, after):
        return PlanEntry("update", "setting", "hub", fields={"flag": (before, after)})

    meanwhile = PlanEntry("create", "grant", "hub/A", "export a")
    passes = [flag(None, False), meanwhile, server("restart", "version"), server("reload", "accounts changed")]
    passes += [flag(False, True), replace(meanwhile, action="delete"), server("restart", "flag")]
    assert [change.as_json() for change in net_changes(passes)] == [
        flag(None, True).as_json(),
        server("restart", "flag", "version").as_json(),
    ]
    assert net_changes([flag(False, True), flag(True, False)]) == []


def test_a_clusters_nodes_add_a_user_once():
    user = PlanEntry("create", "user", "hub/A", "app")
    assert DeployPlan.of([[user], [user]]).changes == [user]


def test_an_approved_reload_is_no_approved_restart():
    plan = DeployPlan([server("reload")])
    actions = ("none", "write", "reload", "restart", "start")
    assert [action for action in actions if approval.covers_server(plan, "hub", action)] == ["none", "write", "reload"]
    assert not approval.covers_server(plan, "edge", "write")


def test_two_updates_name_the_life_that_the_later_one_cuts():
    lowered = PlanEntry("update", "stream", "hub/A/S", fields={"num_replicas": (5, 3)})
    cut = PlanEntry("update", "stream", "hub/A/S", fields={"max_age": (None, "1h")}, life="then", destroys=4)
    (both,) = net_changes([lowered, cut])
    assert (both.life, both.destroys, list(both.fields)) == ("then", 4, ["max_age", "num_replicas"])
