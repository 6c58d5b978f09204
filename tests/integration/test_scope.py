"""A run changes nothing outside itself, and knows of those who are outside."""

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._workflows import converge
from tests.support.client import LOAD
from tests.support.estate import derived_password
from tests.support.topologies import add_link, fleet, hub_and_leaves
from tools.loopback import wait_for

pytestmark = pytest.mark.matrix


@pytest.mark.parametrize("kind", ["durable", "managed"])
def test_a_member_that_the_inventory_lacks_keeps_its_waiting_messages(estate, kind):
    fleet(estate, "s1", "s2")
    topology = estate.topology
    del topology["links"]["collect"]
    topology["streams"]["hub/A/ORDERS"]["retention"] = "interest"
    topology["links"]["spread"]["consumer"] = kind
    estate.deploy()
    hub = estate.client("hub/A")
    estate.kill("s2")
    hub.publish("orders.s2", 50)
    estate.absent = {"s2"}
    for entry in (
        topology["links"]["spread"],
        topology["streams"]["hub/A/ORDERS"],
        topology["streams"]["stores/SHOP/IN"],
    ):
        entry["state"] = "absent"
    for playbook in ("jetstream", "deploy"):
        output = " ".join(estate.play(playbook).output.split())
        assert "hub/A/ORDERS stays for now: it is linked with s2" in output
        assert (hub.count("ORDERS"), len(hub.consumers("ORDERS"))) == (50, 1)


@pytest.mark.parametrize("hub_runs", [True, False])
def test_a_hub_that_lost_its_config_keeps_the_members_that_its_streams_know(estate, hub_runs):
    fleet(estate, "s1", "s2")
    estate.deploy()
    written = estate.config("hub").read_text()
    if not hub_runs:
        estate.kill("hub")
    estate.config("hub").unlink()
    estate.absent = {"s2"}
    estate.deploy(nats_verify_timeout=150, nats_server_allow_restart=True)
    assert estate.config("hub").read_text() == written
    assert [link["from"] for link in estate.report["skipped"]] == ["s2/SHOP/OUT", "hub/A/ORDERS"]
    wait_for(lambda: "leaf-s2.SHOP" in estate.leaf_ids("hub"))
    estate.client("s2/SHOP").publish("sales.s2")
    estate.client("hub/A").wait_for_count("SALES", LOAD, timeout=150)


def test_nats_hosts_bounds_writes_and_pruning(estate):
    estate.topology = {"sites": {name: {"hosts": [name], "accounts": ["A"]} for name in "ab"}}
    estate.topology["streams"] = {f"{name}/A/OLD": {} for name in "ab"}
    estate.deploy()
    estate.topology["streams"] = {f"{name}/A/NEW": {} for name in "ab"}

    def streams():
        return [estate.client(f"{name}/A").api("STREAM.NAMES")["streams"] for name in "ab"]

    estate.play("jetstream", nats_hosts="a", nats_jetstream_prune=True)
    assert streams() == [["NEW"], ["OLD"]]
    estate.play("jetstream", nats_hosts="localhost", nats_jetstream_prune=True)
    assert streams() == [["NEW"], ["NEW"]]


def test_a_copy_that_is_handed_to_another_topology_keeps_the_first_ones_link(estate):
    one = estate.topology = {"name": "one", "sites": {"hub": {"hosts": ["hub"], "accounts": ["A"]}}}
    add_link(one, "feed", "hub/A", "hub/A")
    estate.deploy()
    one["streams"]["hub/A/C-feed"]["managed"] = False
    client = estate.client("hub/A")
    config = client.stream("C-feed")["config"]
    del config["metadata"]["leafwright.topology"]
    client.api("STREAM.UPDATE.C-feed", config)
    estate.topology = {"name": "two", "sites": one["sites"], "streams": {"hub/A/C-feed": {"max_age": "30d"}}}
    estate.play("jetstream", nats_jetstream_prune=True)
    assert client.stream("C-feed")["config"]["metadata"]["leafwright.topology"] == "two"
    estate.topology = one
    client.publish("feed.x")
    assert not estate.deploy().changed
    assert client.numbers("C-feed") == list(range(LOAD))


def test_two_runs_that_each_add_a_source_keep_both(direct, monkeypatch):
    topology = direct.topology = {"sites": hub_and_leaves(), "streams": {"hub/A/ALL": {}}, "links": {}}
    for edge in ("one", "two"):
        topology["streams"][f"{edge}/L/OUT"] = {"subjects": [edge]}
        topology["links"][edge] = {"from": f"{edge}/L/OUT", "to": "hub/A/ALL"}
    direct.start()
    direct.converge(["hub"])
    carry_out = converge.carry_out_with_way_back

    def overtaken(*arguments):
        monkeypatch.undo()
        direct.converge(["hub", "two"])
        carry_out(*arguments)

    monkeypatch.setattr(converge, "carry_out_with_way_back", overtaken)
    direct.converge(["hub", "one"])
    for edge in ("one", "two"):
        direct.client(f"{edge}/L").publish(edge)
    direct.client("hub/A").wait_for_count("ALL", 2 * LOAD)


def test_a_new_secret_leaves_an_edge_outside_the_run_working(estate):
    fleet(estate, "s1", "s2")
    estate.deploy()
    old, written = estate.variables["nats_secret"], estate.config("hub").read_text()
    away = estate.client("s2/SHOP")
    estate.variables["nats_secret"] = "a new secret, long and random enough"
    for limit in ("hub,s1", "s1"):
        assert "Set nats_secret_previous" in " ".join(estate.deploy("--limit", limit, ok=False).output.split())
    assert estate.config("hub").read_text() == written

    estate.variables["nats_secret_previous"] = old
    connection = estate.leaf_ids("hub")["leaf-s2.SHOP"]
    output = estate.deploy("--limit", "hub,s1", "--diff", nats_verify_timeout=150).output
    assert derived_password("leaf/s2/SHOP/0", old) not in output
    assert estate.leaf_ids("hub")["leaf-s2.SHOP"] == connection
    assert derived_password("leaf/s1/SHOP/0", old) not in estate.config("hub").read_text()
    away.publish("sales.s2")
    estate.client("hub/A").wait_for_count("SALES", LOAD)
    estate.play("verify")
    assert not estate.deploy("--limit", "hub").changed
    assert "nats_secret_previous" in estate.deploy("--limit", "hub", ok=False, nats_secret_previous="").output

    estate.deploy(nats_verify_timeout=150)
    del estate.variables["nats_secret_previous"]
    assert not estate.deploy("--limit", "hub").changed
    assert derived_password("leaf/s2/SHOP/0", old) not in estate.config("hub").read_text()
