"""Nodes that die, stray or are retired: what is refused, what needs consent, and what verify says."""

import re
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.client import LOAD
from tests.support.worker import Worker
from tools.loopback import wait_for

NODES = ["hub1", "hub2", "hub3"]
VERSIONS = ["2.10.26", "2.14.6", "2.15.1"]


def add_node(estate, name, version=None, hosts=None):
    """Each node has its name as a tag, so that a test can choose where a stream lies."""
    estate.host(name, version, nats_server_settings={"lame_duck_grace_period": "1s", "server_tags": [name, "any"]})
    (estate.topology["sites"]["hub"]["hosts"] if hosts is None else hosts).append(name)


def cluster(estate, version=None, nodes=NODES, **streams):
    estate.topology = {
        "sites": {"hub": {"hosts": [], "accounts": ["A", "B"]}},
        "streams": {f"hub/A/{name}": {"subjects": [name], **config} for name, config in streams.items()},
    }
    for name in nodes:
        add_node(estate, name, version)
    return estate.topology["sites"]["hub"]


def on(node):
    return {"placement": {"tags": [node]}}


def peers(client, stream):
    info = client.stream(stream)["cluster"]
    return sorted([info["leader"], *(replica["name"] for replica in info.get("replicas", ()))])


def voters(estate, node):
    return estate.monitor(node, "jsz")["meta_cluster"]["cluster_size"]


def said(run):
    return " ".join(run.output.split())


def retag(estate, node, *tags):
    estate.hosts[node]["nats_server_settings"]["server_tags"] = [node, *tags]


def test_a_live_node_is_drained_and_what_only_a_dead_one_held_needs_consent(estate):
    site = cluster(estate, nodes=[*NODES, "hub4"], SHARED={"num_replicas": 3}, SOLO=on("solo"))
    retag(estate, "hub4", "solo")
    estate.deploy()
    client = estate.client("hub/A", "hub1")
    client.publish("SOLO")
    client.publish("SHARED")

    site["retired"] = ["hub4"]
    config = estate.config("hub4").read_text()
    assert "hub/A/SOLO needs a node, but no other node is open to it" in said(estate.deploy(ok=False))
    assert estate.config("hub4").read_text() == config
    add_node(estate, "hub5")
    retag(estate, "hub5", "solo")
    estate.deploy()
    assert (peers(client, "SOLO"), voters(estate, "hub1"), estate.pid("hub4")) == (["hub5"], 4, None)
    assert client.numbers("SOLO") == client.numbers("SHARED") == list(range(LOAD))

    estate.kill("hub5")
    site["retired"].append("hub5")
    assert "only hub5 holds the stream hub/A/SOLO, and it is down" in said(estate.deploy(ok=False))
    assert voters(estate, "hub1") == 4
    estate.topology["streams"]["hub/A/SOLO"] = {"subjects": ["SOLO"], "allow": ["recreate"]}
    estate.deploy(nats_verify_on_degraded="fail")
    assert (peers(client, "SHARED"), voters(estate, "hub1"), client.count("SOLO")) == (NODES, 3, 0)
    assert list((estate.directory / "hub5").glob("data/jetstream/A/streams/SOLO/msgs/*.blk"))


@pytest.mark.matrix
@pytest.mark.parametrize("version", VERSIONS)
def test_links_into_and_out_of_a_stream_that_died_with_its_node_go_on(estate, version):
    site = cluster(estate, version, FIRST={"num_replicas": 3}, MIDDLE=on("solo"), LAST={"num_replicas": 3})
    retag(estate, "hub3", "solo")
    estate.topology["links"] = {
        "into": {"from": "hub/A/FIRST", "to": "hub/A/MIDDLE"},
        "out": {"from": "hub/A/MIDDLE", "to": "hub/A/LAST", "filter_subjects": ["MIDDLE"]},
    }
    estate.topology["consumers"] = {"hub/A/MIDDLE/reader": {}}
    estate.deploy()
    client = estate.client("hub/A", "hub1")
    client.publish("FIRST")
    client.publish("MIDDLE")
    client.wait_for_count("LAST", LOAD)
    estate.take_offline("hub3")

    estate.play("verify", ok=False)
    assert {link["cause"] for link in estate.report["links"]} == {"no_quorum"}
    assert "hub/A/MIDDLE has 0 of its 1 replicas, since hub3 is down" in estate.links["into"]["reason"]

    site["retired"] = ["hub3"]
    add_node(estate, "hub4", version)
    retag(estate, "hub4", "solo")
    assert "add allow: [recreate] to streams.hub/A/MIDDLE" in said(estate.play("plan", ok=False))
    estate.topology["streams"]["hub/A/MIDDLE"]["allow"] = ["recreate"]
    assert "needs consent" in said(estate.deploy(ok=False, nats_approved_plan=""))
    assert not estate.pid("hub4")
    print(estate.deploy_as_planned().output[-3000:])
    client.publish("MIDDLE", 10, first=LOAD)
    client.wait_for_count("LAST", LOAD + 10)
    assert client.numbers("LAST") == list(range(LOAD + 10))
    client.wait_for_count("MIDDLE", LOAD + 10)
    assert [number for subject, _, number in client.stored("MIDDLE") if subject == "FIRST"] == list(range(LOAD))
    assert "reader" in client.consumers("MIDDLE")
    assert not estate.deploy().changed


@pytest.mark.matrix
@pytest.mark.parametrize("version", VERSIONS)
def test_a_stream_on_a_dead_node_fails_only_its_own_links(estate, version):
    # More than eight copies are watched through a list of all streams, which lacks those on the dead node.
    copies = {f"COPY{number}": on("hub2") for number in range(9)}
    cluster(estate, version, FIRST=on("hub1"), SOLO=on("hub3"), **copies)
    links = estate.topology["links"] = {name: {"from": "hub/A/FIRST", "to": f"hub/A/{name}"} for name in copies}
    links["into"] = {"from": "hub/A/FIRST", "to": "hub/A/SOLO"}
    estate.deploy()
    client = estate.client("hub/A", "hub1")
    client.api("STREAM.CREATE.UNDECLARED", {"name": "UNDECLARED", **on("hub3")})
    estate.take_offline("hub3")
    client.publish("FIRST")

    estate.play("verify", ok=False)
    assert estate.verdicts == {**dict.fromkeys(copies, "caught_up"), "into": "unreachable"}
    assert "hub/A/SOLO has 0 of its 1 replicas, since hub3 is down" in estate.links["into"]["reason"]
    assert client.numbers("COPY8") == list(range(LOAD))

    del links["into"]
    assert "hub/A: the cluster has no leader for SOLO." in said(estate.play("verify", ok=False))
    del estate.topology["streams"]["hub/A/SOLO"]
    assert "hub3 is down" in said(estate.play("verify"))


@pytest.mark.matrix
@pytest.mark.parametrize("version", VERSIONS)
def test_what_lies_on_a_dead_node_keeps_no_other_stream_from_being_verified_or_saved(estate, version, tmp_path):
    cluster(estate, version, FIRST={"num_replicas": 3}, COPY={"num_replicas": 3}, SOLO=on("hub1"))
    estate.topology["links"] = {"copy": {"from": "hub/A/FIRST", "to": "hub/A/COPY"}}
    estate.deploy()
    client = estate.client("hub/A", "hub2")
    client.publish("FIRST")
    for number in range(30):
        config = {"durable_name": f"c{number}", "ack_policy": "explicit", "num_replicas": 1}
        client.api(f"CONSUMER.CREATE.FIRST.c{number}", {"stream_name": "FIRST", "config": config})
    assert "hub1" in {one["cluster"]["leader"] for one in client.consumers("FIRST").values()}
    estate.take_offline("hub1")

    assert "no leader for SOLO." in said(estate.play("verify", ok=False))
    assert estate.verdicts == {"copy": "caught_up"}
    assert client.numbers("COPY") == list(range(LOAD))
    output = said(estate.play("backup", ok=False, nats_backup_dir=str(tmp_path / "backups")))
    assert "hub/A/SOLO the cluster has no leader for SOLO." in output
    assert f"saved hub/A/COPY {LOAD} messages" in output


@pytest.mark.matrix
@pytest.mark.parametrize("version", VERSIONS)
def test_only_the_consumers_that_lay_on_a_dead_node_alone_start_over_and_each_needs_consent(estate, version):
    site = cluster(estate, version, ORDERS={"num_replicas": 3})
    names = [f"c{number}" for number in range(12)]
    consumers = estate.topology["consumers"] = {f"hub/A/ORDERS/{name}": {"num_replicas": 1} for name in names}
    estate.deploy()
    client = estate.client("hub/A")
    client.publish("ORDERS", 20, size=100)
    workers = [Worker(name, (client, "ORDERS")) for name in names]
    wait_for(lambda: all(one["ack_floor"]["stream_seq"] == 20 for one in client.consumers("ORDERS").values()))
    for worker in workers:
        worker.stop()
    homes = {name: one["cluster"]["leader"] for name, one in client.consumers("ORDERS").items()}
    dead = homes["c0"]
    lost = sorted(name for name in names if homes[name] == dead)
    estate.kill(dead)
    site["retired"] = [dead]
    add_node(estate, "hub4", version)

    assert sorted(set(re.findall(r"holds the consumer hub/A/ORDERS/(\w+)", estate.deploy(ok=False).output))) == lost
    for name in lost:
        consumers[f"hub/A/ORDERS/{name}"]["allow"] = ["recreate"]
    estate.deploy()
    client = estate.client("hub/A", "hub4")
    floors = {name: one["ack_floor"]["stream_seq"] for name, one in client.consumers("ORDERS").items()}
    assert floors == {name: 0 if name in lost else 20 for name in names}
    assert not estate.deploy().changed


@pytest.mark.matrix
@pytest.mark.parametrize("version", VERSIONS)
def test_a_node_that_is_only_missing_from_hosts_is_named_and_keeps_its_vote_and_its_replicas(estate, version):
    site = cluster(estate, version, ORDERS={"num_replicas": 3})
    estate.deploy()
    client = estate.client("hub/A", "hub1")
    client.publish("ORDERS")
    estate.kill("hub3")
    site["hosts"].remove("hub3")
    del estate.hosts["hub3"]
    add_node(estate, "hub4", version)
    advice = "hub3 is a member of hub that the topology lacks, and it is down"
    for playbook in ("plan", "deploy", "verify"):
        assert advice in said(estate.play(playbook)), playbook
    (hub,) = estate.report["sites"]
    assert (hub["strays"], hub["can_lose"], voters(estate, "hub1")) == (["hub3"], 0, 4)
    assert hub["under_replicated"] == [{"stream": "hub/A/ORDERS", "consumer": "", "replicas": 3, "missing": 1}]
    estate.play("verify", ok=False, nats_verify_on_degraded="fail")
    assert "is not rebalanced" in said(estate.play("rebalance", ok=False))

    estate.topology["streams"]["hub/A/ORDERS"]["num_replicas"] = 2
    for playbook in ("deploy", "jetstream"):
        assert "might keep the one on hub3" in said(estate.play(playbook, ok=False))
    estate.topology["streams"]["hub/A/ORDERS"]["num_replicas"] = 3
    site["retired"] = ["hub3"]
    estate.deploy(nats_verify_on_degraded="fail")
    assert peers(client, "ORDERS") == ["hub1", "hub2", "hub4"]
    assert client.numbers("ORDERS") == list(range(LOAD))


@pytest.mark.matrix
@pytest.mark.parametrize("version", VERSIONS)
def test_replicas_are_lowered_in_the_deploy_that_shrinks_the_cluster(estate, version):
    site = cluster(estate, version, [*NODES, "hub4", "hub5"], WIDE={"num_replicas": 5}, THIN={"num_replicas": 3})
    estate.deploy()
    client = estate.client("hub/A")
    client.publish("WIDE")
    client.publish("THIN")
    client.add_stream("THEIRS", num_replicas=5)
    leader = client.stream("THIN")["cluster"]["leader"]
    site["retired"] = [leader, next(node for node in site["hosts"] if node != leader)]
    estate.topology["streams"]["hub/A/WIDE"].update(num_replicas=3, max_age="1h")
    estate.topology["streams"]["hub/A/THIN"]["num_replicas"] = 1
    assert "hub/A/THEIRS needs 5 nodes, but cluster hub would have only 3" in said(estate.deploy(ok=False))
    client.api("STREAM.DELETE.THEIRS")
    estate.kill(site["retired"][1])
    run = estate.deploy_as_planned()
    assert "~ stream hub/A/THIN num_replicas 3 -> 1" in run.changes
    staying = sorted(set(site["hosts"]) - set(site["retired"]))
    client = estate.client("hub/A", staying)
    assert peers(client, "WIDE") == staying
    assert client.numbers("WIDE") == client.numbers("THIN") == list(range(LOAD))


@pytest.mark.matrix
@pytest.mark.parametrize("version", ["2.10.26", "2.15.1"])
def test_a_lost_quorum_is_explained_and_empty_nodes_of_the_same_names_bring_it_back(estate, version):
    site = cluster(estate, version, ORDERS={"num_replicas": 3}, COPY={"num_replicas": 3})
    estate.topology["links"] = {"copy": {"from": "hub/A/ORDERS", "to": "hub/A/COPY"}}
    estate.deploy()
    client = estate.client("hub/A", "hub1")
    client.publish("ORDERS")
    client.wait_for_count("COPY", LOAD)
    for node in ("hub2", "hub3"):
        estate.kill(node)
    wait_for(lambda: not estate.monitor("hub1", "jsz")["meta_cluster"].get("leader"), timeout=60)
    explanation = "hub has no quorum: 1 of its 3 nodes answer, and it takes 2. Missing: hub2, hub3."
    assert explanation in said(estate.play("verify", ok=False))
    assert estate.links["copy"]["cause"] == estate.report["sites"][0]["cause"] == "no_quorum"
    assert explanation in said(estate.play("jetstream", ok=False))

    for node in ("hub2", "hub3"):
        shutil.rmtree(estate.directory / node)
    estate.deploy()
    assert client.numbers("ORDERS") == client.numbers("COPY") == list(range(LOAD))
    assert site["hosts"] == peers(client, "ORDERS")


@pytest.mark.matrix
def test_a_dead_node_that_comes_back_after_its_removal_is_stopped_and_barred(estate):
    site = cluster(estate, "2.10.26", [*NODES, "hub4"], ORDERS={"num_replicas": 3})
    estate.deploy()
    online = estate.take_offline("hub4")
    site["retired"] = ["hub4"]
    estate.deploy()
    estate.hosts["hub4"] = online
    estate.restart("hub4")
    wait_for(lambda: estate.monitor("hub4")["remotes"] == 3, "its routes")
    assert any(line.startswith("- node hub/hub4") for line in estate.deploy(nats_verify_on_degraded="fail").changes)
    assert not estate.pid("hub4") and voters(estate, "hub1") == 3
    command = [online["nats_server_binary"], "-c", estate.config("hub4")]
    assert subprocess.run(command, capture_output=True, timeout=20).returncode
    assert not estate.deploy().changed


@pytest.mark.matrix
def test_a_node_that_the_run_cannot_stop_is_drained_and_removed_only_once_it_has_been_stopped(estate):
    site = cluster(estate, nodes=[*NODES, "hub4"], SOLO=on("solo"))
    retag(estate, "hub4", "solo")
    estate.deploy()
    client = estate.client("hub/A", "hub1")
    client.publish("SOLO")
    retag(estate, "hub1", "solo")
    estate.deploy()
    site["retired"] = ["hub4"]
    assert "hub4 stays a member for now" in said(estate.deploy("--limit", "!hub4"))
    assert peers(client, "SOLO") == ["hub4"]
    site["hosts"].remove("hub4")
    estate.absent.add("hub4")
    assert "hub4 holds nothing any more, but this run cannot stop its server" in said(estate.deploy(ok=False))
    assert (peers(client, "SOLO"), voters(estate, "hub1")) == (["hub1"], 4)
    estate.signal("hub4", signal.SIGINT)
    wait_for(lambda: not estate.pid("hub4"))
    estate.deploy()
    assert voters(estate, "hub1") == 3 and client.numbers("SOLO") == list(range(LOAD))


@pytest.mark.matrix
def test_new_hosts_in_place_of_all_present_ones_are_refused_before_any_starts(estate):
    site = cluster(estate, ORDERS={"num_replicas": 3})
    estate.deploy()
    site["retired"] = list(NODES)
    for name in ("new1", "new2", "new3"):
        add_node(estate, name)
    assert "the new hosts would form a cluster of their own" in said(estate.deploy(ok=False))
    assert not list(estate.directory.glob("new*/nats.conf"))


@pytest.mark.matrix
def test_of_two_runs_at_once_one_waits_and_the_cluster_changes_once(estate):
    site = cluster(estate, ORDERS={"num_replicas": 3}, SOLO={})
    estate.deploy()
    client = estate.client("hub/A")
    client.publish("ORDERS")
    client.publish("SOLO")
    site["retired"] = peers(client, "SOLO")
    add_node(estate, "hub4")
    estate.variables["nats_verify_timeout"] = 300
    estate.write()
    estate.write = lambda: None
    with ThreadPoolExecutor(2) as pool:
        runs = list(pool.map(lambda _run: estate.deploy(), range(2)))
    assert any("Waiting for another run that is at work on the cluster's nodes" in run.output for run in runs)
    client = estate.client("hub/A", "hub4")
    assert voters(estate, "hub4") == 3
    assert client.numbers("ORDERS") == client.numbers("SOLO") == list(range(LOAD))
    assert client.api("STREAM.NAMES")["streams"] == ["ORDERS", "SOLO"]


@pytest.mark.matrix
@pytest.mark.parametrize("version", ["2.10.26", "2.15.1"])
def test_in_a_supercluster_a_replica_stays_in_its_cluster(estate, version):
    clusters = {"eu": {"hosts": []}, "us": {"hosts": []}}
    site = {"clusters": clusters, "accounts": ["A"]}
    estate.topology = {
        "sites": {"hub": site},
        "streams": {"hub/A/ORDERS": {"subjects": ["ORDERS"], "num_replicas": 2, "placement": {"cluster": "eu"}}},
    }
    for name in ("eu1", "eu2", "us1", "us2"):
        add_node(estate, name, version, clusters[name[:2]]["hosts"])
    estate.variables["nats_server_allow_restart"] = True
    estate.deploy()
    estate.client("hub/A", "eu1").publish("ORDERS")
    site["retired"] = ["eu2"]
    assert "cluster eu" in said(estate.deploy(ok=False))
    add_node(estate, "eu3", version, clusters["eu"]["hosts"])
    run = estate.deploy(nats_verify_on_degraded="fail")
    assert not [line for line in run.changes if "nats://" in line]
    client = estate.client("hub/A", "us1")
    assert (peers(client, "ORDERS"), voters(estate, "us1")) == (["eu1", "eu3"], 4)
    assert client.numbers("ORDERS") == list(range(LOAD))
    assert not estate.deploy().changed


@pytest.mark.matrix
def test_an_old_server_gives_a_sealed_stream_no_empty_replica_and_verify_finds_one_that_was_made_by_hand(estate):
    site = cluster(estate, "2.10.26", [*NODES, "hub4"], SEALED={"num_replicas": 3})
    estate.deploy()
    client = estate.client("hub/A")
    client.publish("SEALED", 60, size=100)
    estate.topology["streams"]["hub/A/SEALED"].update(sealed=True, allow=["truncate"])
    estate.deploy()
    follower = client.stream("SEALED")["cluster"]["replicas"][0]["name"]
    site["retired"] = [follower]
    assert "hub/A/SEALED is sealed" in said(estate.deploy(ok=False))
    site["retired"] = []
    client.api("STREAM.PEER.REMOVE.SEALED", {"peer": follower})
    wait_for(lambda: follower not in peers(client, "SEALED") and len(peers(client, "SEALED")) == 3)
    assert "Replicas are missing: hub/A/SEALED (lacks 1 of 3)" in said(estate.play("verify"))


@pytest.mark.matrix
def test_a_plan_counts_the_messages_in_memory_that_a_roll_destroys(estate):
    cluster(estate, CACHE={"storage": "memory"}, SHARED={"storage": "memory", "num_replicas": 3})
    estate.deploy()
    for name in ("CACHE", "SHARED"):
        estate.client("hub/A").publish(name, 60, size=100)
    for node in NODES:
        estate.hosts[node]["nats_server_settings"]["max_subscriptions"] = 90_000
    for playbook, word in (("plan", "DESTROYS"), ("deploy", "DESTROYED")):
        output = said(estate.play(playbook, nats_server_allow_restart=True))
        assert "The rolling restart of hub empties hub/A/CACHE (60 messages), since" in output
        assert f"{word} about 60 messages" in output
    assert [estate.client("hub/A").count(name) for name in ("CACHE", "SHARED")] == [0, 60]
