"""Failovers with limits, deletions, headers and second runs, in which a switch could lose or double messages."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Failure
from tests.support.backups import publish_raw, stored_message
from tests.support.client import Publisher, run
from tests.support.standbys import comes_back, fails_over_with_a_tail, standby, switch, take
from tools.loopback import wait_for

SMALL = {"size": 100}


def is_open(client):
    return client.stream("ALL")["config"].get("subjects") == ["orders.>"]


def test_a_switch_to_a_standby_that_lacks_messages_is_refused_until_its_user_consents(direct):
    link, hub, dr = standby(direct, primary={"max_age": "30d"}, copy={"max_age": "30d", "max_msgs": 100})
    hub.publish("orders.x", 1000, **SMALL)
    wait_for(lambda: dr.stream("ALL")["state"]["last_seq"] == 1000)
    link["primary"] = "copy"
    for check_mode in (True, False):
        with pytest.raises(Failure, match="900 messages"):
            direct.converge(check_mode=check_mode)
    assert is_open(hub)
    assert hub.numbers("ALL") == list(range(1000))

    direct.save_in = str(direct.directory / "saved")
    direct.topology["streams"]["hub/A/ALL"]["allow"] = "recreate"
    done = switch(direct, link, "copy")
    assert [change.destroys for change in done.described if change.action == "recreate"] == [900]
    assert any("The old hub/A/ALL, with 1000 messages, is saved in" in warning for warning in done.warnings)
    assert is_open(dr)


def test_a_switch_is_refused_when_the_standby_has_holes(direct):
    link, hub, dr = standby(direct)
    hub.publish("orders.x", 200, **SMALL)
    dr.wait_for_count("ALL", 200)
    for sequence in range(50, 70):
        dr.api("STREAM.MSG.DELETE.ALL", {"seq": sequence})
    link["primary"] = "copy"
    with pytest.raises(Failure, match="20 messages"):
        direct.converge()
    assert is_open(hub)


def test_a_limit_per_subject_does_not_make_a_stream_drop_its_tail(direct):
    limit = {"max_msgs_per_subject": 1_000_000}
    link, hub, dr = standby(direct, primary={**limit, "allow": "recreate"}, copy=limit)
    hub.publish("orders.x", 100, **SMALL)
    dr.wait_for_count("ALL", 100)
    fails_over_with_a_tail(direct, link, lambda: None)
    dr.publish("orders.x", 30, first=100, **SMALL)
    comes_back(direct, "hub")
    direct.client("hub/A").publish("orders.x", 50, first=130, **SMALL)
    assert not direct.converge().unfinished
    assert dr.numbers("ALL") == list(range(180))


def test_a_wiped_primary_is_not_created_empty_and_its_consumer_goes_on_at_its_checkpoint(direct):
    link, hub, dr = standby(direct)
    hub.publish("orders.x", 200, **SMALL)
    dr.wait_for_count("ALL", 200)
    take(hub, "ALL", "billing", 60)
    direct.checkpoint()
    direct.replace_disk("hub")
    direct.wait_for_leaf("dr")
    (refusal,) = direct.converge().unfinished
    assert "is not created empty while its standby dr/L/ALL holds 200 messages" in refusal
    done = switch(direct, link, "copy")
    assert ("create", "hub/A/ALL") in [(change.action, change.address) for change in done.described]
    assert not done.unfinished
    assert take(dr, "ALL", "billing", 140) == list(range(60, 200))


def test_two_rejoins_at_once_publish_the_tail_once(direct):
    link, hub, dr = standby(direct, primary={"allow": "recreate"})
    hub.publish("orders.x", 100, **SMALL)
    dr.wait_for_count("ALL", 100)
    fails_over_with_a_tail(direct, link, lambda: hub.publish("orders.x", 5000, first=100, size=1300))
    dr.publish("orders.x", 30, first=5100, **SMALL)
    comes_back(direct, "hub")
    with ThreadPoolExecutor(2) as pool:
        runs = list(pool.map(lambda _run: direct.converge(drain_timeout=120), range(2)))
    assert [one.unfinished for one in runs] == [[], []]
    assert sorted(dr.numbers("ALL")) == list(range(5130))
    assert dr.api("STREAM.NAMES")["streams"] == ["ALL"]


def test_a_tail_that_the_new_primary_has_dropped_since_is_not_published_again(direct):
    link, hub, dr = standby(direct, primary={"max_msgs": 500}, copy={"max_msgs": 500})
    hub.publish("orders.x", 100, **SMALL)
    dr.wait_for_count("ALL", 100)
    fails_over_with_a_tail(direct, link, lambda: hub.publish("orders.x", 50, first=100, **SMALL))
    comes_back(direct, "hub")
    assert direct.converge().unfinished
    dr.publish("orders.x", 600, first=150, **SMALL)
    direct.topology["streams"]["hub/A/ALL"]["allow"] = "recreate"
    assert not direct.converge().unfinished
    assert dr.numbers("ALL") == list(range(250, 750))


def test_a_deploy_with_the_old_primary_does_not_lift_the_fence_of_a_switch(direct):
    link, hub, dr = standby(direct)
    publisher = Publisher(hub, "orders.x", other=dr, attempts=2000)
    wait_for(lambda: publisher.sent > 20)
    stale = direct.compiled
    link["primary"] = "copy"
    direct.relays["dr"].cut()
    with ThreadPoolExecutor(2) as pool:
        switching = pool.submit(direct.converge, drain_timeout=90)
        wait_for(lambda: len(hub.api("STREAM.NAMES")["streams"]) == 2, "the lease")
        other = pool.submit(direct.converge, drain_timeout=90, topology=stale)
        direct.relays["dr"].mend()
        assert not switching.result().unfinished
        # Without a term, the second run is a failback. It has to come after the first, or be refused.
        primary = hub if not other.exception() and not other.result().unfinished else dr
    expected = list(range(publisher.stop()))
    assert primary.numbers("ALL") == expected
    assert [is_open(hub), is_open(dr)] == [primary is hub, primary is dr]


def test_a_run_with_an_older_term_does_not_fail_back(direct):
    link, hub, dr = standby(direct)
    hub.publish("orders.x", 10, **SMALL)
    link["term"] = 2
    switch(direct, link, "copy")
    for term in (1, 2):
        link.update(primary="origin", term=term)
        with pytest.raises(Failure, match="term"):
            direct.converge()
    assert is_open(dr)
    link["term"] = 3
    assert not switch(direct, link, "origin").unfinished
    assert is_open(hub)
    assert not direct.converge().described


def test_a_tail_arrives_with_its_headers_as_they_are_and_just_under_max_msg_size(direct):
    limit = {"max_msg_size": 1024}
    link, hub, dr = standby(direct, "2.14.6", {**limit, "allow": "recreate"}, limit)
    headers = b"NATS/1.0\r\nTrace: first\r\nTrace: second\r\n\r\n"

    def write_tail():
        hub.publish("orders.x", 1, size=1000)
        publish_raw(hub, "orders.twice", headers, b"orders.twice 1 ")
        hub.wait_for_count("ALL", 2)

    fails_over_with_a_tail(direct, link, write_tail)
    comes_back(direct, "hub")
    assert not direct.converge().unfinished
    assert dr.numbers("ALL") == [0, 1]
    assert b"Trace: first\r\nTrace: second\r\n" in stored_message(dr, "ALL", seq=2)["hdrs"]


def test_a_switch_counts_the_deleted_messages_that_return_and_the_acknowledged_ones_that_come_again(direct):
    link, hub, dr = standby(direct)
    hub.add_consumer("ALL", "gappy", ack_policy="explicit", ack_wait=600 * 10**9)
    hub.publish("orders.x", 300, **SMALL)
    dr.wait_for_count("ALL", 300)

    async def acknowledge_all_but_the_third():
        subscription = await hub.nc.jetstream().pull_subscribe_bind("gappy", "ALL")
        for number, message in enumerate(await subscription.fetch(250, timeout=10)):
            if number != 2:
                await message.ack_sync()

    run(acknowledge_all_but_the_third())
    for sequence in range(280, 290):
        hub.api("STREAM.MSG.DELETE.ALL", {"seq": sequence})
    link["primary"] = "copy"
    notes = {change.address: change.note for change in direct.converge(check_mode=True).described}
    assert "10 messages" in notes["dr/L/ALL"]
    assert "247 messages" in notes["dr/L/ALL/gappy"]
    warnings = " ".join(direct.converge().warnings)
    assert "holds 10 messages" in warnings
    assert "247 messages" in warnings
    assert take(dr, "ALL", "gappy", 1) == [2]


@pytest.mark.parametrize(("limit", "pushed_out"), [({"max_msgs": 100}, 90), ({"max_msgs_per_subject": 100}, 90)])
def test_a_tail_pushes_out_no_newer_message_without_consent_and_a_count(direct, limit, pushed_out):
    link, hub, dr = standby(direct, primary=limit, copy=limit)
    fails_over_with_a_tail(direct, link, lambda: hub.publish("orders.x", 90, **SMALL))
    dr.publish("orders.x", 100, first=1000, **SMALL)
    comes_back(direct, "hub")
    (refusal,) = direct.converge().unfinished
    assert f"push {pushed_out} messages out of dr/L/ALL" in refusal.replace("up to ", "")
    assert dr.numbers("ALL") == list(range(1000, 1100))
    direct.topology["streams"]["hub/A/ALL"]["allow"] = "recreate"
    done = switch(direct, link, "copy")
    assert {change.address: change.destroys for change in done.described} == {"dr/L/ALL": pushed_out, "hub/A/ALL": 0}
    assert dr.numbers("ALL") == [*range(1090, 1100), *range(90)]


def test_two_messages_of_a_tail_with_one_id_both_arrive(direct):
    window = {"duplicate_window": "1s"}
    link, hub, dr = standby(direct, primary={**window, "allow": "recreate"}, copy=window)

    def write_tail():
        for number in (0, 1):
            hub.publish("orders.x", 1, first=number, headers={"Nats-Msg-Id": "reused"})
            time.sleep(1.5)

    fails_over_with_a_tail(direct, link, write_tail)
    comes_back(direct, "hub")
    assert not direct.converge().unfinished
    assert dr.numbers("ALL") == [0, 1]
