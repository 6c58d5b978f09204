"""A node of nats-server 2.10 that starts without being able to send Raft messages is started again."""

import pytest

from tests.support.client import LOAD
from tools.loopback import wait_for
from tools.servers import binary

VERSION = "2.10.26"
NODES = ["hub1", "hub2", "hub3"]
STARTED_AGAIN = "No meta leader hears"


def add_node(estate, name, **variables):
    """Add a node whose binary is a script that can make its next start a mute one.

    The server's own race strikes once in dozens of starts. Routes that send no Raft message have the same effect.
    """
    home = estate.directory / name
    home.mkdir(parents=True)
    program = home / "nats-server"
    program.write_text(
        f'#!/bin/sh\ncd "{home}"\n'
        f'[ "$1" = -c ] && [ $# = 2 ] && echo >> starts && [ -e mute ] || exec "{binary(VERSION)}" "$@"\n'
        "rm mute\n"
        """sed 's/^cluster.*{/& permissions: {export: {deny: "$NRG.>"}}/' nats.conf > mute.nats.conf\n"""
        f'exec "{binary(VERSION)}" -c "{home}/mute.nats.conf"\n'
    )
    program.chmod(0o755)
    settings = {"lame_duck_grace_period": "1s", "server_tags": [name]}
    estate.host(name, nats_server_binary=str(program), nats_server_settings=settings, **variables)
    estate.topology["sites"]["hub"]["hosts"].append(name)


def cluster(estate, **variables):
    estate.topology = {
        "sites": {"hub": {"hosts": [], "accounts": ["A"]}},
        "streams": {"hub/A/ORDERS": {"subjects": ["ORDERS"], "num_replicas": 3}},
    }
    estate.variables["nats_verify_on_degraded"] = "fail"
    for name in NODES:
        add_node(estate, name, **variables)


def mute_next_start(estate, name):
    (estate.directory / name / "mute").touch()


def starts(estate, name):
    return len((estate.directory / name / "starts").read_text())


def leader_of_orders(estate):
    accounts = estate.monitor("hub2", "jsz?acc=A&streams=true")["account_details"]
    (stream,) = (stream for stream in accounts[0]["stream_detail"] if stream["name"] == "ORDERS")
    return stream["cluster"].get("leader")


def assert_whole_without(estate, stopped):
    """The stream takes a message without this node, so both of the others have a vote."""
    estate.kill(stopped)
    client = estate.client("hub/A", "hub2")
    wait_for(lambda: leader_of_orders(estate) not in (None, stopped), "a new leader", 60)
    client.publish("ORDERS", 1, first=LOAD)
    assert client.numbers("ORDERS") == list(range(LOAD + 1))


@pytest.mark.parametrize("forks", ["5", pytest.param("1", marks=pytest.mark.matrix)])
def test_a_mute_node_of_a_new_cluster_is_started_again(estate, forks):
    cluster(estate)
    mute_next_start(estate, "hub2")
    run = estate.deploy_as_planned("--forks", forks)
    assert f"{STARTED_AGAIN} hub2" in run.output
    assert (estate.report["sites"][0]["can_lose"], starts(estate, "hub2") > 1) == (1, True)


@pytest.mark.matrix
@pytest.mark.parametrize("rolling", [True, False])
def test_a_node_that_is_mute_after_its_restart_is_started_again(estate, rolling):
    cluster(estate, nats_server_allow_restart=True, nats_server_rolling=rolling)
    estate.deploy()
    estate.client("hub/A").publish("ORDERS")
    mute_next_start(estate, "hub2")
    for name in NODES:
        estate.hosts[name]["nats_server_settings"]["max_subscriptions"] = 10_000
    assert f"{STARTED_AGAIN} hub2" in estate.deploy_as_planned().output
    assert not estate.deploy().changed
    assert_whole_without(estate, "hub1")


@pytest.mark.matrix
def test_a_cluster_whose_majority_starts_mute_gets_a_leader(estate):
    cluster(estate)
    mute_next_start(estate, "hub1")
    mute_next_start(estate, "hub3")
    estate.deploy()
    assert estate.report["sites"][0]["can_lose"] == 1


@pytest.mark.matrix
def test_a_mute_node_that_joins_is_started_again(estate):
    cluster(estate)
    estate.deploy()
    estate.client("hub/A").publish("ORDERS")
    add_node(estate, "hub4")
    estate.topology["sites"]["hub"]["retired"] = ["hub3"]
    mute_next_start(estate, "hub4")
    assert f"{STARTED_AGAIN} hub4" in estate.deploy().output
    assert_whole_without(estate, "hub1")


@pytest.mark.matrix
def test_a_mute_node_that_alone_holds_a_memory_stream_is_left_running(estate):
    cluster(estate)
    estate.topology["streams"]["hub/A/CACHE"] = {"storage": "memory", "placement": {"tags": ["hub2"]}}
    estate.deploy()
    before = starts(estate, "hub2")
    estate.kill("hub2")
    mute_next_start(estate, "hub2")
    assert "A restart empties CACHE" in " ".join(estate.deploy(ok=False).output.split())
    assert (starts(estate, "hub2"), bool(estate.pid("hub2"))) == (before + 1, True)
