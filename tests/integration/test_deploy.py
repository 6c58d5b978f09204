"""The life of an estate: first run, additions, removals, refusals and rollbacks."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor

import nkeys
import pytest

from tests.support import ansible
from tests.support.client import LOAD
from tests.support.estate import derived_password
from tests.support.operator import new_key
from tests.support.topologies import add_link, hub_and_leaves
from tools.loopback import free_port, wait_for


def test_check_mode_shows_an_estate_that_does_not_exist_and_writes_nothing(estate):
    estate.topology = {"sites": hub_and_leaves(["one"])}
    add_link(estate.topology, "up", "one/L", "hub/B", "workqueue")
    run = estate.deploy("--check", "--diff")
    assert run.changed
    assert "+ start hub, one it is not running" in run.changes
    for expected in ("# link up", "CONSUMER.RESET.O-up", "stream hub/B/C-up (create)", "flow_control"):
        assert expected in run.output
    assert derived_password("account/hub/A") not in run.output
    assert not any((estate.directory / name).exists() for name in ("hub", "one", "report.json"))


@pytest.mark.matrix
@pytest.mark.parametrize("version", ["2.15.1", "2.10.26"])
def test_a_new_link_flows_without_a_restart_and_only_its_leaf_reconnects(estate, version):
    estate.topology = {"sites": hub_and_leaves()}
    estate.host("hub", version)
    add_link(estate.topology, "other", "hub/A", "two/L")
    estate.deploy()
    assert 'deny: [ ">" ]' in estate.config("hub").read_text()
    assert estate.config("hub").stat().st_mode & 0o777 == 0o600
    pids, connections = {host: estate.pid(host) for host in estate.hosts}, estate.leaf_ids("hub")
    add_link(estate.topology, "new", "one/L", "hub/B")
    leaf = estate.client("one/L")
    leaf.add_stream("O-new", subjects=["new.>"])
    leaf.publish("new.x")
    # The server's shortest back-off is over 30 s, so only a link that started at once passes.
    estate.deploy(nats_verify_timeout=15, nats_verify_allow_progressing=False)
    assert estate.client("hub/B").numbers("C-new") == list(range(LOAD))
    assert {host: estate.pid(host) for host in estate.hosts} == pids
    after = estate.leaf_ids("hub")
    assert {user for user in connections if after[user] != connections[user]} == {"leaf-one.L"}


def test_removing_links_keeps_the_messages_and_leaves_nothing_else(estate):
    topology = estate.topology = {"name": "shop", "sites": hub_and_leaves(["one"])}
    settings = {"durable": {}, "managed": {"consumer": "managed"}, "mirror": {"mode": "mirror"}, "stays": {}}
    for name, link in settings.items():
        add_link(topology, name, "one/L", "hub/B", "interest", **link)
    estate.deploy()
    origin, copy = estate.client("one/L"), estate.client("hub/B")
    for name in settings:
        origin.publish(f"{name}.x")
        copy.wait_for_count(f"C-{name}", LOAD)
    copy.add_stream("LOCAL", subjects=["local"])
    config = copy.stream("C-durable")["config"]
    assert config["metadata"]["leafwright.topology"] == "shop"
    copy.api("STREAM.UPDATE.C-durable", {**config, "sources": [*config["sources"], {"name": "LOCAL"}]})

    written = estate.config("hub").read_text()
    removed = topology["links"].pop("durable")
    assert "links.durable: this link from one/L/O-durable" in (output := estate.deploy(ok=False).output)
    assert "state: absent" in output
    assert estate.config("hub").read_text() == written
    assert estate.report["ok"] is False

    topology["links"]["durable"] = removed
    for name in ("durable", "managed", "mirror"):
        topology["links"][name]["state"] = "absent"
    assert "-    { service:" in estate.deploy("--check", "--diff").output.replace("-      {", "-    {")
    assert estate.config("hub").read_text() == written
    estate.deploy()
    for name in ("durable", "managed", "mirror"):
        info = copy.stream(f"C-{name}")
        assert info["state"]["messages"] == LOAD
        assert origin.consumers(f"O-{name}") == {}
        assert f"O-{name}" not in estate.config("hub").read_text()
        assert "mirror" not in info["config"]
        assert f"C-{name}" not in info["config"].get("subjects", ())
    assert [source["name"] for source in copy.stream("C-durable")["config"]["sources"]] == ["LOCAL"]
    assert estate.verdicts == {"stays": "caught_up"}
    assert not estate.deploy().changed

    topology["sites"]["hub"]["accounts"] = ["A"]
    topology.update(streams={}, links={})
    assert "holds streams of account B" in estate.deploy(ok=False).output


def test_a_restart_needs_consent_and_a_config_that_cannot_start_is_rolled_back(estate):
    estate.topology = {"sites": hub_and_leaves(leaves=())}
    add_link(estate.topology, "copy", "hub/A", "hub/B")
    estate.deploy()
    written, pid = estate.config("hub").read_text(), estate.pid("hub")
    estate.topology["sites"]["hub"]["subject_format"] = "v2"
    add_link(estate.topology, "more", "hub/A", "hub/B")
    output = estate.deploy(ok=False).output
    assert "feature_flags.js_ack_fc_v2 cannot be reloaded" in output
    assert "nats_server_allow_restart" in output

    estate.variables["nats_server_allow_restart"] = "yes"
    assert "refuses the new config" in estate.deploy(ok=False, nats_server_settings={"max_paylod": 1}).output
    assert (estate.config("hub").read_text(), estate.pid("hub")) == (written, pid)

    with socket.create_server(("127.0.0.1", free_port())) as taken:
        settings = {"websocket": {"listen": f"127.0.0.1:{taken.getsockname()[1]}", "no_tls": True}}
        output = estate.deploy(ok=False, nats_server_settings=settings).output
    assert "address already in use" in output
    assert "the server runs again" in output
    assert estate.config("hub").read_text() == written
    estate.client("hub/A").publish("copy.x")
    estate.client("hub/B").wait_for_count("C-copy", LOAD)


def test_a_refused_reload_puts_the_old_config_back(estate):
    estate.topology = {"sites": hub_and_leaves(leaves=())}
    add_link(estate.topology, "copy", "hub/A", "hub/B")
    estate.deploy()
    written, digest = estate.config("hub").read_text(), estate.monitor("hub")["config_digest"]
    # Valid for `-t`, and turned down only by a server that has to apply it.
    output = estate.deploy(
        ok=False, nats_server_settings={"lame_duck_grace_period": "1s", "client_advertise": "hub:no-port"}
    ).output
    assert "refused the reload" in output
    assert (estate.config("hub").read_text(), estate.monitor("hub")["config_digest"]) == (written, digest)


@pytest.mark.matrix
def test_deploy_repairs_a_hand_edit_and_a_gap_stops_jetstream_before_it_writes(estate):
    estate.topology = {"sites": hub_and_leaves(["one"])}
    add_link(estate.topology, "down", "hub/A", "one/L")
    estate.deploy()
    estate.edit_config("hub", lambda text: text.replace('"$JS.FC.O-down.*.*"', '"nothing"'))
    estate.kick_leaves("hub", "hub")
    origin, copy = estate.client("hub/A"), estate.client("one/L")
    origin.publish("down.x")
    wait_for(lambda: copy.stream("C-down")["sources"][0].get("error"))
    add_link(estate.topology, "ungranted", "hub/A", "hub/B")
    output = estate.play("jetstream", ok=False).output
    assert "links.ungranted: the create subject $JS.API.CONSUMER.CREATE.O-ungranted does not cross" in output
    assert origin.stream("O-ungranted") is None
    estate.deploy()
    assert copy.numbers("C-down") == list(range(LOAD))


def fleet(estate, *edges):
    estate.host("hub")
    for edge in edges:
        estate.host(edge, group="stores")
    estate.topology = {
        "sites": {
            "hub": {"hosts": ["hub"], "accounts": ["A"]},
            "stores": {"each": "stores", "accounts": ["L"], "leaf_of": {"site": "hub", "accounts": {"L": "A"}}},
        },
        "streams": {"stores/L/OUT": {"subjects": ["out.{site}"]}, "hub/A/ALL": {}},
        "links": {"up": {"from": "stores/L/OUT", "to": "hub/A/ALL"}},
    }


@pytest.mark.matrix
def test_two_slices_at_once_both_get_their_edge_into_the_hub(estate, tmp_path):
    fleet(estate, "one", "two")
    # The second slice has planned when its edge validates a config, and is held there until the first has ended.
    held, released, program = (tmp_path / name for name in ("held", "released", "nats-server"))
    program.write_text(
        f'#!/bin/sh\n[ "$1" = -t ] && touch "{held}" && until [ -e "{released}" ]; do sleep 0.1; done\n'
        f'exec "{estate.hosts["two"]["nats_server_binary"]}" "$@"\n'
    )
    program.chmod(0o755)
    estate.host("two", nats_server_binary=str(program))
    estate.absent = {"one"}
    estate.write()
    (tmp_path / "hosts.yml").rename(tmp_path / "second.yml")
    estate.absent = {"two"}
    with ThreadPoolExecutor(1) as pool:
        second = pool.submit(ansible.playbook, tmp_path, "-i", "second.yml", "leafwright.nats.deploy")
        try:
            wait_for(lambda: held.exists() or second.done(), "the second slice's plan", 120)
            estate.deploy()
        finally:
            released.touch()
    assert second.result().output.count("Look at the server") >= 2
    wait_for(lambda: estate.leaf_ids("hub").keys() == {"leaf-one.L", "leaf-two.L"}, "both edges")
    for edge in ("one", "two"):
        estate.client(f"{edge}/L").publish(f"out.{edge}")
    estate.client("hub/A").wait_for_count("ALL", 2 * LOAD)


@pytest.mark.matrix
def test_a_renamed_link_and_a_retired_edge_get_their_true_reasons(estate):
    fleet(estate, "one", "two")
    estate.deploy()
    loaded, connections = estate.monitor("hub")["config_load_time"], estate.leaf_ids("hub")
    estate.topology["links"]["sales"] = estate.topology["links"].pop("up")
    assert "~ write hub, one, two only comments changed" in estate.deploy().changes
    assert "link sales" in estate.config("hub").read_text()
    assert (estate.monitor("hub")["config_load_time"], estate.leaf_ids("hub")) == (loaded, connections)

    estate.topology["sites"]["stores"]["retired"] = ["two"]
    changes = estate.deploy().changes
    assert {"~ reload hub accounts changed", "- user hub/A leaf-two.L"} <= set(changes)
    assert [line for line in changes if " leaf hub " in line] == ["- leaf hub leaf-two.L disconnect"]
    assert estate.leaf_ids("hub") == {"leaf-one.L": connections["leaf-one.L"]}


@pytest.mark.matrix
def test_deploy_warns_of_a_copy_that_listens_on_what_its_leaf_may_publish(estate):
    fleet(estate, "one")
    estate.topology["sites"]["stores"]["leaf_of"]["allow"] = {"publish": ["out.>"]}
    assert "also listens on" not in " ".join(estate.deploy().output.split())
    # This changes no config.
    estate.topology["streams"]["hub/A/ALL"] = {"subjects": ["out.>"]}
    assert "copies out.one, which ALL also listens on" in " ".join(estate.deploy().output.split())
    estate.client("one/L").publish("out.one")
    estate.client("hub/A").wait_for_count("ALL", 2 * LOAD)


def test_unsafe_pairings_are_all_refused_before_anything_is_written(estate):
    topology = estate.topology = {"sites": hub_and_leaves(("old", "early", "oldest"))}
    for host, version in (("old", "2.12.8"), ("early", "2.14.0"), ("oldest", "2.10.26")):
        estate.host(host, version)
    topology["sites"]["hub"]["subject_format"] = "v2"
    topology["sites"]["oldest"]["accounts"] = ["L", "X", "Y"]
    add_link(topology, "queue-up", "old/L", "hub/A", "workqueue")
    add_link(topology, "interest-down", "hub/A", "old/L", "interest")
    add_link(topology, "across", "early/L", "early/INNER", consumer="durable")
    topology["streams"].update({"oldest/X/S": {"allow_msg_ttl": True}, "oldest/Y/S": {}, "oldest/L/ALL": {}})
    topology["links"].update({name: {"from": f"oldest/{name}/S", "to": "oldest/L/ALL"} for name in "XY"})
    output = estate.deploy(ok=False).output
    for expected in (
        "links.queue-up: a workqueue origin needs 2.14 at both ends, but old runs 2.12.8. Upgrade old first.",
        "links.interest-down: an interest origin needs 2.14 at both ends",
        "links.across: a durable across accounts needs 2.14.4, but early runs 2.14.0",
        "sites.hub.subject_format: v2 needs 2.14 here and on every server that copies from here",
        "links.Y: oldest/L imports $JS.FC.S.*.* from both X and Y, which needs 2.11",
        "streams.oldest/X/S.allow_msg_ttl: this needs nats-server 2.11",
    ):
        assert expected in output
    assert not any((estate.directory / host).exists() for host in estate.hosts)


@pytest.mark.matrix
def test_listed_logins_and_users_work_whatever_their_text(estate, connect):
    odd = 'p@ss "w/\\rd:$X #é}\n{ x'
    topology = estate.topology = {"sites": hub_and_leaves(["one"])}
    topology["sites"]["one"]["leaf_of"]["allow"] = {"publish": "apps.up"}
    topology["sites"]["hub"]["accounts"] = {"A": {"jetstream": {"max_streams": "5"}}, "B": None}
    add_link(topology, "up", "one/L", "hub/A")
    topology["streams"]["hub/A/APPS"] = {"subjects": ["apps.>"]}
    estate.variables["nats_credentials"] = {
        "accounts": {"hub/A": {"user": "deploy", "password": odd}},
        "leaves": {"one/L": {"user": "le:af@one", "password": odd}},
        "users": {"hub/A": {"user": "checkout", "password": odd + "2"}},
    }
    estate.deploy()
    hub, leaf = connect(estate.url("hub"), "checkout", odd + "2"), estate.client("one/L")
    assert hub.api("INFO")["limits"]["max_streams"] == 5
    for subject in ("apps.other", "apps.up"):
        leaf.send(subject)
    hub.wait_for_count("APPS", 1)
    assert hub.api("STREAM.MSG.GET.APPS", {"seq": 1})["message"]["subject"] == "apps.up"

    estate.variables["nats_credentials"]["accounts"]["hub/A"]["password"] = "wrong"
    assert "refused user deploy: authorization violation" in estate.play("jetstream", ok=False).output
    estate.kill("hub")
    assert "refused the connection" in estate.play("verify", ok=False).output
    assert estate.verdicts == {"up": "unreachable"}


@pytest.mark.matrix
def test_a_misspelt_group_is_refused_and_other_hosts_are_left_alone(estate):
    estate.host("hub", group="nats_hub")
    estate.host("edge", group="edges")
    # Nothing listens on this port, so any task that connected to the host would fail the play.
    estate.hosts["bystander"] = {"ansible_connection": "ssh", "ansible_host": "127.0.0.1", "ansible_port": free_port()}
    sites = {"hub": {"hosts": "nats_hub", "accounts": "A"}}
    estate.topology = {
        "sites": {**sites, "edge": {"hosts": "egdes", "accounts": "A", "leaf_of": {"site": "hub", "accounts": "A"}}}
    }
    assert (
        "sites.edge.hosts: the inventory has no host or group 'egdes'. Did you mean 'edges'?"
        in estate.deploy(ok=False).output
    )
    assert not estate.config("hub").exists()
    estate.topology = {"sites": sites}
    estate.deploy()
    assert estate.pid("hub")
    assert not estate.config("edge").exists()


@pytest.mark.matrix
def test_roles_work_alone_with_an_nkey_and_a_server_that_others_run(estate, connect):
    _key, seed = new_key(nkeys.PREFIX_BYTE_USER)
    estate.topology = {"sites": hub_and_leaves(leaves=())}
    add_link(estate.topology, "copy", "hub/A", "hub/B")
    estate.variables.update(nats_server_service="none", nats_credentials={"accounts": {"hub/A": {"nkey": seed}}})
    for name, hosts, roles in (("servers", "hub", ["server"]), ("streams", "localhost", ["jetstream", "verify"])):
        play = {"hosts": hosts, "gather_facts": False, "roles": [f"leafwright.nats.nats_{role}" for role in roles]}
        (estate.directory / f"{name}.yml").write_text(json.dumps([play]))
    assert estate.play("servers.yml").changed
    assert seed not in estate.config("hub").read_text()
    assert estate.monitor("hub") is None
    estate.restart("hub")
    estate.play("streams.yml")
    connect(estate.url("hub"), nkeys_seed_str=seed).publish("copy.x")
    estate.client("hub/B").wait_for_count("C-copy", LOAD)

    digest = estate.monitor("hub")["config_digest"]
    add_link(estate.topology, "more", "hub/A", "hub/B")
    assert "hub does not run its config yet" in estate.play("servers.yml").output
    assert estate.monitor("hub")["config_digest"] == digest
