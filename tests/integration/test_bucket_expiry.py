"""Keys that expire in a bucket, as the clients of its copies see them."""

import pytest

from tests.support.client import LOAD, run
from tests.support.topologies import hub_and_leaves
from tools.loopback import wait_for

pytestmark = pytest.mark.matrix
ORIGIN, COPY = "hub/A/b", "one/L/b"
SECOND = 10**9


def linked(direct, version, origin, mode="mirror"):
    for host in ("hub", "one"):
        direct.host(host, version)
    direct.topology = {
        "sites": hub_and_leaves(["one"]),
        "buckets": {ORIGIN: origin, COPY: {}},
        "links": {"b": {"from": ORIGIN, "to": COPY, "mode": mode}},
    }
    direct.start()
    return direct.client("hub/A"), direct.client("one/L")


def put_keys(client, headers=None):
    for number in range(LOAD):
        client.publish(f"$KV.b.{number}", 1, headers=headers)


def limits(client):
    config = client.stream("KV_b")["config"]
    return config["max_age"] // SECOND, config["max_msgs_per_subject"]


@pytest.mark.parametrize(
    ("version", "mode", "more"),
    [
        ("2.10.26", "mirror", {}),
        ("2.15.1", "mirror", {}),
        ("2.11.11", "mirror", {"limit_marker_ttl": "1s"}),
        ("2.15.1", "standby", {"limit_marker_ttl": "1s"}),
    ],
)
def test_the_keys_of_a_new_mirror_expire_with_those_of_its_origin(direct, version, mode, more):
    origin, copy = linked(direct, version, {"ttl": "5s", "history": 3, **more}, mode)
    assert direct.converge().warnings == []
    put_keys(origin)
    wait_for(lambda: copy.stream("KV_b")["state"]["last_seq"] >= LOAD, "the keys")
    assert copy.count("KV_b") > 0
    copy.wait_for_count("KV_b", 0)
    assert limits(copy) == (5, 3)
    assert direct.converge().changes == []
    assert direct.verify()["b"]["ok"]


def test_a_key_with_a_lifetime_of_its_own_leaves_nothing_in_a_new_mirror(direct):
    origin, copy = linked(direct, "2.14.6", {"limit_marker_ttl": "1s"})
    direct.converge()
    put_keys(origin, {"Nats-TTL": "2s"})
    origin.publish("$KV.b.stays", 1)
    wait_for(lambda: copy.stream("KV_b")["state"]["last_seq"] == 2 * LOAD + 1, "the keys and their markers")
    copy.wait_for_count("KV_b", 1)
    assert [subject for subject, _published, _number in copy.stored("KV_b")] == ["$KV.b.stays"]


def test_a_new_mirror_takes_the_live_settings_of_an_unmanaged_origin(direct):
    origin, copy = linked(direct, "2.15.1", {"managed": False})
    run(origin.nc.jetstream().create_key_value(bucket="b", ttl=3600, history=4))
    put_keys(origin)
    assert direct.converge().warnings == []
    copy.wait_for_count("KV_b", LOAD)
    assert limits(copy) == (3600, 4)


def test_an_existing_mirror_keeps_its_keys_until_it_takes_the_advice(direct):
    origin, copy = linked(direct, "2.15.1", {})
    direct.converge()
    put_keys(origin)
    copy.wait_for_count("KV_b", LOAD)
    direct.topology["buckets"][ORIGIN] = {"ttl": "1s", "limit_marker_ttl": "1s", "allow": ["truncate"]}
    of_ttl, of_markers = direct.converge().warnings
    assert "Set this to 1s, with allow: [truncate]" in of_ttl
    assert "Give it extra: {allow_msg_ttl: true}, with allow: [truncate]" in of_markers
    origin.wait_for_count("KV_b", 0)
    assert (copy.count("KV_b"), limits(copy)) == (LOAD, (0, 1))
    direct.topology["buckets"][COPY] = {"ttl": "1s", "extra": {"allow_msg_ttl": True}, "allow": ["truncate"]}
    assert direct.converge().warnings == []
    copy.wait_for_count("KV_b", 0)


def test_a_standby_keeps_every_value_and_the_ttl_through_a_failover_and_back(direct):
    origin, copy = linked(direct, "2.15.1", {"ttl": "1h", "history": 3, "limit_marker_ttl": "1m"}, "standby")
    direct.converge()
    for _value in range(2):
        put_keys(origin)
    for primary in ("copy", "origin"):
        direct.topology["links"]["b"]["primary"] = primary
        assert direct.converge().unfinished == []
        for client in (origin, copy):
            client.wait_for_count("KV_b", 2 * LOAD)
            assert limits(client) == (3600, 3)
        again = direct.converge()
        assert (again.changes, again.warnings) == ([], [])
