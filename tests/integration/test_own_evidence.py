"""A link passes on its own evidence, and a dead one is named with its own cause."""

import time

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._client.dispatch import Dispatcher
from tests.support.client import Publisher
from tests.support.topologies import add_link, hub_and_leaves
from tools.loopback import wait_for
from tools.servers import NEWEST

VERSIONS = [NEWEST, pytest.param("2.14.6", marks=pytest.mark.matrix)]


def one_leaf(estate, version=NEWEST):
    estate.topology = {"sites": hub_and_leaves(["one"])}
    for site in ("hub", "one"):
        estate.host(site, version)
    return estate.topology


def outcomes(links):
    return {name: (link["ok"], link["verdict"], link["cause"]) for name, link in links.items()}


@pytest.mark.parametrize("version", VERSIONS)
def test_dead_links_fail_beside_a_steady_workqueue_link_which_is_caught_up(direct, version):
    topology = one_leaf(direct, version)
    add_link(topology, "steady", "one/L", "hub/A", "workqueue")
    add_link(topology, "large", "one/L", "hub/A")
    add_link(topology, "paused", "one/L", "hub/A", consumer="durable")
    topology["streams"]["hub/A/C-large"]["max_msg_size"] = 1024
    direct.start()
    direct.converge()
    leaf, hub = direct.client("one/L"), direct.client("hub/A")
    for name in ("large", "paused"):
        leaf.publish(f"{name}.x", 10, size=100)
        hub.wait_for_count(f"C-{name}", 10)
    (durable,) = leaf.consumers("O-paused")
    leaf.api(f"CONSUMER.PAUSE.O-paused.{durable}", {"pause_until": "2100-01-01T00:00:00Z"})
    leaf.publish("large.x", 1, size=2000)
    for name in ("large", "paused"):
        leaf.publish(f"{name}.x", 100, size=100)
    publisher = Publisher(leaf, "steady.x", size=100, pause=0.1)
    hub.wait_for_more("C-steady", 5)

    started = time.monotonic()
    links = direct.verify(allow_progressing=False)
    assert time.monotonic() - started < 30
    assert outcomes(links) == {
        "steady": (True, "caught_up", ""),
        "large": (False, "stalled", "message_too_large"),
        "paused": (False, "stalled", "durable_paused"),
    }
    assert "message 11, which has 2000 bytes" in links["large"]["reason"]
    hub.wait_for_count("C-steady", publisher.stop())
    assert (hub.count("C-large"), hub.count("C-paused")) == (10, 10)


@pytest.mark.matrix
@pytest.mark.parametrize(
    ("on_host", "verdict"), [(["one"], "caught_up"), (["hub"], "caught_up"), (["hub", "one"], "connected")]
)
def test_a_steady_workqueue_link_passes_within_seconds_from_its_hosts(estate, on_host, verdict):
    """Between two such sites, no probe can show that flow control crosses."""
    topology = one_leaf(estate)
    add_link(topology, "steady", "one/L", "hub/A", "workqueue")
    for site in on_host:
        topology["sites"][site]["run_on"] = "host"
    estate.deploy()
    publisher = Publisher(estate.client("one/L"), "steady.x", size=100, pause=0.1)
    estate.play("verify", nats_verify_allow_progressing=False, nats_verify_timeout="300s")
    assert (estate.verdicts, estate.report["seconds"] < 100) == ({"steady": verdict}, True)
    estate.client("hub/A").wait_for_count("C-steady", publisher.stop())


@pytest.mark.parametrize("on_hosts", [True, pytest.param(False, marks=pytest.mark.matrix)])
def test_a_leaf_that_holds_on_to_a_dead_hub_node_is_a_black_hole(direct, monkeypatch, on_hosts):
    topology = one_leaf(direct)
    add_link(topology, "up", "one/L", "hub/A")
    add_link(topology, "queue", "one/L", "hub/A", "workqueue")
    add_link(topology, "down", "hub/A", "one/L", "workqueue")
    direct.start()
    direct.converge()
    hub = direct.client("hub/A")
    wait_for(lambda: hub.stream("C-up")["sources"][0]["active"] >= 0)
    monkeypatch.setattr(Dispatcher, "runs_on_host", lambda _self, _site: on_hosts)
    direct.relays["one"].lose_the_hub()
    wait_for(lambda: not direct.monitor("hub", "leafz")["leafs"])
    links = direct.verify(timeout=0)
    assert direct.monitor("one", "leafz")["leafs"]
    assert {(link["ok"], link["cause"], len(link["missing"])) for link in links.values()} == {(False, "black_hole", 0)}


@pytest.mark.parametrize(
    ("version", "retention"),
    [
        (NEWEST, "limits"),
        pytest.param(NEWEST, "workqueue", marks=pytest.mark.matrix),
        pytest.param("2.14.6", "limits", marks=pytest.mark.matrix),
    ],
)
def test_what_a_filter_that_was_set_by_hand_left_out_is_reported_and_then_copied(direct, version, retention):
    add_link(one_leaf(direct, version), "up", "one/L", "hub/A", retention, consumer="durable")
    direct.start()
    direct.converge()
    leaf, hub = direct.client("one/L"), direct.client("hub/A")
    leaf.publish("up.x", 10, size=100)
    hub.wait_for_count("C-up", 10)
    (name,) = leaf.consumers("O-up")
    wait_for(lambda: not leaf.consumers("O-up")[name]["num_ack_pending"])
    config = leaf.consumers("O-up")[name]["config"]
    edited = {"stream_name": "O-up", "config": {**config, "filter_subject": "up.other"}}
    leaf.api(f"CONSUMER.CREATE.O-up.{name}", edited)
    leaf.publish("up.x", 100, size=100, first=10)

    link = direct.verify()["up"]
    assert (link["verdict"], link["cause"], link["skipped"]) == ("incomplete", "durable_filter", 100)
    assert not direct.converge().unfinished
    hub.wait_for_count("C-up", 110)
    assert hub.numbers("C-up") == list(range(110))
    assert outcomes(direct.verify()) == {"up": (True, "caught_up", "")}
    assert not direct.converge().changes


def test_a_fenced_old_primary_is_said_to_wait_for_the_switch(direct):
    link = {"from": "hub/A/ALL", "to": "one/L/ALL", "mode": "standby"}
    streams = {"hub/A/ALL": {"subjects": ["orders.>"]}, "one/L/ALL": {}}
    one_leaf(direct).update(streams=streams, links={"dr": link})
    direct.start()
    direct.converge()
    direct.client("hub/A").publish("orders.x", 10)
    direct.client("one/L").wait_for_count("ALL", 10)
    direct.relays["one"].cut()
    direct.client("hub/A").publish("orders.x", 5, first=10)
    direct.kill("hub")
    direct.relays["one"].mend()
    link["primary"] = "copy"
    direct.converge()
    direct.restart("hub")
    direct.wait_for_leaf("one")
    assert "hub/A/ALL is not fenced yet" in direct.verify()["dr"]["reason"]

    assert direct.converge().unfinished
    found = direct.verify()["dr"]
    assert (found["ok"], found["cause"]) == (False, "switch_unfinished")
    assert "hub/A/ALL is fenced. The link waits for it to become the mirror of one/L/ALL." in found["reason"]
