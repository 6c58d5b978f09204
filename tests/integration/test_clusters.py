"""Clusters, TLS and rolling change, under continuous publishing."""

import re
import socket
import ssl

import pytest

from tests.support import ansible
from tests.support.certificates import Authority
from tests.support.client import LOAD, Publisher
from tests.support.estate import derived_password
from tests.support.topologies import add_link, hub_and_leaves
from tools.loopback import free_port, wait_for

NODES = ["hub1", "hub2", "hub3"]


def clustered(estate, version, retention="workqueue"):
    topology = estate.topology = {"sites": hub_and_leaves(["one"])}
    topology["sites"]["hub"]["hosts"] = NODES
    for host in (*NODES, "one"):
        estate.host(host, version)
    add_link(topology, "up", "one/L", "hub/A", retention)
    add_link(topology, "across", "hub/A", "hub/B", retention)
    for address, stream in topology["streams"].items():
        stream.update(
            num_replicas=3 if address.startswith("hub") else 1,
            **({"duplicate_window": "10m"} if "/O-" in address else {}),
        )
    estate.variables.update(nats_server_allow_restart=True, nats_verify_timeout=150)
    estate.deploy()
    return {
        "up": Publisher(estate.client("one/L"), "up.x", pause=0.1),
        "across": Publisher(estate.client("hub/A"), "across.x", pause=0.1),
    }


def assert_exact(estate, publishers):
    for name, place in (("up", "hub/A"), ("across", "hub/B")):
        sent, copy = publishers[name].stop(), estate.client(place)
        wait_for(lambda: (copy.count(f"C-{name}") or 0) >= sent, f"{sent} messages of {name}", 180)  # noqa: B023
        assert sorted(copy.numbers(f"C-{name}")) == list(range(sent)), name


def spans(estate, host):
    """When the host last began to stop, and when it was ready again."""
    lines = (estate.directory / host / "data" / "nats-server.log").read_text().splitlines()
    return [
        [line.split()[2] for line in lines if mark in line][-1] for mark in ("Entering lame duck", "Server is ready")
    ]


@pytest.mark.matrix
def test_an_upgrade_with_a_flag_flip_rolls_one_node_at_a_time_and_loses_nothing(estate):
    publishers = clustered(estate, "2.14.6")
    for host in estate.hosts:
        estate.host(host, "2.15.1")
    estate.topology["sites"]["hub"]["subject_format"] = "v2"
    (restart,) = (line for line in estate.deploy("--check").changes if line.startswith("! restart hub1, hub2, hub3 "))
    assert "feature_flags.js_ack_fc_v2 cannot be reloaded" in restart
    assert "it runs 2.14.6, and its binary is 2.15.1" in restart
    estate.deploy()
    for host in NODES:
        varz = estate.monitor(host)
        assert (varz["version"], varz["feature_flags"]["js_ack_fc_v2"], varz["feature_flags"]["js_api_reply_v2"]) == (
            "2.15.1",
            True,
            True,
        )
    moments = [moment for host in NODES for moment in spans(estate, host)]
    assert moments == sorted(moments)
    assert "$JSC.R.one.*.O-up.>" in estate.config("hub1").read_text()
    assert_exact(estate, publishers)
    (durable,) = estate.client("hub/A").consumers("O-across").values()
    assert len(durable["cluster"]["replicas"]) == 2


@pytest.mark.matrix
def test_a_killed_leader_and_a_cut_leaf_lose_nothing_and_a_degraded_cluster_is_not_rolled(estate):
    publishers = clustered(estate, "2.15.1")
    hub = estate.client("hub/A")
    wait_for(lambda: hub.count("C-up") > 10)
    leader = hub.stream("O-across")["cluster"]["leader"]
    estate.kill(leader)
    # The election is under way while this runs.
    assert not estate.play("jetstream").changed
    pids = {host: estate.pid(host) for host in NODES}
    output = estate.deploy(ok=False, nats_server_settings={"max_subscriptions": 99999}).output
    assert "the cluster is degraded, so it is not rolled" in output
    assert {host: estate.pid(host) for host in NODES} == pids
    estate.restart(leader)
    estate.kill("one")
    estate.restart("one")
    assert_exact(estate, publishers)


@pytest.mark.matrix
def test_a_node_that_fails_goes_back_and_the_roll_stops(estate, tmp_path):
    estate.topology = {"sites": {"hub": {"hosts": NODES, "accounts": ["A"]}}, "streams": {"hub/A/S": {}}}
    for host in NODES:
        estate.host(host, "2.14.6")
    estate.deploy()
    client = estate.client("hub/A")
    client.publish("S")
    login = {"servers": estate.url("hub1"), "user": "leafwright-A", "password": derived_password("account/hub/A")}
    (grown,) = ansible.tasks(tmp_path, [{"leafwright.nats.stream": {**login, "name": "S", "num_replicas": 3}}])
    assert [change["action"] for change in grown["changes"]] == ["update"]
    wait_for(
        lambda: [replica["current"] for replica in client.stream("S")["cluster"].get("replicas", ())] == [True] * 2
    )
    written, last = estate.config("hub2").read_text(), estate.pid("hub3")
    with socket.create_server(("127.0.0.1", free_port())) as taken:
        for host in NODES:
            estate.host(host, "2.15.1")
        estate.host(
            "hub2",
            nats_server_settings={"websocket": {"listen": f"127.0.0.1:{taken.getsockname()[1]}", "no_tls": True}},
        )
        output = estate.deploy(ok=False, nats_server_allow_restart=True).output
    assert "hub3 stays as it is, since the roll stopped at hub2" in output
    assert [estate.monitor(host)["version"] for host in NODES] == ["2.15.1", "2.14.6", "2.14.6"]
    assert (estate.config("hub2").read_text(), estate.pid("hub3")) == (written, last)
    estate.client("hub/A", "hub2").wait_for_count("S", LOAD)


@pytest.mark.matrix
def test_ephemeral_links_survive_a_rolling_upgrade_from_2_12(estate):
    publishers = clustered(estate, "2.12.8", "limits")
    for host in estate.hosts:
        estate.host(host, "2.15.1")
    estate.deploy()
    assert_exact(estate, publishers)


@pytest.mark.matrix
def test_tls_covers_clients_routes_and_leaves_and_a_renewal_is_a_reload(estate):
    authority = Authority(estate.directory / "tls")
    client_cert, client_key = authority.issue("controller")
    tls = {"ca": authority.file, "cert": client_cert, "key": client_key}
    topology = estate.topology = {"sites": hub_and_leaves(["one"], tls=tls)}
    topology["sites"]["hub"]["hosts"] = NODES[:2]
    add_link(topology, "up", "one/L", "hub/B")
    for host in (*NODES[:2], "one"):
        cert, key = authority.issue(host)
        estate.host(host, nats_server_tls_cert_file=cert, nats_server_tls_key_file=key)
    estate.variables.update(nats_server_tls_ca_file=authority.file, nats_server_tls_verify=True)
    estate.deploy()
    context = ssl.create_default_context(cafile=authority.file)
    context.load_cert_chain(client_cert, client_key)
    estate.client("one/L", tls=context).publish("up.x")
    estate.client("hub/B", tls=context).wait_for_count("C-up", LOAD)
    varz = estate.monitor("hub1")
    assert all(part["tls_required"] and part["tls_verify"] for part in (varz, varz["cluster"], varz["leaf"]))

    def serial():
        with socket.create_connection(("127.0.0.1", estate.hosts["hub1"]["nats_server_port"])) as plain:
            plain.makefile("rb").readline()
            with context.wrap_socket(plain, server_hostname="127.0.0.1") as secured:
                return secured.getpeercert()["serialNumber"]

    before, pids = serial(), [estate.pid(host) for host in estate.hosts]
    for host in ("hub1", "one"):
        authority.issue(host)
    assert any(re.match("~ reload hub1.* its certificates changed", line) for line in estate.deploy().changes)
    assert serial() != before
    assert [estate.pid(host) for host in estate.hosts] == pids


@pytest.mark.matrix
def test_a_login_in_the_clear_gets_a_warning(estate):
    estate.topology = {"sites": hub_and_leaves(["one"])}
    assert "in the clear" not in estate.deploy("--check").output
    # Check mode connects to no server that is not running, so this address is only written, never used.
    estate.host("hub", nats_server_address="hub.invalid")
    (estate.directory / "servers.yml").write_text(
        "- {hosts: all, gather_facts: false, roles: [leafwright.nats.nats_server]}"
    )
    assert "Logins to hub cross the network in the clear" in estate.play("servers.yml", "--check").output


@pytest.mark.matrix
def test_a_new_secret_reaches_routes_and_leaves_without_a_restart(estate):
    publishers = clustered(estate, "2.15.1")
    counts = {name: publisher.stop() for name, publisher in publishers.items()}
    pids = [estate.pid(host) for host in estate.hosts]
    estate.variables["nats_secret"] = "another secret, just as long as the first"
    estate.deploy()
    assert [estate.pid(host) for host in estate.hosts] == pids
    estate.client("one/L").publish("up.x", first=counts["up"])
    estate.client("hub/A").wait_for_count("C-up", counts["up"] + LOAD, timeout=180)
