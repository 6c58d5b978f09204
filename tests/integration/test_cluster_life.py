"""A cluster grows, shrinks and has nodes replaced under traffic. No message is lost, and no consumer starts over."""

import itertools
import random
import subprocess

import pytest

from tests.support.busy_cluster import BusyCluster
from tests.support.killing import killed_in_task

pytestmark = pytest.mark.matrix


@pytest.fixture
def busy(estate):
    clusters = []

    def start(version, **options):
        clusters.append(BusyCluster(estate, version, **options))
        clusters[-1].start()
        return clusters[-1]

    yield start
    for cluster in clusters:
        cluster.close()


def change(cluster, *expected_nodes):
    """Deploy under an approved plan, and require its lines for nodes and a healthy cluster afterwards."""
    estate = cluster.estate
    path = str(estate.directory / "plan.json")
    planned = estate.play("plan", nats_plan_file=path)
    run = estate.deploy(nats_approved_plan=path, nats_verify_on_degraded="fail")
    print("\n".join(run.changes))
    for played in (planned, run):
        assert sorted(" ".join(line.split()[:3]) for line in played.changes if " node " in line[:8]) == [
            *expected_nodes
        ]
        assert "nats-route://" not in played.output
    cluster.check_members()
    hub = next(site for site in estate.report["sites"] if site["name"] == "hub")
    assert (hub["can_lose"], hub["strays"], hub["under_replicated"]) == (1, [], [])


def live_a_whole_life(cluster):
    estate = cluster.estate
    cluster.add("hub4", is_solo=True)
    cluster.add("hub5")
    change(cluster, "+ node hub/hub4", "+ node hub/hub5")
    assert not cluster.held_by("hub4") and not cluster.held_by("hub5")

    assert estate.play("rebalance", "--check").changes
    assert not cluster.held_by("hub4") and not cluster.held_by("hub5")
    print(estate.play("rebalance").output[-2500:])
    cluster.check_members()
    replicated = [
        sum("/" not in name and bool(one.get("replicas")) for name, one in cluster.held_by(node).items())
        for node in cluster.members
    ]
    assert sorted(replicated) == [2, 2, 2, 3, 3]
    again = estate.play("rebalance")
    assert not again.changed, again.output

    cluster.retire("hub1", "hub2")
    change(cluster, "- node hub/hub1", "- node hub/hub2")
    command = [estate.hosts["hub1"]["nats_server_binary"], "-c", estate.config("hub1")]
    assert "this_node_is_retired" in subprocess.run(command, capture_output=True, text=True, timeout=20).stderr

    cluster.retire("hub4")
    cluster.add("hub6", is_solo=True)
    change(cluster, "+ node hub/hub6", "- node hub/hub4")

    dead = cluster.holding_nothing_alone()[0]
    estate.take_offline(dead)
    cluster.retire(dead)
    cluster.add("hub7")
    change(cluster, "+ node hub/hub7", f"- node hub/{dead}")
    assert not estate.deploy().changed

    print(cluster.check_messages())
    cluster.check_any_node_can_stop()


@pytest.mark.parametrize("version", ["2.10.26", "2.14.6", "2.15.1"])
def test_each_message_arrives_once_through_a_clusters_whole_life(busy, version):
    live_a_whole_life(busy(version, megabytes=200))


@pytest.mark.parametrize("site", [{"auth": "operator"}, {"run_on": "host"}], ids=["operator", "host"])
def test_the_same_holds_in_operator_mode_and_with_the_client_on_a_host(busy, site):
    live_a_whole_life(busy("2.14.6", megabytes=8, **site))


def test_a_kill_in_each_task_of_a_replacement_is_completed_by_the_next_run(busy):
    """Each round replaces the node that holds the streams with one replica."""
    cluster = busy("2.14.6", megabytes=8)
    estate = cluster.estate
    rng = random.Random(0)
    solo = "hub1"
    tasks = []
    # The tasks before the first join write nothing.
    for number in itertools.count(5):
        cluster.retire(solo)
        solo = f"new{number}"
        cluster.add(solo, is_solo=True)
        # The task that follows the closing drains the node, which takes longer than any other.
        task = killed_in_task(estate, number, rng.uniform(4, 9) if tasks and "Close" in tasks[-1] else rng.random())
        estate.deploy(nats_verify_on_degraded="fail")
        cluster.check_members()
        tasks.append(task)
        estate.absent.update(cluster.retired)
        if not task or "Write the config" in task:
            break
    for step in ("Start a node", "Close retired", "Stop a retired", "Write the config"):
        assert any(step in task for task in tasks), tasks
    assert not estate.deploy().changed
    cluster.check_messages()


def test_a_killed_rebalance_is_completed_by_the_next(busy):
    cluster = busy("2.15.1", megabytes=8)
    cluster.add("hub4", is_solo=True)
    cluster.add("hub5")
    cluster.estate.deploy()
    assert killed_in_task(cluster.estate, 0, 4, playbook="rebalance")
    assert cluster.estate.play("rebalance").changed
    assert not cluster.estate.play("rebalance").changed
    cluster.estate.play("verify", nats_verify_on_degraded="fail")
    cluster.check_members()
    cluster.check_messages()
