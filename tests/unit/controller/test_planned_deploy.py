"""Whole runs of the playbook plan, and of deploys that are held to a plan."""

import json

import pytest

from tests.support.topologies import add_link

RELOADABLE = {"max_connections": 100}
NEEDS_RESTART = {"max_pending": 100_000_000}


def digest_of(estate):
    return estate.passes("plan").stats["nats_plan"]["digest"]


def test_a_plan_changes_nothing_and_its_file_approves_a_deploy_that_does_just_that(new_shop, tmp_path):
    file = tmp_path / "plan.json"
    planned = new_shop.passes("plan", nats_plan_file=str(file))
    plan = json.loads(file.read_text())
    assert (planned.changed, planned.events, planned.diffs, new_shop.sites.writes) == (False, [], [], [])
    assert planned.lines[-1] == f"Digest: {plan['digest']}"
    deployed = new_shop.passes("deploy", nats_approved_plan=str(file))
    assert deployed.stats["nats_changes"] == plan["changes"]
    assert deployed.events == ["hub start", "edge start"]


def test_a_plan_with_diffs_shows_each_config_without_its_passwords_and_writes_none(shop):
    password = shop.hosts["hub"].loaded["accounts"]["A"]["users"][0]["password"]
    played = shop.passes("plan", diff=True, nats_server_settings=RELOADABLE)
    assert ["max_connections" in diff["after"] for diff in played.diffs] == [True, True]
    assert password not in str(played)
    assert "max_connections" not in shop.hosts["hub"].config_file.read_text()


def test_a_deploy_that_would_do_more_than_was_approved_does_nothing(new_shop):
    digest = digest_of(new_shop)
    add_link(new_shop.topology, "up", "edge/L", "hub/A")
    played = new_shop.play("deploy", nats_approved_plan=digest)
    assert "would not do what was approved, so nothing was changed" in played.failure
    assert (played.events, played.said) == ([], [])


def test_a_config_that_changes_after_the_approval_is_not_planned_again(shop):
    hub = shop.hosts["hub"]
    hub.variables["nats_server_settings"] = RELOADABLE
    digest = digest_of(shop)
    hub.before["apply"] = lambda: hub.edit_config("debug: true")
    played = shop.play("deploy", nats_approved_plan=digest)
    assert "hub: its config has changed since the approved plan was checked" in played.failure
    assert played.events == []


def test_an_approved_reload_does_not_become_a_restart(shop):
    shop.variables.update(nats_server_settings=RELOADABLE, nats_server_allow_restart=True)
    shop.hosts["edge"].refuses_reloads = True
    played = shop.play("deploy", nats_approved_plan=digest_of(shop))
    assert "deploy without nats_approved_plan" in played.failure
    assert played.events == ["hub reload"]


def test_a_blank_approval_lets_a_reload_through_with_a_warning_but_no_restart(shop):
    shop.variables.update(nats_approved_plan=" ", nats_server_allow_restart=True)
    played = shop.passes("deploy", nats_server_settings=RELOADABLE)
    assert played.events == ["hub reload", "edge reload"]
    assert "nats_approved_plan is blank" in played.warnings[-1]
    played = shop.play("deploy", nats_server_settings=NEEDS_RESTART)
    assert ("it is blank" in played.failure, played.events) == (True, [])


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("deploy", "is neither a file nor a digest"),
        ("restore", "only the deploy playbook can be held to a plan"),
        ("nats_server", "only the deploy playbook can be held to a plan"),
        ("nats_jetstream", "only the deploy playbook can be held to a plan"),
    ],
)
def test_an_approval_that_could_not_hold_the_run_is_refused_before_any_host_is_asked(new_shop, name, message):
    played = new_shop.play(name, nats_approved_plan="yes")
    assert (message in played.failure, played.tasks) == (True, [])


def test_a_plan_shows_all_refusals_and_its_changes_and_then_fails_without_a_digest(shop):
    shop.topology["streams"]["hub/A/NEW"] = {"subjects": ["new"]}
    played = shop.play("plan", nats_server_settings=NEEDS_RESTART)
    assert played.failure == "A deploy would be refused. See the lines above."
    assert played.text.count("this needs a restart") == 2
    assert "+ stream hub/A/NEW" in played.text
    assert "Digest" not in played.text


def test_a_plan_that_is_cut_short_says_so_in_its_file_and_approves_nothing(shop, tmp_path):
    file = tmp_path / "plan.json"
    shop.hosts["hub"].is_reachable = False
    assert shop.play("plan", nats_plan_file=str(file)).errors
    plan = json.loads(file.read_text())
    assert (plan["complete"], len(plan["refusals"])) == (False, 1)
    assert "hub: it cannot be reached" in shop.play("deploy", nats_approved_plan=str(file)).failure


def test_a_mistake_in_the_topology_replaces_the_last_plan(new_shop, tmp_path):
    file = tmp_path / "plan.json"
    new_shop.passes("plan", nats_plan_file=str(file))
    new_shop.topology["links"]["orders"]["from"] = "nowhere/A/ORDERS"
    played = new_shop.play("plan", nats_plan_file=str(file))
    assert json.loads(file.read_text()) == {"format": 1, "error": played.failure, "changes": []}
