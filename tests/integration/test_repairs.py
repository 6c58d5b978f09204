"""An end that is created, recreated or put back, and what the next deploy makes of it."""

import asyncio
import signal
import threading

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._client import gate
from tests.support.client import LOAD, Publisher
from tests.support.recovery.settings import End, Settings
from tests.support.recovery.sites import TwoSites
from tests.support.topologies import add_link, hub_and_leaves
from tools.loopback import wait_for

matrix = pytest.mark.matrix


def linked(direct, version, retention="limits", **link):
    """One link from the leaf to the hub, whose copy stands at 100."""
    direct.topology = {"sites": hub_and_leaves(["one"])}
    add_link(direct.topology, "up", "one/L", "hub/A", retention, **link)
    for host in ("hub", "one"):
        direct.host(host, version)
    direct.start()
    direct.converge()
    origin, copy = direct.client("one/L"), direct.client("hub/A")
    if link.get("consumer") == "managed":
        wait_for(lambda: origin.consumers("O-up"), "the server's own consumer")
    origin.publish("up.x", 100)
    copy.wait_for_count("C-up", 100)
    assert direct.verify()["up"]["history"] == "whole"
    return origin, copy


def recreate_by_hand(origin):
    config, consumers = origin.stream("O-up")["config"], origin.consumers("O-up")
    origin.api("STREAM.DELETE.O-up")
    origin.api("STREAM.CREATE.O-up", config)
    for name, info in consumers.items():
        if not info["config"].get("sourcing"):
            origin.api(f"CONSUMER.CREATE.O-up.{name}", {"stream_name": "O-up", "config": info["config"]})


def reconnect(direct):
    direct.restart("hub")
    direct.wait_for_leaf("one")
    return direct.client("hub/A")


def strand(direct, origin, destroyed=30):
    """The copy passes over the new origin's first hundred messages. A durable gets the first 30 acknowledged."""
    recreate_by_hand(origin)
    origin.publish("up.x", 30, first=100)
    copy = reconnect(direct)
    wait_for(lambda: any(info.get("push_bound") for info in origin.consumers("O-up").values()), timeout=90)
    origin.wait_for_count("O-up", 30 - destroyed, timeout=90)
    origin.publish("up.x", 90, first=130)
    copy.wait_for_count("C-up", 120)
    origin.wait_for_count("O-up", 100 - destroyed)
    return copy


@pytest.mark.parametrize(("kind", "lost"), [("durable", 30), pytest.param("managed", 0, marks=matrix)])
def test_a_workqueues_stranded_messages_are_copied_exactly_under_load(direct, kind, lost):
    origin, _copy = linked(direct, "2.14.6", "workqueue", consumer=kind)
    copy = strand(direct, origin, lost)
    link = direct.verify()["up"]
    assert (link["verdict"], link["history"], link["skipped"], link["lost"]) == (
        "incomplete",
        "skipped",
        100 - lost,
        lost,
    )
    assert link["gaps"][-1] == {"first": lost + 1, "last": 100, "held": True}
    assert link["fix"].startswith("Run deploy")

    assert f"copies on from sequence {lost + 1}." in direct.converge(check_mode=True).warnings[0]
    assert origin.count("O-up") == 100 - lost
    publisher = Publisher(origin, "up.later")
    assert direct.converge().unfinished == []
    sent = publisher.stop()
    origin.wait_for_count("O-up", 0)
    stored = copy.stored("C-up")
    assert sorted(n for subject, _, n in stored if subject == "up.x") == [*range(100), *range(100 + lost, 220)]
    assert sorted(n for subject, _, n in stored if subject == "up.later") == list(range(sent))
    link = direct.verify()["up"]
    assert (link["verdict"], link["lost"], link["doubled"]) == ("caught_up", lost, 0)
    assert link["history"] == ("gap" if lost else "whole")
    assert not direct.converge().changes
    copy = reconnect(direct)
    origin.publish("up.x", 5, first=220)
    copy.wait_for_count("C-up", len(stored) + 5)


@matrix
def test_the_servers_own_consumer_is_set_back_without_costing_an_interest_stream_a_message(direct):
    origin, _copy = linked(direct, "2.14.6", "interest", consumer="managed", allow="recopy")
    recreate_by_hand(origin)
    slow = {"durable_name": "slow", "ack_policy": "explicit"}
    origin.api("CONSUMER.CREATE.O-up.slow", {"stream_name": "O-up", "config": slow})
    origin.publish("up.x", 30, first=100)
    copy = reconnect(direct)
    wait_for(lambda: any(info.get("push_bound") for info in origin.consumers("O-up").values()), timeout=90)
    assert direct.verify()["up"]["history"] == "skipped"
    assert direct.converge().unfinished == []
    origin.publish("up.x", first=130)
    copy.wait_for_count("C-up", 130 + LOAD)
    assert copy.numbers("C-up") == list(range(130 + LOAD))
    assert len(origin.consumers("O-up")) == 2


@matrix
def test_a_mirror_is_stopped_and_goes_on_as_a_source_with_all_that_it_has(direct):
    origin, _copy = linked(direct, "2.15.1", "workqueue", mode="mirror")
    copy = strand(direct, origin)
    (unfinished,) = direct.converge().unfinished
    assert "It is stopped" in unfinished
    assert "mode: source" in direct.verify()["up"]["fix"]
    assert not direct.converge().changes
    # A restart is when a workqueue drops all that lies below its consumer's acknowledgements.
    direct.restart("one")
    origin = direct.client("one/L")
    origin.publish("up.x", first=220)
    assert origin.count("O-up") == 70 + LOAD
    direct.topology["links"]["up"].update(mode="source", allow="recopy")
    direct.wait_for_leaf("one")
    assert direct.converge().unfinished == []
    origin.wait_for_count("O-up", 0, timeout=150)
    assert sorted(copy.numbers("C-up")) == [*range(100), *range(130, 220 + LOAD)]
    assert direct.verify()["up"]["lost"] == 30


@pytest.mark.parametrize("version", ["2.15.1", pytest.param("2.14.6", marks=matrix)])
def test_a_copy_from_an_old_disk_is_repaired_exactly_or_told_what_would_double(direct, version):
    origin, copy = linked(direct, version, consumer="durable")

    def put_back(first):
        direct.save_disk("hub")
        origin.publish("up.x", 50, first=first)
        wait_for(lambda: next(iter(origin.consumers("O-up").values()))["ack_floor"]["stream_seq"] == first + 50, "", 90)
        direct.replace_disk("hub", with_old=True)
        return direct.client("hub/A")

    copy = put_back(100)
    link = direct.verify()["up"]
    assert (link["verdict"], link["gaps"]) == ("incomplete", [{"first": 101, "last": 150, "held": True}])
    direct.converge()
    assert direct.verify()["up"]["history"] == "whole"
    assert copy.numbers("C-up") == list(range(150))

    copy = put_back(150)
    origin.publish("up.x", first=200)
    copy.wait_for_count("C-up", 150 + LOAD, timeout=90)
    link = direct.verify()["up"]
    assert (link["verdict"], link["skipped"]) == ("incomplete", 50)
    assert f"from sequence 151, which doubles {LOAD} messages" in link["fix"]
    assert not direct.converge().changes
    direct.topology["links"]["up"]["allow"] = "recopy"
    direct.converge()
    link = direct.verify()["up"]
    assert (link["verdict"], link["history"], link["doubled"]) == ("caught_up", "doubled", LOAD)
    assert sorted(copy.numbers("C-up")) == sorted([*range(200 + LOAD), *range(200, 200 + LOAD)])
    assert not direct.converge().changes


@matrix
@pytest.mark.parametrize("version", ["2.10.26", "2.14.6", "2.15.1"])
def test_an_origin_from_an_old_disk_is_found_even_after_it_has_passed_its_copy(direct, version):
    origin, copy = linked(direct, version)
    direct.save_disk("one")
    origin = direct.client("one/L")
    origin.publish("up.x", 60, first=100)
    copy.wait_for_count("C-up", 160, timeout=90)
    direct.relays["one"].cut()
    direct.replace_disk("one", with_old=True)
    origin = direct.client("one/L")
    origin.publish("up.x", LOAD, first=160)
    direct.relays["one"].mend()
    copy.wait_for_count("C-up", 100 + LOAD, timeout=90)
    link = direct.verify()["up"]
    assert (link["verdict"], link["gaps"]) == ("incomplete", [{"first": 101, "last": 160, "held": True}])
    assert f"doubles {LOAD - 60} messages" in link["fix"]


@pytest.mark.parametrize("version", ["2.15.1", pytest.param("2.14.6", marks=matrix)])
def test_an_origin_recreated_by_hand_is_left_to_a_server_that_heals_it_and_else_moved(direct, version):
    origin, copy = linked(direct, version)
    recreate_by_hand(origin)
    origin.publish("up.x", 40, first=100)
    assert bool(direct.converge().changes) is (version < "2.15")
    assert direct.verify(timeout=90)["up"]["ok"]
    origin.publish("up.x", first=140)
    link = direct.verify()["up"]
    assert (link["verdict"], link["history"]) == ("caught_up", "whole")
    assert copy.numbers("C-up") == list(range(140 + LOAD))


@pytest.mark.parametrize("mode", [pytest.param("source", marks=matrix), "mirror"])
def test_an_origin_that_is_recreated_with_consent_goes_on_after_its_copy(direct, mode):
    origin, copy = linked(direct, "2.14.6", "workqueue", mode=mode)
    publisher = Publisher(origin, "up.y", pause=0.005)
    direct.topology["streams"]["one/L/O-up"].update(storage="memory", allow="recreate")
    direct.converge()
    first = origin.stream("O-up")["config"]["first_seq"]
    publisher.stop()
    last = origin.stream("O-up")["state"]["last_seq"]
    link = direct.verify(timeout=90)["up"]
    assert (link["verdict"], link["position"], link["skipped"]) == ("caught_up", last, 0)
    assert first > 100
    assert all(gap["last"] < first for gap in link["gaps"]), (first, link, copy.count("C-up"))
    assert copy.count("C-up") == last - link["lost"]
    assert not direct.converge().changes


@matrix
@pytest.mark.parametrize("version", ["2.14.6", "2.15.1"])
@pytest.mark.parametrize("cause", ["origin", "mirrored origin", "start", "deletion"])
def test_a_new_durables_first_messages_are_not_taken_for_those_of_the_old_one(direct, version, cause):
    mode = "mirror" if "mirrored" in cause else "source"
    origin, copy = linked(direct, version, "limits" if cause == "start" else "workqueue", mode=mode, consumer="durable")
    if cause == "start":
        direct.topology["links"]["up"].update(start_sequence=101, allow="recopy")
    elif cause == "deletion":
        origin.api(f"CONSUMER.DELETE.O-up.{min(origin.consumers('O-up'))}")
    else:
        direct.topology["streams"]["one/L/O-up"].update(storage="memory", allow="recreate")
    direct.converge()
    # One by one, and before the next heartbeat shows the source that its consumer is another.
    for number in range(100, 100 + LOAD):
        origin.publish("up.x", 1, first=number)
    copy.wait_for_count("C-up", 100 + LOAD, timeout=40)
    assert copy.numbers("C-up") == list(range(100 + LOAD))
    assert not direct.converge().changes


@pytest.mark.parametrize("version", ["2.14.6", *(pytest.param(v, marks=matrix) for v in ("2.10.26", "2.15.1"))])
def test_a_new_filter_or_prefix_continues_from_the_copys_position(direct, version):
    topology = direct.topology = {"sites": hub_and_leaves(leaves=())}
    add_link(topology, "f", "hub/A", "hub/B", filter_subjects="f.a", on_change="continue")
    add_link(topology, "p", "hub/A", "hub/B", on_change="continue")
    direct.host("hub", version)
    direct.start()
    direct.converge()
    origin, copy = direct.client("hub/A"), direct.client("hub/B")
    origin.publish("f.b", 5)
    publishers = {"C-f": Publisher(origin, "f.a"), "C-p": Publisher(origin, "p.a")}
    wait_for(lambda: copy.count("C-f") and copy.count("C-p"))
    topology["links"]["f"]["filter_subjects"] = ["f.a", "f.b"]
    topology["links"]["p"]["api_prefix"] = "OTHER.API"
    direct.start()
    direct.converge()
    origin.publish("f.b", 5, first=5)
    origin.publish("f.a", 1, first=10**6)
    wait_for(lambda: ("f.a", "f.a", 10**6) in copy.stored("C-f"), timeout=60)
    # Back to a filter whose old position the server would find again.
    topology["links"]["f"]["filter_subjects"] = "f.a"
    direct.converge()
    sent = {name: publisher.stop() for name, publisher in publishers.items()}
    direct.restart("hub")
    links = direct.verify(on_gap="fail")
    assert {link["verdict"] for link in links.values()} == {"caught_up"}
    assert copy.numbers("C-p") == list(range(sent["C-p"]))
    stored = copy.stored("C-f")
    assert sorted(n for subject, _, n in stored if subject == "f.a") == [*range(sent["C-f"]), 10**6]
    assert [n for subject, _, n in stored if subject == "f.b"] == list(range(5, 10))
    assert not direct.converge().changes


def test_a_new_link_into_a_copy_that_has_dropped_messages_brings_its_backlog(direct):
    topology = direct.topology = {"sites": hub_and_leaves(leaves=())}
    add_link(topology, "old", "hub/A", "hub/B")
    topology["streams"].update({"hub/A/LATE": {"subjects": ["late"]}, "hub/B/C-old": {"max_msgs": LOAD + 5}})
    late = topology["links"]["late"] = {"from": "hub/A/LATE", "to": "hub/B/C-old"}
    direct.start()
    del topology["links"]["late"]
    direct.converge()
    origin, copy = direct.client("hub/A"), direct.client("hub/B")
    origin.publish("late")
    origin.publish("old.x", LOAD + 10, 100)
    wait_for(lambda: copy.stream("C-old")["state"]["last_seq"] == LOAD + 10)
    topology["links"]["late"] = late
    direct.converge()
    assert direct.verify()["late"]["verdict"] == "caught_up"
    assert [number for subject, _, number in copy.stored("C-old") if subject == "late"] == list(range(LOAD))


@pytest.fixture
def clustered_origin(tmp_path, version):
    """A link from a workqueue in a cluster to a single server."""
    ends = End("hub", version, 3, {}), End("dr", version, 1, {})
    sites = TwoSites(tmp_path, Settings(0, "stream", "source", *ends, subjects=1, headers=(), large=0, events=()))
    sites.topology.update(streams={}, consumers={}, links={})
    add_link(sites.topology, "up", "hub/A", "dr/L", "workqueue")
    try:
        sites.start()
        sites.converge()
        yield sites
    finally:
        sites.close()


def pass_over_thirty(sites):
    """Have the copy pass over the first 30 of 40 messages, and keep later ones coming."""
    origin = sites.client("hub/A", "hub")
    sites.kill("dr")
    origin.publish("up.x", 40)
    (durable,) = origin.consumers("O-up")
    origin.api(f"CONSUMER.RESET.O-up.{durable}", {"seq": 31})
    # A durable that is never idle asks for no acknowledgements, so the origin also holds what has been copied.
    publisher = Publisher(origin, "up.later", size=100)
    sites.restart("dr")
    copy = sites.client("dr/L", "dr")
    wait_for(lambda: copy.count("C-up") > 200, "more messages than a search for gaps reads", 60)
    return origin, copy, publisher


def slow_down_the_next_pause(sites, node, monkeypatch):
    """Make this node the meta leader, and hold up its followers for a moment when a run pauses a consumer.

    The run also takes its time after each reset, since a durable asks for acknowledgements after an idle second.
    """
    system = sites.client("hub/SYS", node)
    if sites.monitor(node, "jsz")["meta_cluster"]["leader"] != node:
        system.api("META.LEADER.STEPDOWN", {"placement": {"preferred": node}})
    wait_for(lambda: sites.monitor(node, "jsz")["meta_cluster"].get("leader") == node, "the new meta leader")
    followers = [other for other in sites.nodes["hub"] if other != node]
    send = gate.send
    url = sites.url

    async def send_slowly(api, subject, *arguments):
        while subject.startswith("CONSUMER.PAUSE.") and followers:
            follower = followers.pop()
            sites.signal(follower, signal.SIGSTOP)
            threading.Timer(0.3, sites.signal, (follower, signal.SIGCONT)).start()
        answer = await send(api, subject, *arguments)
        if subject.startswith("CONSUMER.RESET."):
            await asyncio.sleep(2)
        return answer

    monkeypatch.setattr(sites, "url", lambda site: url(node if site == "hub" else site))
    monkeypatch.setattr(gate, "send", send_slowly)


@pytest.mark.parametrize("version", ["2.15.1", pytest.param("2.14.6", marks=matrix)])
def test_a_repair_in_a_cluster_neither_loses_nor_doubles_a_workqueues_messages(clustered_origin, monkeypatch):
    """A cluster answers a pause before it takes effect. A consumer that is set back until then delivers again."""
    sites = clustered_origin
    origin, copy, publisher = pass_over_thirty(sites)
    slow_down_the_next_pause(sites, origin.stream("O-up")["cluster"]["leader"], monkeypatch)
    assert sites.converge().unfinished == []
    sent = publisher.stop()
    origin.wait_for_count("O-up", 0)
    stored = copy.stored("C-up")
    assert sorted(number for subject, _, number in stored if subject == "up.x") == list(range(40))
    assert sorted(number for subject, _, number in stored if subject == "up.later") == list(range(sent))


@matrix
@pytest.mark.parametrize("version", ["2.15.1"])
def test_a_repair_says_so_if_the_origin_drops_the_stranded_messages_meanwhile(clustered_origin, monkeypatch):
    origin, _copy, publisher = pass_over_thirty(clustered_origin)
    send = gate.send

    async def send_and_purge(api, subject, *arguments):
        answer = await send(api, subject, *arguments)
        if subject.startswith("CONSUMER.RESET."):
            await asyncio.to_thread(origin.api, "STREAM.PURGE.O-up", {"seq": 31})
        return answer

    monkeypatch.setattr(gate, "send", send_and_purge)
    warnings = clustered_origin.converge().warnings
    publisher.stop()
    assert warnings[-1] == (
        "links.up: the origin no longer has the messages that the repair was to copy. "
        "The origin dropped, before they were read, 30 messages (1-30)."
    )
