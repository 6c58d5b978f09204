"""Whole runs of the playbooks verify, backup, restore, checkpoint and cleanup."""

import json

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.jetstream.snapshot import AccountQuery
from tests.support.topologies import add_link, hub_and_leaves

ORDERS = "hub/A/ORDERS"


def lose(estate, address):
    site, account, name = address.split("/")
    del estate.sites.accounts[site, account].streams[name]


def test_a_verification_writes_its_three_reports_and_asks_no_host(shop, tmp_path):
    files = {f"nats_verify_{kind}": tmp_path / kind for kind in ("report", "html", "prometheus")}
    played = shop.passes("nats_verify", **{name: str(path) for name, path in files.items()})
    assert (played.tasks, played.changed) == (["show"], False)
    assert json.loads(files["nats_verify_report"].read_text()) == played.stats["nats_verify"]
    metrics = files["nats_verify_prometheus"].read_text().splitlines()
    assert [line.split()[-1] for line in metrics if line.startswith("leafwright_link_ok")] == ["1"]
    assert "ORDERS" in files["nats_verify_html"].read_text()


def test_a_dead_link_is_shown_and_published_before_the_play_fails(shop):
    shop.sites.is_cut = True
    shop.sites.publish("hub/A", "orders.new", 3)
    played = shop.play("nats_verify")
    (link,) = played.stats["nats_verify"]["links"]
    assert (link["ok"], link["behind"], played.tasks) == (False, 3, ["show", "fail"])


def test_a_verification_that_cannot_finish_leaves_no_passing_report_and_a_deploy_still_shows_its_summary(
    shop, tmp_path
):
    report = tmp_path / "report.json"
    shop.topology["links"]["orders"]["verify"] = {"test_subject": "elsewhere"}
    played = shop.play("deploy", nats_verify_report=str(report))
    assert "elsewhere is not among the subjects" in played.failure
    assert json.loads(report.read_text())["error"] == played.failure
    assert played.lines == ["Done: no changes."]


@pytest.fixture
def backed_up(shop, tmp_path):
    shop.variables["nats_backup_dir"] = str(tmp_path / "backups")
    shop.sites.publish("hub/A", "orders.new", 3)
    shop.passes("backup")
    return shop


def test_a_backup_saves_only_the_streams_that_have_changed(backed_up):
    backed_up.sites.is_cut = True
    backed_up.sites.publish("hub/A", "orders.new")
    assert f"to save {ORDERS} 4 messages" in backed_up.passes("backup", check=True).text
    played = backed_up.passes("backup")
    assert (played.changed, backed_up.sites.writes) == (True, ["hub/A STREAM.SNAPSHOT.ORDERS"])
    assert "unchanged edge/L/ORDERS 3 messages" in played.text


def test_an_offline_edge_fails_a_backup_only_after_the_hub_is_saved(shop, tmp_path):
    shop.sites.offline = {"edge"}
    played = shop.play("backup", nats_backup_dir=str(tmp_path / "backups"))
    assert played.failure == "There is no new backup of edge/L."
    assert [entry["address"] for entry in played.stats["nats_backup"]["streams"]] == [ORDERS]
    shop.passes("backup", nats_backup_dir=str(tmp_path / "backups"), nats_verify_allow_unreachable=True)


def test_a_restore_brings_back_a_lost_stream_and_verifies_its_link_but_not_in_check_mode(backed_up):
    lose(backed_up, ORDERS)
    played = backed_up.passes("restore", check=True, nats_restore_streams=ORDERS)
    assert (played.changed, backed_up.sites.writes) == (True, [])
    assert "Nothing is verified in check mode" in played.text
    played = backed_up.passes("restore", nats_restore_streams=ORDERS)
    assert backed_up.sites.numbers(ORDERS) == [1, 2, 3]
    assert "orders caught_up" in played.text


def test_a_failed_restore_fails_the_play_at_its_end(backed_up):
    lose(backed_up, ORDERS)
    backed_up.sites.refuse("hub/A STREAM.RESTORE")
    played = backed_up.play("restore", nats_restore_streams=ORDERS)
    assert "the server refused." in played.failure
    assert played.tasks[-2:] == ["show", "fail"]
    assert "nats_verify" in played.stats


@pytest.mark.parametrize(
    ("name", "variables", "message"),
    [
        ("backup", {}, "nats_backup_dir is not set"),
        ("restore", {}, "nats_restore_streams is not set"),
        ("restore", {"nats_restore_streams": "hub/A/ORDER"}, f"Did you mean '{ORDERS}'"),
        ("restore", {"nats_restore_streams": ORDERS, "limit": ["edge"]}, "is outside this run"),
        ("restore", {"nats_restore_streams": f"{ORDERS},edge/L/ORDERS", "nats_restore_from": "one"}, "Name one."),
        (
            "restore",
            {"nats_restore_streams": ORDERS, "nats_restore_from": "one", "nats_restore_before": "2026-01-01T00:00:00Z"},
            "both choose a backup",
        ),
    ],
)
def test_a_backup_or_restore_that_is_not_clear_says_what_to_set(new_shop, name, variables, message):
    assert message in new_shop.play(name, **variables).failure


def test_a_checkpoint_saves_each_consumers_position_once_and_fails_while_the_standby_is_offline(new_shop):
    new_shop.topology["links"]["orders"]["mode"] = "standby"
    new_shop.topology["consumers"] = {f"{ORDERS}/billing": {"deliver_policy": "all"}}
    new_shop.passes("deploy", skip_tags=["nats_verify"])
    new_shop.sites.publish("hub/A", "orders.new", 3)
    for key in ("ack_floor", "delivered"):
        new_shop.sites.stream(ORDERS).consumers["billing"][key].update(stream_seq=2, consumer_seq=2)
    assert new_shop.passes("checkpoint").text == "saved orders billing at 2"
    again = new_shop.passes("checkpoint")
    assert (again.text, again.changed) == ("unchanged orders billing at 2", False)
    new_shop.sites.offline = {"edge"}
    assert new_shop.play("checkpoint").failure == "There is no new checkpoint for orders."


@pytest.fixture
def without_copy(estate_of):
    """An edge's stream with the durable of a link whose copy at the hub is lost."""
    topology = {"sites": hub_and_leaves(["edge"])}
    add_link(topology, "up", "edge/L", "hub/A", consumer="durable")
    estate = estate_of(topology)
    estate.passes("deploy", skip_tags=["nats_verify"])
    (durable,) = estate.sites.stream("edge/L/O-up").consumers.values()
    durable["push_bound"] = False
    lose(estate, "hub/A/C-up")
    return estate


def test_a_cleanup_keeps_the_durable_of_a_link_that_is_still_declared(without_copy):
    played = without_copy.passes("cleanup", nats_cleanup_delete=True)
    assert "Its link is still in the topology." in played.text
    assert without_copy.sites.writes == []


def test_a_cleanup_lists_an_orphan_and_deletes_it_only_on_request_and_outside_check_mode(without_copy):
    del without_copy.topology["links"]["up"]
    consumers = without_copy.sites.stream("edge/L/O-up").consumers
    listed = without_copy.passes("cleanup")
    assert listed.text.startswith("orphan edge/L/O-up/")
    assert (listed.changed, listed.lines[-1]) == (False, "Pass -e nats_cleanup_delete=true to delete the orphans.")
    without_copy.passes("cleanup", check=True, nats_cleanup_delete=True)
    assert len(consumers) == 1
    played = without_copy.passes("cleanup", nats_cleanup_delete=True)
    assert (played.changed, played.stats["nats_cleanup"]["deleted"], consumers) == (True, True, {})


def test_a_cleanup_deletes_nothing_while_the_hub_does_not_answer(without_copy):
    del without_copy.topology["links"]["up"]
    without_copy.sites.offline = {"hub"}
    assert "hub/A: it refused the connection." in without_copy.play("cleanup", nats_cleanup_delete=True).failure
    assert without_copy.sites.writes == []


def test_a_restore_lists_the_whole_account_no_more_often_for_many_streams_than_for_one(estate_of, tmp_path):
    names = [f"hub/A/S{number}" for number in range(12)]
    estate = estate_of({"sites": hub_and_leaves([]), "streams": {name: {"allow": "recreate"} for name in names}})
    estate.variables["nats_backup_dir"] = str(tmp_path / "backups")
    estate.passes("deploy")
    estate.passes("backup")
    run = estate.sites.run
    listings = []

    def counting(jobs, hold=None):
        listings.extend(job for job in jobs if isinstance(job.work, AccountQuery) and job.work.streams is None)
        return run(jobs, hold)

    estate.sites.run = counting
    counts = []
    for some in (names[:1], names[1:]):
        listings.clear()
        estate.passes("restore", nats_restore_streams=some)
        counts.append(len(listings))
    assert estate.sites.writes.count("hub/A STREAM.RESTORE.S11") == 1
    assert 0 < counts[0] == counts[1]
