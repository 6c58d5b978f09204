"""One definition for many edges, some of them new, offline, out of sight or retired."""

import pytest

from tests.support.client import LOAD, Publisher
from tests.support.topologies import add_link, fleet, hub_and_leaves
from tools.loopback import wait_for


def verdicts(estate):
    return {
        (link["name"], link["from" if link["name"] == "collect" else "to"].split("/")[0]): link["verdict"]
        for link in estate.report["links"]
    }


@pytest.mark.matrix
def test_a_new_edge_a_rotated_login_and_a_retirement_touch_one_edge_each(estate):
    fleet(estate, "s1", "s2")
    estate.deploy()
    before = estate.leaf_ids("hub"), estate.config("s1").read_text()
    estate.host("s3.example", group="stores")
    estate.deploy("--limit", "hub,s3.example")
    assert verdicts(estate) == {("collect", "s3_example"): "caught_up", ("spread", "s3_example"): "caught_up"}
    connections = estate.leaf_ids("hub")
    assert ({user: connections[user] for user in before[0]}, estate.config("s1").read_text()) == before

    hub = estate.client("hub/A")
    edges = {
        site: estate.client(f"{site}/SHOP", host)
        for site, host in (("s1", "s1"), ("s2", "s2"), ("s3_example", "s3.example"))
    }
    for site, edge in edges.items():
        edge.publish(f"sales.{site}")
        hub.publish(f"orders.{site}")
    hub.wait_for_count("SALES", 3 * LOAD)
    for site, edge in edges.items():
        edge.wait_for_count("IN", LOAD)
        assert {subject for subject, _published, _number in edge.stored("IN")} == {f"orders.{site}"}

    estate.variables["nats_credentials"] = {"rotations": {"s1/SHOP": 1}}
    estate.topology["sites"]["stores"]["retired"] = ["s2"]
    estate.deploy()
    after = estate.leaf_ids("hub")
    assert after.keys() == {"leaf-s1.SHOP", "leaf-s3_example.SHOP"}
    assert after["leaf-s1.SHOP"] != connections["leaf-s1.SHOP"]
    assert after["leaf-s3_example.SHOP"] == connections["leaf-s3_example.SHOP"]
    assert (len(hub.stream("SALES")["sources"]), len(hub.consumers("ORDERS")), hub.count("SALES")) == (2, 2, 3 * LOAD)
    assert "s2" not in estate.config("hub").read_text()


@pytest.mark.matrix
def test_an_edge_that_is_offline_or_outside_the_slice_keeps_everything(estate):
    fleet(estate, "s1", "s2", "s3")
    for site in estate.topology["sites"].values():
        site["subject_format"] = "v2"
    estate.deploy()
    hub, written = estate.client("hub/A"), estate.config("hub").read_text()
    estate.variables["nats_jetstream_prune"] = True
    estate.absent = {"s3"}
    online = estate.take_offline("s2")
    run = estate.deploy(ok=False)
    assert not run.changed
    assert verdicts(estate) == {
        (link, site): verdict
        for link in ("collect", "spread")
        for site, verdict in (("s1", "caught_up"), ("s2", "unreachable"))
    }
    assert estate.config("hub").read_text() == written

    estate.topology["links"]["spread"]["state"] = "absent"
    estate.deploy(nats_verify_allow_unreachable=True)
    text = estate.config("hub").read_text()
    assert [f"DELIVER.{site}.SHOP.IN" in text for site in ("s1", "s2", "s3")] == [False, True, True]
    assert sorted(name[:2] for name in hub.consumers("ORDERS")) == ["s2", "s3"]
    assert len(hub.stream("SALES")["sources"]) == 3

    estate.hosts["s2"], estate.absent = online, set()
    estate.deploy(nats_verify_timeout=150)
    assert (hub.consumers("ORDERS"), "SHOP.IN" in estate.config("hub").read_text()) == ({}, False)
    for site in ("s2", "s3"):
        estate.client(f"{site}/SHOP").publish(f"sales.{site}")
    hub.wait_for_count("SALES", 2 * LOAD)


def test_a_site_can_run_its_client_on_its_host(estate):
    topology = estate.topology = {"sites": hub_and_leaves(["one"])}
    topology["sites"]["one"]["run_on"] = "host"
    # The controller cannot use this address, so only a client on the host gets through.
    estate.host("one", nats_server_address="one.invalid")
    add_link(topology, "up", "one/INNER", "hub/B", "workqueue")
    add_link(topology, "down", "hub/A", "one/L")
    estate.deploy()
    estate.client("one/INNER").publish("up.x")
    estate.client("hub/B").wait_for_count("C-up", LOAD)
    estate.edit_config("hub", lambda text: text.replace('"$JS.FC.O-down.*.*"', '"nothing"'))
    estate.kick_leaves("hub", "hub")
    wait_for(lambda: estate.leaf_ids("hub"))
    estate.play("verify", ok=False)
    assert estate.verdicts == {"down": "stalled", "up": "caught_up"}
    assert [entry["purpose"] for entry in estate.links["down"]["missing"]] == ["flow_control"]


@pytest.mark.matrix
def test_a_retired_edge_acknowledges_nothing_that_does_not_arrive(estate):
    fleet(estate, "s1", "s2")
    estate.deploy()
    hub, edge = estate.client("hub/A"), estate.client("s2/SHOP")
    publisher = Publisher(edge, "sales.s2", pause=0.005, attempts=10**6)
    wait_for(lambda: publisher.sent > LOAD)
    estate.topology["sites"]["stores"]["retired"] = ["s2"]
    retired = estate.deploy()
    acknowledged = publisher.abandon()
    assert any("s2/SHOP/OUT" in line and "takes no more messages" in line for line in retired.changes)
    assert hub.numbers("SALES") == list(range(acknowledged))
    assert not edge.consumers("OUT")
    again = estate.deploy()
    assert not again.changed, again.output

    estate.topology["sites"]["stores"]["retired"] = []
    estate.deploy()
    edge.publish("sales.s2", 5, first=acknowledged)
    hub.wait_for_count("SALES", acknowledged + 5)
    assert hub.numbers("SALES") == list(range(acknowledged + 5))
