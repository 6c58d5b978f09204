import re

import pytest

from tests.support.by_hand import ByHand, user
from tests.support.client import LOAD, Publisher
from tests.support.handwritten import FC_V2, LINK, accounts, without
from tools.servers import NEWEST, binary


def claiming_2_16(directory):
    """No 2.16 is released. A refusal only needs a program that says it is one."""
    wrapper = directory / "nats-server-2.16"
    wrapper.write_text(
        f'#!/bin/sh\n[ "$1" = --version ] && echo "nats-server: v2.16.0" || exec "{binary(NEWEST)}" "$@"\n'
    )
    wrapper.chmod(0o755)
    return str(wrapper)


def one_link(estate, version):
    estate.host("hub", version)
    estate.topology = {
        "sites": {"hub": {"hosts": ["hub"], "accounts": ["A", "B"]}},
        "streams": {"hub/A/O": {"subjects": ["o"]}, "hub/B/C": {}},
        "links": {"copy": {"from": "hub/A/O", "to": "hub/B/C"}},
    }


@pytest.mark.matrix
def test_ephemeral_links_lose_and_double_nothing_from_2_12_to_2_15(estate):
    one_link(estate, "2.12.8")
    estate.host("edge", "2.12.8")
    leaf_of = {"site": "hub", "accounts": {"L": "A"}}
    estate.topology["sites"]["edge"] = {"hosts": ["edge"], "accounts": ["L"], "leaf_of": leaf_of}
    estate.topology["streams"].update({"edge/L/UP": {"subjects": ["up"]}, "hub/A/GOT": {}, "edge/L/DOWN": {}})
    estate.topology["links"].update(
        up={"from": "edge/L/UP", "to": "hub/A/GOT"}, down={"from": "hub/A/O", "to": "edge/L/DOWN", "mode": "mirror"}
    )
    estate.deploy()
    for host in estate.hosts:
        estate.host(host, NEWEST, nats_server_allow_restart=False)
    publishers = Publisher(estate.client("hub/A"), "o"), Publisher(estate.client("edge/L"), "up")
    estate.play("upgrade")
    down, up = (publisher.stop() for publisher in publishers)
    assert [estate.monitor(host)["version"] for host in estate.hosts] == [NEWEST, NEWEST]
    assert estate.report["ok"]
    for place, stream, sent in (("hub/B", "C", down), ("edge/L", "DOWN", down), ("hub/A", "GOT", up)):
        copy = estate.client(place)
        copy.wait_for_count(stream, sent)
        assert copy.numbers(stream) == list(range(sent))


@pytest.mark.matrix
def test_a_dead_link_stops_the_roll_but_what_the_new_config_mends_is_no_error(estate):
    one_link(estate, "2.14.6")
    estate.deploy()
    pid = estate.pid("hub")
    estate.host("hub", NEWEST)
    estate.variables["nats_server_allow_restart"] = True
    assert "this needs a restart" in estate.play("upgrade", ok=False, nats_server_allow_restart=False).output

    estate.edit_config("hub", lambda text: re.sub(r".*\$JS\.FC\..*\n", "", text))
    estate.client("hub/A").publish("o")
    output = estate.play("upgrade", ok=False).output
    assert "0 errors and warnings" in output
    assert "Set nats_upgrade_allow_dead_links" in output
    assert (estate.pid("hub"), estate.verdicts) == (pid, {"copy": "stalled"})

    estate.play("upgrade", nats_upgrade_allow_dead_links=True)
    assert estate.monitor("hub")["version"] == NEWEST
    assert estate.client("hub/B").numbers("C") == list(range(LOAD))


def test_a_spliced_v1_only_grant_stops_an_upgrade_to_2_16(estate, tmp_path):
    by_hand = ByHand(estate)
    try:
        body = accounts(without(LINK, FC_V2)).replace("accounts {", f"accounts {{ SYS {{ users: [{user('sys')}] }}", 1)
        by_hand.start("hub", body)
        by_hand.allow("hub", "SYS", "ORIGIN", "TARGET")
        estate.topology = {"sites": {"hub": {"hosts": ["hub"], "accounts": ["ORIGIN", "TARGET"]}}}
        estate.host("hub", nats_server_binary=claiming_2_16(tmp_path))
        original, pid = by_hand.files("hub"), estate.pid("hub")
        output = estate.play("upgrade", ok=False).output
        assert re.search(r"nats.conf:\d+: error: \$JS.FC.EVENTS.> matches only the v1 format", output)
        assert "$JS.FC.*.*.EVENTS.*.*" in output
        assert "Deploy the NATS topology" not in output
        assert (by_hand.files("hub"), estate.pid("hub")) == (original, pid)

        estate.topology["sites"]["hub"]["subject_format"] = "v1"
        assert any(line.startswith("! restart hub") for line in estate.play("upgrade", "--check").changes)
        assert (by_hand.files("hub"), estate.pid("hub")) == (original, pid)
    finally:
        by_hand.close()


@pytest.mark.matrix
def test_a_leaf_without_a_login_stops_an_upgrade_that_would_shut_it_out(estate):
    by_hand = ByHand(estate)
    try:
        body = f"""accounts {{ SYS {{ users: [ {user("sys")} ] }}, X {{ jetstream: true, users: [ {user("x")} ] }} }}
leafnodes {{ listen: "127.0.0.1:{by_hand.leaf_port("hub")}", authorization {{ account: X }} }}"""
        by_hand.start("hub", body, version="2.11.11")
        by_hand.allow("hub", "SYS", "X")
        estate.topology = {"sites": {"hub": {"hosts": ["hub"], "accounts": ["X"]}}}
        pid = estate.pid("hub")
        estate.host("hub", NEWEST)
        output = estate.play("upgrade", ok=False).output
        assert re.search(r"nats.conf:\d+: error: This binds leaves that give no login to X", output)
        assert estate.pid("hub") == pid

        estate.restart("hub")
        assert "warning: This binds leaves" in estate.play("upgrade", "--check").output
    finally:
        by_hand.close()


def test_a_release_that_is_not_installed_yet_is_judged_by_its_number(estate, tmp_path):
    one_link(estate, NEWEST)
    own = {"A": {"exports": [{"service": "$JS.FC.OLD.>", "accounts": ["B"]}]}}
    own["B"] = {"imports": [{"service": {"account": "A", "subject": "$JS.FC.OLD.>"}}]}
    estate.topology["sites"]["hub"]["accounts"] = own
    del estate.hosts["hub"]["nats_server_binary"]
    releases = tmp_path / "releases"
    output = estate.play("upgrade", ok=False, nats_install_version="2.16.0", nats_install_dir=str(releases)).output
    assert "error: $JS.FC.OLD.> matches only the v1 format" in output
    assert not releases.exists()
    assert not estate.config("hub").exists()


@pytest.mark.matrix
def test_an_ephemeral_workqueue_link_has_to_become_managed_on_the_way_to_2_14(estate):
    one_link(estate, "2.12.8")
    estate.topology["streams"]["hub/A/O"]["retention"] = "workqueue"
    link = estate.topology["links"]["copy"]
    link.update(consumer="ephemeral", allow=["message_loss"])
    estate.deploy()
    estate.client("hub/A").publish("o")
    estate.host("hub", NEWEST)
    assert "Use durable or managed" in estate.play("upgrade", ok=False).output
    link.update(consumer="managed", allow=[])
    estate.play("upgrade")
    estate.client("hub/A").publish("o", first=LOAD)
    estate.client("hub/B").wait_for_count("C", 2 * LOAD)
    assert estate.client("hub/B").numbers("C") == list(range(2 * LOAD))
