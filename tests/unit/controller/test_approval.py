"""What an approval lets a deploy do: a plan, a plan of release 1.1, and a blank."""

import json
from dataclasses import replace
from types import SimpleNamespace

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Failure
from ansible_collections.leafwright.nats.plugins.module_utils._core.deploy import bindings
from ansible_collections.leafwright.nats.plugins.module_utils._core.deploy.plan import DeployPlan, PlanEntry
from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.compiler import compile_topology
from ansible_collections.leafwright.nats.plugins.plugin_utils._ledger import JETSTREAM, Ledger
from ansible_collections.leafwright.nats.plugins.plugin_utils._run import Run
from ansible_collections.leafwright.nats.plugins.plugin_utils._steps import report

MONDAY = "2026-03-02T09:00:00Z"
TUESDAY = "2026-03-03T09:00:00Z"
DELETE = PlanEntry("delete", "stream", "dr/ORDERS/SALES", destroys=500, life=MONDAY)
UPDATE = PlanEntry("update", "stream", "hub/ORDERS/SALES", fields={"max_age": ("90d", "60d")})
ADDRESSES = {"hub": "hub.example:4222", "dr": "dr.example:4222", "edge": "edge.example:4222"}
RELEASED = {
    "format": 1,
    "digest": "ad88b47e805976b7b30a8dc4f0825e7d2c53328cf4d64ba2b9f45ccc87733c4e",
    "topology": "shop",
    "complete": True,
    "changes": [
        {"action": "delete", "kind": "stream", "address": "dr/ORDERS/SALES", "destroys": 21},
        {"action": "update", "kind": "stream", "address": "hub/ORDERS/SALES", "fields": {"max_age": ["90d", "60d"]}},
    ],
    "refusals": [],
    "warnings": [],
}


def planning(*changes, **moved):
    """The ledger of a deploy that has just planned these changes."""
    sites = {name: bindings.SiteServers((name,), (address,)) for name, address in {**ADDRESSES, **moved}.items()}
    return Ledger("deploy", is_planning=True, topology="shop", sites=sites, changes={JETSTREAM: list(changes)})


def file_of(ledger):
    return json.loads(json.dumps(ledger.plan.as_json()))


def awaiting_approval(ledger, given):
    inputs = SimpleNamespace(options={"nats_approved_plan": given})
    return Run("deploy", frozenset(), inputs, replace(ledger, has_blank_approval=given == ""))


def approve(ledger, given):
    """Return the warnings of the approval."""
    return report.approve(awaiting_approval(ledger, given))["warnings"]


def approved(ledger, given):
    """Return the run as it goes on after its approval."""
    run = awaiting_approval(ledger, given)
    report.approve(run)
    return run


def refusal(ledger, given):
    with pytest.raises(Failure, match="nothing was changed") as raised:
        approve(ledger, given)
    return " ".join(raised.value.fields["differences"])


def test_a_plan_holds_while_messages_arrive_and_a_site_that_it_does_not_touch_moves():
    stored = file_of(planning(replace(DELETE, destroys=0)))
    for given in (stored, stored["digest"]):
        assert approve(planning(DELETE, edge="elsewhere.example:4222"), given) == []


def test_a_plan_for_other_servers_approves_nothing():
    staging = file_of(planning(DELETE, dr="staging.example:4222"))
    said = refusal(planning(DELETE), staging)
    assert said == "site dr is at dr.example:4222, but the plan is for staging.example:4222"
    refusal(planning(DELETE), staging["digest"])


def test_a_plan_for_an_earlier_stream_of_that_name_approves_nothing():
    earlier = file_of(planning(DELETE))
    later = planning(replace(DELETE, life=TUESDAY))
    assert f"dr/ORDERS/SALES was created at {TUESDAY}" in refusal(later, earlier)
    refusal(later, earlier["digest"])


def test_a_plan_with_its_servers_edited_or_taken_out_is_refused():
    stored = file_of(planning(DELETE, dr="staging.example:4222"))
    for servers in ({"dr": [ADDRESSES["dr"]]}, {}):
        with pytest.raises(Failure, match="has been edited"):
            approve(planning(DELETE), {**stored, "servers": servers})


def test_a_plan_names_servers_without_their_logins():
    topology = compile_topology({"sites": {"hub": {"servers": "nats://hub.example:4222", "accounts": ["A"]}}})
    site = replace(topology.sites["hub"], servers=("tls://admin:s3cr@t@hub.example:4222",))
    (servers,) = bindings.servers_of(replace(topology, sites={"hub": site}), {}).values()
    assert servers.addresses == ("hub.example:4222",)


@pytest.mark.parametrize("given", [RELEASED, RELEASED["digest"]])
def test_a_plan_of_release_1_1_still_approves_with_a_warning(given):
    (warning,) = approve(planning(DELETE, UPDATE), given)
    assert "an earlier release made this plan" in warning
    assert "now: - stream" in refusal(planning(replace(DELETE, address="dr/ORDERS/ALL"), UPDATE), given)


def test_a_plan_of_release_1_1_that_saw_an_empty_stream_does_not_delete_a_full_one():
    empty = {"action": "delete", "kind": "stream", "address": "dr/ORDERS/SALES"}
    stored = {**RELEASED, "changes": [empty, RELEASED["changes"][1]]}
    assert "approved as destroying no messages" in refusal(planning(DELETE, UPDATE), stored)


@pytest.mark.parametrize("change", [UPDATE, replace(DELETE, action="recreate"), replace(DELETE, life=TUESDAY)])
def test_a_running_deploy_stops_before_a_change_that_its_plan_lacks(change):
    ledger = Ledger("deploy", approved=DeployPlan([DELETE]))
    ledger.hold_to_approval([replace(DELETE, destroys=600), PlanEntry("mark", "stream", "hub/ORDERS/ALL")])
    with pytest.raises(Failure, match="this is not in the plan"):
        ledger.hold_to_approval([DELETE, change])


def test_an_approved_deploy_is_held_to_its_plan_from_then_on():
    run = approved(planning(UPDATE), file_of(planning(UPDATE)))
    with pytest.raises(Failure, match="this is not in the plan"):
        run.ledger.hold_to_approval([DELETE])


def test_a_blank_approval_goes_on_with_a_warning():
    run = approved(planning(UPDATE, PlanEntry("create", "stream", "hub/ORDERS/NEW")), "")
    run.ledger.hold_to_approval([UPDATE])
    (warning,) = report.sum_up(run)["warnings"]
    assert "nats_approved_plan is blank" in warning


@pytest.mark.parametrize(
    "change",
    [
        DELETE,
        replace(DELETE, destroys=0),
        replace(DELETE, action="recreate", destroys=0),
        replace(UPDATE, destroys=5),
        replace(UPDATE, needs_consent=True),
        PlanEntry("delete", "user", "hub/ORDERS", "app"),
        PlanEntry("restart", "server", "hub"),
    ],
)
def test_a_blank_approval_refuses_what_deletes_or_needs_consent_both_before_and_during_the_run(change):
    with pytest.raises(Failure, match="it is blank"):
        approve(planning(change), "")
    run = approved(planning(), "")
    with pytest.raises(Failure, match="it is blank"):
        run.ledger.hold_to_approval([change])
