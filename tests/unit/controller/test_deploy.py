"""Whole deploys: what happens to the servers, in what order, and what the user is told."""

import json

import pytest
from ansible.errors import AnsibleError

from ansible_collections.leafwright.nats.plugins.module_utils._core.nats.versions import Version
from tests.support.topologies import add_link, hub_and_leaves

RELOADABLE = {"max_connections": 100}
NEEDS_RESTART = {"max_pending": 100_000_000}


def test_a_first_deploy_starts_the_servers_builds_the_link_and_shows_its_changes_before_it_verifies(new_shop):
    played = new_shop.passes("deploy")
    assert (played.events, played.changed) == (["hub start", "edge start"], True)
    assert new_shop.sites.stream("edge/L/ORDERS").config["mirror"]["name"] == "ORDERS"
    assert played.text.endswith("Done: 10 created, 2 started.\norders caught_up hub/A/ORDERS -> edge/L/ORDERS")
    assert played.tasks[-3:] == ["show", "controller", "show"]


def test_a_deploy_with_nothing_to_do_only_glances_at_each_host(shop):
    played = shop.passes("deploy")
    assert [host.asked for host in shop.hosts.values()] == [["glance"], ["glance"]]
    assert (played.tasks, played.changed, shop.sites.writes) == (["glance", "controller", "show"], False, [])
    assert played.stats["nats_changes"] == []
    assert played.stats["nats_verify"]["ok"]


def test_check_mode_shows_the_changes_and_makes_none(new_shop):
    played = new_shop.passes("deploy", check=True)
    assert (played.changed, played.events, new_shop.sites.writes) == (True, [], [])
    assert not new_shop.hosts["hub"].config_file.exists()
    assert "+ stream hub/A/ORDERS" in played.text
    assert "Nothing is verified in check mode" in played.text


def test_only_a_host_without_its_own_binary_gets_an_installation_and_that_comes_first(new_shop):
    del new_shop.hosts["edge"].variables["nats_server_binary"]
    assert new_shop.passes("deploy").events == ["edge install", "hub start", "edge start"]


def test_a_changed_setting_reloads_only_its_own_server(shop):
    shop.hosts["edge"].variables["nats_server_settings"] = RELOADABLE
    played = shop.passes("deploy")
    assert (played.events, shop.hosts["hub"].asked) == (["edge reload"], ["glance"])
    assert shop.hosts["edge"].loaded["max_connections"] == 100
    assert "reload edge max_connections changed" in played.text


def test_a_config_that_someone_has_edited_is_put_back(shop):
    hub = shop.hosts["hub"]
    deployed = hub.config_file.read_text()
    hub.edit_config("debug: true")
    hub.reload()
    assert shop.passes("deploy").events == ["hub reload"]
    assert hub.config_file.read_text() == deployed


def test_a_new_link_reconnects_the_leaf_after_its_hub_has_reloaded(shop):
    add_link(shop.topology, "up", "edge/L", "hub/A")
    played = shop.passes("deploy", skip_tags=["nats_verify"])
    assert played.events == ["hub reload", "hub reconnect"]


def test_a_restart_without_consent_is_refused_before_any_host_writes(shop):
    shop.hosts["hub"].variables["nats_server_settings"] = RELOADABLE
    shop.hosts["edge"].variables["nats_server_settings"] = NEEDS_RESTART
    played = shop.play("deploy")
    assert "edge: this needs a restart" in played.failure
    assert played.events == []


def test_a_config_that_one_binary_refuses_stops_every_host(shop):
    shop.hosts["edge"].config_error = "unknown field"
    played = shop.play("deploy", nats_server_settings=RELOADABLE)
    assert "refuses the new config, so nothing was written: unknown field" in played.failure
    assert played.events == []


def test_a_refused_reload_fails_without_consent_and_leaves_the_old_config(shop):
    edge = shop.hosts["edge"]
    deployed = edge.config_file.read_text()
    edge.refuses_reloads = True
    played = shop.play("deploy", nats_server_settings=RELOADABLE)
    assert "edge: it refused the reload: not supported. Its old config is back." in played.failure
    assert (played.events, edge.config_file.read_text()) == (["hub reload"], deployed)


def test_a_refused_reload_becomes_a_restart_with_consent_once_the_others_have_reloaded(shop):
    shop.hosts["hub"].refuses_reloads = True
    played = shop.passes("deploy", nats_server_settings=RELOADABLE, nats_server_allow_restart=True)
    assert played.events == ["edge reload", "hub stop", "hub start"]
    done = [(one["action"], one["address"]) for one in played.stats["nats_changes"] if one["kind"] == "server"]
    assert done == [("reload", "edge"), ("restart", "hub")]


def test_an_overtaken_host_is_planned_again_and_restarts_wait_for_that(shop):
    hub = shop.hosts["hub"]
    hub.variables["nats_server_settings"] = RELOADABLE
    hub.before["apply"] = lambda: hub.edit_config("debug: true")
    shop.hosts["edge"].variables["nats_server_settings"] = NEEDS_RESTART
    assert shop.passes("deploy", nats_server_allow_restart=True).events == ["hub reload", "edge stop", "edge start"]
    assert (hub.asked.count("apply"), "debug" in hub.loaded) == (2, False)


def test_an_offline_edge_stays_as_it_is_while_the_hub_changes_and_fails_the_play_unless_allowed(shop):
    shop.hosts["edge"].is_reachable = False
    shop.sites.offline = {"edge"}
    played = shop.play("deploy", nats_server_settings=RELOADABLE)
    assert played.events == ["hub reload"]
    assert "edge is offline, and stays as it is: No route to host" in played.warnings
    assert "(site) unreachable edge" in played.text
    assert played.tasks[-2:] == ["show", "fail"]
    shop.passes("deploy", nats_server_settings=RELOADABLE, nats_verify_allow_unreachable=True)


def test_an_unreachable_hub_stops_the_deploy_and_replaces_the_last_report(shop, tmp_path):
    report = tmp_path / "report.json"
    report.write_text('{"ok": true}')
    shop.hosts["hub"].is_reachable = False
    played = shop.play("deploy", nats_server_settings=RELOADABLE, nats_verify_report=str(report))
    assert "hub: it cannot be reached (No route to host). No host of the hub hub answers." in played.failure
    assert (played.events, json.loads(report.read_text())["ok"]) == ([], False)


def test_a_failure_after_a_change_says_what_was_done(new_shop):
    new_shop.sites.refuse("hub/A STREAM.CREATE")
    played = new_shop.play("deploy")
    assert "the server refused." in played.failure
    assert played.said[-1].startswith("Done before this failure:")
    assert "edge, hub" in played.said[-1]


def test_a_new_secret_is_refused_while_a_leaf_is_outside_the_run_unless_the_old_one_is_given(shop):
    secret = shop.variables["nats_secret"]
    played = shop.play("nats_server", limit=["hub"], nats_secret=secret[::-1])
    assert "this is not the secret that edge logs in with" in played.failure
    leaf_logins = [user for user in shop.hosts["hub"].loaded["accounts"]["A"]["users"] if user["user"] == "leaf-edge.L"]
    shop.passes("nats_server", limit=["hub"], nats_secret=secret[::-1], nats_secret_previous=secret)
    assert leaf_logins[0] in shop.hosts["hub"].loaded["accounts"]["A"]["users"]


def test_a_removed_links_grants_go_only_after_its_source(estate_of):
    topology = {"sites": hub_and_leaves(["edge"])}
    add_link(topology, "up", "edge/L", "hub/A")
    estate = estate_of(topology)
    estate.passes("deploy", skip_tags=["nats_verify"])
    topology["links"]["up"]["state"] = "absent"
    estate.sites.when("hub/A STREAM.UPDATE", lambda: estate.events.append("source removed"))
    played = estate.passes("deploy")
    assert played.events == ["source removed", "hub reload", "hub reconnect"]


def test_the_role_nats_jetstream_fails_for_an_offline_edge_after_it_has_changed_the_hub(shop):
    shop.sites.offline = {"edge"}
    shop.topology["streams"]["hub/A/NEW"] = {"subjects": ["new"]}
    played = shop.play("nats_jetstream")
    assert played.failure == "Offline: site edge. Set nats_verify_allow_unreachable to accept that."
    assert "+ stream hub/A/NEW" in played.text


def test_roles_in_check_mode_plan_streams_for_servers_that_an_earlier_role_would_start(new_shop):
    played = new_shop.passes("nats_server", "nats_jetstream", "nats_verify", check=True)
    assert "+ stream hub/A/ORDERS" in played.text
    assert "Nothing is verified in check mode" in played.text


def test_a_site_that_only_its_host_reaches_is_deployed_through_that_host(new_shop):
    new_shop.topology["sites"]["edge"]["run_on"] = "host"
    played = new_shop.passes("deploy")
    assert new_shop.sites.writes == ["hub/A STREAM.CREATE.ORDERS", "edge/L STREAM.CREATE.ORDERS"]
    assert played.text.count("+ stream edge/L/ORDERS") == 1
    assert new_shop.passes("deploy").tasks == ["glance", "controller", "delegated", "show"]


def test_a_hub_outside_the_limit_still_runs_its_client(shop):
    for site in shop.topology["sites"].values():
        site["run_on"] = "host"
    played = shop.passes("nats_verify", limit=["edge"])
    assert "relay_outside" in played.tasks
    assert (played.stats["nats_verify"]["unreachable"], played.stats["nats_verify"]["links"][0]["ok"]) == ([], True)


@pytest.fixture
def cluster(estate_of):
    """Three running nodes, whose next deploy needs a restart and has consent."""
    estate = estate_of({"sites": {"hub": {"hosts": ["a", "b", "c"], "accounts": ["A"]}}})
    estate.passes("nats_server")
    estate.variables.update(nats_server_settings=NEEDS_RESTART, nats_server_allow_restart=True)
    return estate


def test_a_cluster_is_rolled_one_node_at_a_time_and_awaited_around_each(cluster):
    cluster.sites.cluster_faults = lambda: cluster.events.append("wait") or []
    rolled = [event for name in "abc" for event in ("wait", f"{name} stop", f"{name} start", "wait")]
    assert cluster.passes("deploy").events == ["wait", *rolled]


def test_a_degraded_cluster_is_not_rolled(cluster):
    cluster.sites.cluster_faults = lambda: ["c lags"]
    played = cluster.play("deploy")
    assert "the cluster is degraded, so it is not rolled: c lags" in played.failure
    assert played.events == []


def test_a_node_that_does_not_rejoin_goes_back_and_stops_the_roll(cluster):
    cluster.sites.cluster_faults = lambda: ["b lags"] if "max_pending" in cluster.hosts["b"].loaded else []
    played = cluster.play("deploy")
    assert played.failure.splitlines() == [
        "b did not rejoin its cluster: b lags. The old config and binary are back, and the server runs again.",
        "c stays as it is, since the roll stopped at b.",
    ]
    assert ["max_pending" in host.loaded for host in cluster.hosts.values()] == [True, False, False]


def test_an_error_of_ansible_at_one_node_stops_the_roll(cluster):
    def time_out():
        raise AnsibleError("Timeout (12s) waiting for privilege escalation prompt")

    cluster.hosts["a"].before["restart_and_hold"] = time_out
    played = cluster.play("deploy")
    assert played.events == []
    assert "b stays as it is, since the roll stopped at a." in played.failure


def test_an_upgrades_preflight_judges_the_new_binary_and_verifies_but_changes_nothing(shop):
    shop.hosts["hub"].version = Version(2, 14, 7)
    played = shop.passes("upgrade")
    assert (played.events, shop.sites.writes, shop.hosts["hub"].asked[-1]) == ([], [], "stage")
    assert played.lines[-2].startswith("0 errors")
    assert "orders caught_up" in played.text


def test_a_dead_link_stops_an_upgrade_unless_it_is_allowed(shop):
    shop.sites.is_cut = True
    assert "Nothing has changed. Set nats_upgrade_allow_dead_links" in shop.play("upgrade").failure
    shop.passes("upgrade", nats_upgrade_allow_dead_links=True)


def test_an_error_of_the_audit_stops_an_upgrade_before_it_verifies_unless_it_is_allowed(shop):
    source = {"name": "UNGRANTED", "external": {"api": "$JS.edge.API"}}
    shop.sites.stream("hub/A/ORDERS").config["sources"] = [source]
    played = shop.play("upgrade")
    assert "stop the upgrade. Nothing has changed. Set nats_upgrade_allow_errors" in played.failure
    assert "nats_verify" not in played.stats
    assert "nats_verify" in shop.passes("upgrade", nats_upgrade_allow_errors=True).stats


def test_a_failed_preflight_does_not_claim_to_have_closed_a_retired_members_stream(estate_of):
    topology = {"sites": hub_and_leaves(["shops"])}
    topology["sites"]["shops"].update(hosts=None, each=["one"])
    add_link(topology, "up", "shops/L", "hub/A")
    estate = estate_of(topology)
    estate.passes("deploy", skip_tags=["nats_verify"])
    topology["sites"]["shops"]["retired"] = ["one"]
    estate.hosts["hub"].config_error = "unknown field"
    played = estate.play("upgrade")
    assert ("refuses the new config" in played.failure, estate.sites.writes) == (True, [])
    assert played.said == []


@pytest.fixture
def operator_shop(new_shop):
    new_shop.topology["sites"]["hub"]["auth"] = "operator"
    return new_shop


def test_jwts_are_pushed_once_their_server_runs_and_only_when_they_change(operator_shop):
    assert operator_shop.passes("deploy").events == ["hub start", "edge start", "hub push A", "hub push B"]
    again = operator_shop.passes("deploy")
    assert (again.events, again.changed, operator_shop.hosts["edge"].asked) == ([], False, ["glance"])


def test_a_new_user_is_planned_without_a_push_then_gets_a_creds_file_which_goes_with_it(operator_shop, tmp_path):
    operator_shop.passes("nats_server")
    creds = tmp_path / "creds/hub/B/app.creds"
    operator_shop.variables["nats_credentials"] = {"users": {"hub/B": [{"user": "app"}]}}
    planned = operator_shop.passes("plan")
    assert (planned.events, planned.changed) == ([], False)
    assert "app can log in only with a creds file. Set nats_creds_dir to get it." in planned.warnings
    operator_shop.variables["nats_creds_dir"] = str(tmp_path / "creds")
    assert operator_shop.passes("nats_server").events == ["hub push B"]
    assert "BEGIN NATS USER JWT" in creds.read_text()
    del operator_shop.variables["nats_credentials"]
    operator_shop.passes("nats_server")
    assert not creds.exists()


def test_another_secret_does_not_replace_a_running_operator(operator_shop):
    operator_shop.passes("nats_server")
    played = operator_shop.play("deploy", nats_secret=operator_shop.variables["nats_secret"][::-1])
    assert "its operator does not come from this nats_secret" in played.failure
    assert played.events == []


def test_a_retired_node_that_the_inventory_lacks_may_stay_listed_under_hosts(estate_of):
    estate = estate_of({"sites": {"hub": {"hosts": ["a", "b", "c", "gone"], "retired": ["gone"], "accounts": ["A"]}}})
    del estate.hosts["gone"]
    played = estate.passes("deploy")
    assert sorted(event for event in played.events if "start" in event) == ["a start", "b start", "c start"]
    assert not [warning for warning in played.warnings if "gone" in warning or "can leave" in warning]
