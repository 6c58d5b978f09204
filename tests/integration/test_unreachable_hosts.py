"""A deploy that cannot reach a host says how to go on, and that way works."""

import re

import pytest

from tests.support.client import LOAD
from tests.support.topologies import add_link, hub_and_leaves
from tools.loopback import free_port

pytestmark = pytest.mark.matrix
NODES = ["hub1", "hub2", "hub3"]


def advised_limit(run):
    return re.search(r"add --limit '([^']+)'", " ".join(run.output.split()))[1]


@pytest.mark.parametrize("run_on", ["controller", "host"])
def test_a_cluster_is_deployed_without_the_host_that_is_down(estate, run_on):
    estate.topology = {"sites": hub_and_leaves(["one"])}
    estate.topology["sites"]["hub"].update(hosts=NODES, run_on=run_on)
    estate.variables["nats_verify_timeout"] = 150
    estate.deploy()
    online = estate.take_offline("hub1")
    add_link(estate.topology, "up", "one/L", "hub/B")
    configs = {host: estate.config(host).read_text() for host in estate.hosts}
    refused = estate.deploy(ok=False)
    assert "hub1: it cannot be reached (" in refused.output
    assert {host: estate.config(host).read_text() for host in estate.hosts} == configs

    limit = advised_limit(refused)
    estate.deploy("--limit", limit)
    estate.client("one/L").publish("up.x")
    copy = estate.client("hub/B", "hub2")
    copy.wait_for_count("C-up", LOAD)
    restarting = {"nats_server_settings": {"max_subscriptions": 99999}, "nats_server_allow_restart": True}
    assert "the cluster is degraded" in estate.deploy("--limit", limit, ok=False, **restarting).output

    estate.hosts["hub1"] = online
    assert any(line.startswith("+ start hub1") for line in estate.deploy().changes)
    assert copy.numbers("C-up") == list(range(LOAD))
    assert not estate.deploy().changed


def test_leaves_are_deployed_while_only_ssh_to_their_hub_is_down(estate):
    estate.topology = {"sites": hub_and_leaves(["one"])}
    estate.deploy()
    estate.host("hub", ansible_connection="ssh", ansible_host="127.0.0.1", ansible_port=free_port())
    estate.topology["streams"] = {"one/L/NEW": {}}
    estate.deploy("--limit", advised_limit(estate.deploy(ok=False)))
    assert estate.client("one/L").count("NEW") == 0


def test_an_edge_that_is_a_cluster_is_deployed_without_the_host_that_is_down(estate):
    estate.topology = {"sites": hub_and_leaves(["one"])}
    estate.topology["sites"]["one"]["hosts"] = ["one1", "one2", "one3"]
    estate.deploy()
    estate.take_offline("one1")
    estate.topology["streams"] = {"one/L/NEW": {}}
    estate.deploy("--limit", advised_limit(estate.deploy(ok=False)))
    assert estate.client("one/L", "one2").count("NEW") == 0
