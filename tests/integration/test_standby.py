"""Failover and failback of a standby link, counted by a separate client."""

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Failure
from tests.support.client import LOAD, Publisher, listed, run
from tests.support.interrupting import is_killed
from tests.support.standbys import comes_back, standby, switch, take
from tests.support.topologies import add_link, hub_and_leaves
from tests.support.worker import Worker
from tools.loopback import wait_for
from tools.servers import NEWEST

VERSIONS = [NEWEST, *(pytest.param(version, marks=pytest.mark.matrix) for version in ("2.14.6", "2.12.8"))]


@pytest.mark.parametrize("version", VERSIONS)
def test_a_planned_switch_and_back_under_load_loses_and_doubles_nothing(direct, version):
    link, hub, dr = standby(direct, version)
    direct.topology["streams"]["hub/B/FAR"] = {}
    direct.topology["links"]["far"] = {"from": "hub/A/ALL", "to": "hub/B/FAR"}
    direct.start()
    direct.converge()
    hub.add_consumer("ALL", "undeclared", ack_policy="explicit")
    hub.publish("orders.early", 50, first=10**6)
    assert take(hub, "ALL", "undeclared", 7) == list(range(10**6, 10**6 + 7))
    publisher, worker = Publisher(hub, "orders.x", other=dr), Worker("billing", (hub, "ALL"), (dr, "ALL"))
    for primary, client in (("copy", dr), ("origin", hub)):
        sent = publisher.sent
        wait_for(lambda sent=sent: publisher.sent > sent + 50)
        assert not switch(direct, link, primary).unfinished
        assert client.stream("ALL")["config"]["subjects"] == ["orders.>"]
    expected = [*range(10**6, 10**6 + 50), *range(publisher.stop())]
    wait_for(lambda: set(worker.seen) == set(expected), "the consumer")
    worker.stop()
    far = direct.client("hub/B")
    for client, stream in ((hub, "ALL"), (dr, "ALL"), (far, "FAR")):
        client.wait_for_count(stream, len(expected))
        assert client.numbers(stream) == expected
    assert take(hub, "ALL", "undeclared", 1) == [10**6 + 7]
    assert {(one["verdict"], one["compared"] > 0) for one in direct.verify(compare="full").values()} == {
        ("caught_up", True)
    }
    assert not direct.converge().described


@pytest.mark.parametrize("version", VERSIONS)
def test_a_dead_hubs_standby_takes_over_and_gets_its_tail_once(direct, version):
    link, hub, dr = standby(direct, version)
    hub.add_consumer("ALL", "saved", ack_policy="explicit")
    hub.publish("orders.x")
    dr.wait_for_count("ALL", LOAD)
    take(hub, "ALL", "saved", 100)
    direct.checkpoint()
    take(hub, "ALL", "saved", 50)
    hub.add_consumer("ALL", "late", ack_policy="explicit")
    direct.relays["dr"].cut()
    hub.publish("orders.x", 19, first=LOAD, headers={"Nats-Expected-Stream": "ALL"})
    retried = {"first": LOAD + 19, "headers": {"Nats-Msg-Id": "sent twice"}}
    hub.publish("orders.x", 1, **retried)
    direct.kill("hub")
    direct.relays["dr"].mend()

    switch(direct, link, "copy")
    dr.publish("orders.x", 1, **retried)
    dr.publish("orders.x", first=1000)
    assert (take(dr, "ALL", "saved", 1), take(dr, "ALL", "billing", 1)) == ([100], [0])

    comes_back(direct, "hub")
    link["primary"] = "origin"
    with pytest.raises(Failure, match="dr/L/ALL was promoted"):
        direct.converge()
    hub = direct.client("hub/A")
    (unfinished,) = switch(direct, link, "copy").unfinished
    assert f"drop its {LOAD + 20} messages" in unfinished
    assert hub.stream("ALL")["config"]["subjects"] == ["_LEAFWRIGHT.unlinked.ALL"]
    expected = [*range(LOAD), LOAD + 19, *range(1000, 1000 + LOAD), *range(LOAD, LOAD + 19)]
    assert (dr.numbers("ALL"), hub.count("ALL")) == (expected, LOAD + 20)
    assert {stored for stored, _published, _number in dr.stored("ALL")} == {"orders.x"}
    assert take(dr, "ALL", "late", 1) == [0]

    direct.topology["streams"]["hub/A/ALL"]["allow"] = "recreate"
    assert not switch(direct, link, "copy").unfinished
    del direct.topology["streams"]["hub/A/ALL"]["allow"]
    hub.wait_for_count("ALL", len(expected))
    assert not switch(direct, link, "origin").unfinished
    assert hub.numbers("ALL") == expected
    assert direct.verify(compare="sample")["dr"]["verdict"] == "caught_up"


def test_a_standby_of_the_same_name_in_another_account_switches_through_durables(direct):
    link = {"from": "hub/A/ALL", "to": "hub/B/ALL", "mode": "standby", "consumer": "durable"}
    streams = {"hub/A/ALL": {"subjects": ["orders.>"]}, "hub/B/ALL": {}}
    direct.topology = {"sites": hub_and_leaves(()), "streams": streams, "links": {"dr": link}}
    direct.start()
    direct.converge()
    a, b = direct.client("hub/A"), direct.client("hub/B")
    for batch, (client, primary) in enumerate(((a, "copy"), (b, "origin"))):
        client.publish("orders.x", first=batch * LOAD)
        assert not switch(direct, link, primary).unfinished
    b.wait_for_count("ALL", 2 * LOAD)
    assert a.numbers("ALL") == b.numbers("ALL") == list(range(2 * LOAD))
    assert (len(a.consumers("ALL")), len(b.consumers("ALL"))) == (1, 0)


@pytest.mark.matrix
def test_a_link_into_the_primary_waits_for_the_failback_and_then_goes_on(direct):
    link, hub, dr = standby(direct)
    direct.topology["streams"]["dr/INNER/OUT"] = {"subjects": ["out"], "retention": "workqueue"}
    direct.topology["links"]["in"] = {"from": "dr/INNER/OUT", "to": "hub/A/ALL"}
    direct.start()
    direct.converge()
    edge = direct.client("dr/INNER")
    edge.publish("out")
    hub.wait_for_count("ALL", LOAD)
    dr.wait_for_count("ALL", LOAD)
    assert ("suspend", "in") in [(one.action, one.address) for one in switch(direct, link, "copy").described]
    edge.publish("out", first=LOAD)
    dr.publish("orders.x", 10, first=5000)
    switch(direct, link, "origin")
    dr.wait_for_count("ALL", 2 * LOAD + 10)
    assert hub.numbers("ALL") == [*range(LOAD), *range(5000, 5010), *range(LOAD, 2 * LOAD)]
    assert {one["verdict"] for one in direct.verify().values()} == {"caught_up"}


@pytest.mark.matrix
def test_a_tail_that_came_through_a_link_is_not_copied_again_after_the_failback(direct):
    link, hub, _dr = standby(direct)
    direct.topology["streams"]["hub/B/LOG"] = {"subjects": ["log"]}
    direct.topology["links"]["in"] = {"from": "hub/B/LOG", "to": "hub/A/ALL"}
    direct.start()
    direct.converge()
    direct.relays["dr"].cut()
    direct.restart("dr")
    origin = direct.client("hub/B")
    origin.publish("log")
    hub.wait_for_count("ALL", LOAD)
    assert not switch(direct, link, "copy").unfinished
    direct.relays["dr"].mend()
    origin.publish("log", first=LOAD)
    hub.wait_for_count("ALL", LOAD, timeout=120)
    switch(direct, link, "origin")
    hub.wait_for_count("ALL", 2 * LOAD)
    assert hub.numbers("ALL") == list(range(2 * LOAD))
    assert {(one["verdict"], one["doubled"]) for one in direct.verify().values()} == {("caught_up", 0)}


def test_a_buckets_tail_replaces_no_newer_value(direct):
    link, hub, dr = standby(direct)
    direct.topology.update(streams={}, consumers={}, buckets={"hub/A/prices": {}, "dr/L/prices": {}})
    hub.api("STREAM.DELETE.ALL")
    dr.api("STREAM.DELETE.ALL")
    link.update({"from": "hub/A/prices", "to": "dr/L/prices"})
    direct.start()
    direct.converge()

    def put(client, **values):
        bucket = run(client.nc.jetstream().key_value("prices"))
        for key, value in values.items():
            run(bucket.put(key, value.encode().ljust(16 * 1024)))

    def values(client):
        bucket = run(client.nc.jetstream().key_value("prices"))
        return {key: run(bucket.get(key)).value.decode().strip() for key in run(listed(bucket.keys))}

    old = {f"k{n}": "old" for n in range(LOAD)}
    put(hub, **old)
    dr.wait_for_count("KV_prices", LOAD)
    direct.relays["dr"].cut()
    put(hub, k1="tail", k2="tail")
    direct.kill("hub")
    direct.relays["dr"].mend()
    switch(direct, link, "copy")
    put(dr, k2="new", k3="new")
    comes_back(direct, "hub")
    direct.topology["buckets"]["hub/A/prices"]["allow"] = "recreate"
    switch(direct, link, "copy")
    hub = direct.client("hub/A")
    hub.wait_for_count("KV_prices", LOAD)
    switch(direct, link, "origin")
    put(hub, k4="back")
    assert values(hub) == {**old, "k1": "tail", "k2": "new", "k3": "new", "k4": "back"}


@pytest.mark.parametrize("writes", [2, *(pytest.param(n, marks=pytest.mark.matrix) for n in (1, *range(3, 13)))])
def test_a_failover_that_is_killed_is_completed_by_the_next(direct, writes):
    link, hub, dr = standby(direct)
    hub.publish("orders.x")
    dr.wait_for_count("ALL", LOAD)
    take(hub, "ALL", "billing", 30)
    direct.relays["dr"].cut()
    hub.publish("orders.x", 1100, first=LOAD)
    direct.restart("dr")
    link["primary"] = "copy"
    direct.topology["streams"]["hub/A/ALL"]["allow"] = "recreate"
    assert is_killed(direct.converge, writes)
    direct.relays["dr"].mend()
    direct.wait_for_leaf("dr")
    assert not direct.converge().unfinished
    dr = direct.client("dr/L")
    dr.publish("orders.x", 1, first=LOAD + 1100)
    hub.wait_for_count("ALL", LOAD + 1101)
    assert hub.numbers("ALL") == dr.numbers("ALL") == list(range(LOAD + 1101))
    assert take(dr, "ALL", "billing", 1) == [30]
    assert "subject_transform" not in dr.stream("ALL")["config"]
    assert not direct.converge().described


def test_a_plain_mirror_is_promoted_while_its_origin_is_offline_and_is_then_never_offered_a_recreate(direct):
    direct.topology = {"sites": hub_and_leaves(["dr"])}
    for name in ("asked", "by-hand"):
        add_link(direct.topology, name, "hub/A", "dr/L", mode="mirror")
    direct.start()
    direct.converge()
    hub, dr = direct.client("hub/A"), direct.client("dr/L")
    for name in ("asked", "by-hand"):
        hub.publish(f"{name}.x")
        dr.wait_for_count(f"C-{name}", LOAD)
    direct.kill("hub")
    direct.topology["links"]["asked"]["state"] = "absent"
    direct.topology["streams"]["dr/L/C-asked"]["subjects"] = ["asked.>"]
    direct.converge()
    dr.publish("asked.x", 1, first=LOAD)
    assert dr.numbers("C-asked") == list(range(LOAD + 1))

    config = dr.stream("C-by-hand")["config"]
    dr.api("STREAM.UPDATE.C-by-hand", {**config, "mirror": None, "subjects": ["by-hand.>"]})
    dr.publish("by-hand.x", 5, first=1000)
    comes_back(direct, "hub")
    hub = direct.client("hub/A")
    hub.publish("by-hand.x", 3, first=LOAD)
    with pytest.raises(Failure, match="was promoted") as refusal:
        direct.converge()
    assert "recreate" not in str(refusal.value)
    direct.topology["links"]["by-hand"].update(mode="standby", primary="copy")
    direct.start()
    direct.converge()
    assert direct.client("dr/L").numbers("C-by-hand") == [*range(LOAD), *range(1000, 1005), *range(LOAD, LOAD + 3)]


@pytest.mark.matrix
def test_replicated_streams_switch_fail_over_and_fail_back_under_load(estate):
    hubs, drs = ["hub1", "hub2", "hub3"], ["dr1", "dr2", "dr3"]
    sites = hub_and_leaves(["dr"])
    sites["hub"]["hosts"], sites["dr"]["hosts"] = hubs, drs
    link = {"from": "hub/A/ALL", "to": "dr/L/ALL", "mode": "standby"}
    estate.topology = {
        "sites": sites,
        "streams": {"hub/A/ALL": {"subjects": ["orders.>"], "num_replicas": 3}, "dr/L/ALL": {"num_replicas": 3}},
        "consumers": {"hub/A/ALL/billing": {"ack_wait": "2s"}},
        "links": {"dr": link},
    }
    estate.deploy()
    hub, dr = estate.client("hub/A", max_reconnect_attempts=-1), estate.client("dr/L")
    publisher = Publisher(hub, "orders.x", other=dr, pause=0.2, attempts=5000)
    worker = Worker("billing", (hub, "ALL"), (dr, "ALL"))
    for primary in ("copy", "origin"):
        link["primary"] = primary
        estate.deploy()

    # In a cluster, a mirror has no duplicate window.
    unacknowledged = {"first": 10**6, "headers": {"Nats-Msg-Id": "sent twice"}}
    hub.publish("orders.x", 1, **unacknowledged)
    estate.play("checkpoint")
    online = {name: estate.take_offline(name) for name in hubs}
    link["primary"] = "copy"
    estate.deploy(nats_verify_allow_unreachable=True)
    dr.publish("orders.x", 1, **unacknowledged)
    sent = publisher.sent
    wait_for(lambda: publisher.sent > sent + 10, "publishes at the standby")
    estate.hosts.update(online)
    estate.topology["streams"]["hub/A/ALL"]["allow"] = "recreate"
    estate.deploy()
    link["primary"] = "origin"
    estate.deploy(nats_verify_compare="full")

    expected = [*range(publisher.stop()), 10**6]
    wait_for(lambda: set(worker.seen) == set(expected), "the consumer", 120)
    worker.stop()
    for client in (hub, dr):
        client.wait_for_count("ALL", len(expected))
        assert sorted(client.numbers("ALL")) == expected


@pytest.mark.parametrize("version", [NEWEST, pytest.param("2.12.8", marks=pytest.mark.matrix)])
def test_consumers_at_both_ends_skip_nothing_and_outlive_the_next_failover(direct, version):
    link, hub, dr = standby(direct, version)
    hub.publish("orders.x", LOAD // 2)
    hub.add_consumer("ALL", "late", ack_policy="explicit", deliver_policy="new")
    hub.publish("orders.x", LOAD // 2, first=LOAD // 2)
    dr.wait_for_count("ALL", LOAD)
    run(hub.nc.request("$JS.API.CONSUMER.MSG.NEXT.ALL.late", b"1", old_style=True))
    for name, at_primary, at_standby in (("ahead", 10, 50), ("behind", 50, 10)):
        for client, count in ((hub, at_primary), (dr, at_standby)):
            client.add_consumer("ALL", name, ack_policy="explicit")
            take(client, "ALL", name, count)

    warnings = " ".join(switch(direct, link, "copy").warnings)
    assert "had its own consumer ahead" in warnings
    assert "Consumer behind gets 40 messages again" in warnings
    first = {"ahead": [10], "behind": [10], "late": [LOAD // 2]}
    assert {name: take(dr, "ALL", name, 1) for name in first} == first

    hub.wait_for_count("ALL", LOAD)
    direct.kill("dr")
    link["primary"] = "origin"
    direct.converge()
    assert {name: take(hub, "ALL", name, 1) for name in first} == first
