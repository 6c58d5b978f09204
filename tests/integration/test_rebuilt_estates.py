"""The playbooks on an estate whose disks die, whose edges retire, and whose names change."""

import shutil

import pytest

from tests.support import ansible
from tests.support.client import LOAD
from tests.support.topologies import add_link, fleet, hub_and_leaves
from tools.loopback import wait_for


def wipe(estate, host):
    estate.kill(host)
    shutil.rmtree(estate.directory / host)


def histories(estate):
    return {(link["from"], link["to"]): link["history"] for link in estate.report["links"]}


@pytest.mark.parametrize(
    ("limit", "run_on"), [("s1", "controller"), pytest.param("all", "host", marks=pytest.mark.matrix)]
)
def test_an_edge_whose_disk_died_is_simply_deployed(estate, limit, run_on):
    fleet(estate, "s1", "s2")
    estate.topology["sites"]["stores"]["run_on"] = run_on
    del estate.topology["links"]["spread"]
    for host in ("hub", "s1", "s2"):
        estate.host(host, "2.14.6")
    estate.deploy()
    hub = estate.client("hub/A")
    for site in ("s1", "s2"):
        estate.client(f"{site}/SHOP").publish(f"sales.{site}", 100)
        hub.wait_for_count("SALES", 100 if site == "s1" else 200)
    wipe(estate, "s1")
    run = estate.deploy("--limit", limit, nats_verify_timeout=150)
    assert "s1/SHOP/OUT is missing, and is created at sequence 101" in " ".join(run.output.split())
    estate.client("s1/SHOP").publish("sales.s1", first=100)
    estate.play("verify", nats_verify_on_gap="fail")
    assert [n for subject, _, n in hub.stored("SALES") if subject == "sales.s1"] == list(range(100 + LOAD))
    assert set(histories(estate).values()) == {"whole"}


@pytest.mark.matrix
def test_a_hub_is_rebuilt_in_slices(estate):
    fleet(estate, "s1", "s2")
    estate.topology["streams"]["stores/SHOP/OUT"]["retention"] = "limits"
    estate.topology["links"]["collect"]["consumer"] = "durable"
    for host in ("hub", "s1", "s2"):
        estate.host(host, "2.14.6")
    estate.deploy()
    edges = {site: estate.client(f"{site}/SHOP") for site in ("s1", "s2")}
    for site, edge in edges.items():
        edge.publish(f"sales.{site}", 50)
        estate.client("hub/A").publish(f"orders.{site}", 20)
    estate.play("verify")
    wipe(estate, "hub")
    estate.deploy("--limit", "hub,s1", nats_verify_timeout=150)
    hub = estate.client("hub/A")
    # The edge outside the slice is the one whose copy has come furthest.
    assert hub.stream("ORDERS")["config"]["first_seq"] == 41
    hub.publish("orders.s2", 5, first=20)
    estate.deploy("--limit", "hub,s2", nats_verify_timeout=150)
    for site, edge in edges.items():
        edge.publish(f"sales.{site}", first=50)
    estate.play("verify", nats_verify_on_gap="fail")
    for site in edges:
        assert [n for subject, _, n in hub.stored("SALES") if subject == f"sales.{site}"] == list(range(50 + LOAD))
    assert edges["s2"].numbers("IN") == list(range(25))


@pytest.mark.matrix
def test_a_missing_origin_waits_for_a_copy_that_cannot_be_asked(estate):
    estate.topology = {"sites": hub_and_leaves(["one"])}
    add_link(estate.topology, "down", "hub/A", "one/L")
    estate.deploy()
    origin = estate.client("hub/A")
    origin.publish("down.x", 10)
    estate.client("one/L").wait_for_count("C-down", 10)
    online = estate.take_offline("one")
    origin.api("STREAM.DELETE.O-down")
    run = estate.deploy(ok=False)
    assert "hub/A/O-down is missing, and is not created until one can say" in " ".join(run.output.split())
    assert origin.stream("O-down") is None
    estate.hosts["one"] = online
    estate.deploy(nats_verify_timeout=150)
    origin.publish("down.x", first=10)
    estate.client("one/L").wait_for_count("C-down", 10 + LOAD)


@pytest.mark.matrix
def test_a_backlog_drains_before_its_edge_or_link_goes_and_what_stays_is_counted(estate):
    fleet(estate, "slow", "stuck", "gone", "kept")
    estate.topology["links"]["collect"]["verify"] = {"timeout": "20s"}
    estate.deploy()
    hub, edges = estate.client("hub/A"), {site: estate.client(f"{site}/SHOP") for site in ("slow", "stuck", "kept")}

    def pause(client, stream, until, name=None):
        client.api(f"CONSUMER.PAUSE.{stream}.{name or next(iter(client.consumers(stream)))}", {"pause_until": until})

    for site, count in (("slow", LOAD), ("stuck", 50)):
        pause(edges[site], "OUT", "2200-01-01T00:00:00Z")
        edges[site].publish(f"sales.{site}", count)
    pause(hub, "ORDERS", "2200-01-01T00:00:00Z", next(name for name in hub.consumers("ORDERS") if "kept" in name))
    hub.publish("orders.kept", 7)
    estate.take_offline("gone")
    estate.topology["sites"]["stores"]["retired"] = ["slow", "stuck", "gone"]
    estate.topology["links"]["spread"].update(state="absent", verify={"timeout": "2s"})
    forecast = " ".join(estate.deploy("--check").output.split())
    assert f"slow/SHOP/OUT has {LOAD} messages that hub/A/SALES lacks" in forecast
    assert "stuck/SHOP/OUT has 50 messages that hub/A/SALES lacks" in forecast
    assert "hub/A/ORDERS has 7 messages that kept/SHOP/IN lacks" in forecast

    (name,) = edges["slow"].consumers("OUT")
    config = {**edges["slow"].consumers("OUT")[name]["config"], "rate_limit_bps": 4_000_000}
    edges["slow"].api(f"CONSUMER.CREATE.OUT.{name}", {"stream_name": "OUT", "config": config})
    pause(edges["slow"], "OUT", "2000-01-01T00:00:00Z")
    output = " ".join(estate.deploy().output.split())
    assert "waiting for the backlog of collect" in output
    assert hub.numbers("SALES") == list(range(LOAD))
    assert "slow/SHOP/OUT is left" not in output
    assert "stuck/SHOP/OUT is left with 50 messages that hub/A/SALES never got" in output
    assert "hub/A/ORDERS is left with 7 messages that kept/SHOP/IN never got" in output
    assert "gone/SHOP/OUT cannot be asked" in output
    assert estate.leaf_ids("hub").keys() == {"leaf-kept.SHOP"}
    again = estate.deploy()
    assert (again.changed, "links.collect" in again.output) == (False, False)


@pytest.mark.matrix
def test_a_renamed_host_and_a_renamed_topology_keep_everything(estate):
    fleet(estate, "s1")
    estate.topology["name"] = "retail"
    estate.topology["streams"]["s1/SHOP/OUT"] = {"max_bytes": "10MiB"}
    estate.deploy()
    edge, hub = estate.client("s1/SHOP"), estate.client("hub/A")
    config = edge.stream("OUT")["config"]
    assert (config["max_bytes"], config["retention"], config["subjects"]) == (10 * 1024**2, "workqueue", ["sales.s1"])
    edge.publish("sales.s1")
    written, pid = estate.config("hub").read_text(), estate.pid("s1")
    estate.host("amsterdam", group="stores").update(estate.hosts["s1"])
    estate.absent = {"s1"}
    refusal = estate.deploy(ok=False, nats_server_allow_restart=True)
    assert "Set nats_site_name: s1 for this host" in refusal.output
    assert (refusal.changed, estate.config("hub").read_text()) == (False, written)
    estate.host("amsterdam", nats_site_name="s1")
    assert not estate.deploy().changed
    assert estate.pid("s1") == pid

    estate.topology["name"] = "shop"
    assert "add former_names: [retail]" in estate.play("jetstream", ok=False).output
    estate.topology["former_names"] = "retail"
    estate.play("jetstream")
    infos = [edge.stream("OUT"), hub.stream("SALES"), *edge.consumers("OUT").values()]
    assert {info["config"]["metadata"]["leafwright.topology"] for info in infos} == {"shop"}
    del estate.topology["former_names"]
    assert not estate.play("jetstream").changed
    assert hub.numbers("SALES") == list(range(LOAD))


def test_source_progress_tells_the_history_of_a_hand_written_link(start_server, connect, tmp_path):
    server = start_server()
    client = connect(server.url)
    client.add_stream("O", subjects=["o"])
    client.add_consumer("O", "d", ack_policy="flow_control", deliver_subject="d")
    client.add_stream("C", sources=[{"name": "O", "consumer": {"name": "d", "deliver_subject": "d"}}])
    client.publish("o")
    wait_for(lambda: client.consumers("O")["d"]["ack_floor"]["stream_seq"] == LOAD)
    client.api("CONSUMER.PAUSE.O.d", {"pause_until": "2200-01-01T00:00:00Z"})
    client.publish("o", 25, first=LOAD)
    client.api("STREAM.PURGE.O", {"keep": 5})
    client.api("CONSUMER.PAUSE.O.d", {})
    client.wait_for_count("C", LOAD + 5)
    steps = [{"leafwright.nats.source_progress": {"servers": server.url, **own}} for own in ({}, {"on_gap": "Fail"})]
    lenient, strict = ansible.tasks(tmp_path, steps)
    (link,) = lenient["links"]
    assert (link["history"], link["lost"], link["gaps"]) == ("gap", 20, [{"first": 401, "last": 420, "held": False}])
    assert strict["failed"]
    assert "20 messages (401-420). Fix:" in strict["msg"]
