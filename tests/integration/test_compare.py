"""A copy's subjects and payloads, compared with its origin's."""

import base64

import pytest

from tests.support.client import LOAD, run
from tests.support.topologies import add_link, hub_and_leaves
from tools.loopback import wait_for
from tools.servers import NEWEST

VERSIONS = [NEWEST, *(pytest.param(version, marks=pytest.mark.matrix) for version in ("2.14.6", "2.10.26"))]


@pytest.mark.parametrize("version", VERSIONS)
def test_healthy_copies_compare_equal_through_filters_and_transforms_and_nothing_is_consumed(direct, version):
    topology = direct.topology = {"sites": hub_and_leaves(["one"])}
    transforms = [
        {"src": "renamed.*.>", "dest": "new.$1.>"},
        {"src": "renamed.*", "dest": "part.{{partition(3,1)}}.$1"},
    ]
    add_link(topology, "mirror", "one/L", "hub/A", mode="mirror")
    add_link(topology, "filtered", "one/L", "hub/A", filter_subjects="filtered.a.>")
    add_link(topology, "renamed", "one/L", "hub/A", subject_transforms=transforms)
    add_link(topology, "trimmed", "one/L", "hub/A")
    add_link(topology, "shared", "one/L", "hub/A")
    topology["links"]["shared"]["to"] = "hub/A/C-filtered"
    topology["streams"]["hub/A/C-trimmed"]["max_msgs"] = 100
    counts = {"mirror": LOAD, "filtered": LOAD // 2, "renamed": LOAD, "trimmed": 100, "shared": LOAD}
    if version >= "2.14":
        add_link(topology, "interest", "one/L", "hub/A", "interest")
        topology["consumers"] = {"one/L/O-interest/idle": {}}
        counts["interest"] = LOAD
    for site in ("hub", "one"):
        direct.host(site, version)
    direct.start()
    direct.converge()
    origin = direct.client("one/L")
    for name in counts:
        origin.publish(f"{name}.a.x", LOAD // 2)
        origin.publish(f"{name}.b", LOAD // 2)
    consumers = {name: origin.consumers(f"O-{name}").keys() for name in counts}
    full, sample = direct.verify(compare="full"), direct.verify(compare="sample")
    assert {name: (one["verdict"], one["compared"]) for name, one in full.items()} == {
        name: ("caught_up", count) for name, count in counts.items()
    }
    assert all(one["ok"] and 0 < one["compared"] <= 302 for one in sample.values())
    assert consumers == {name: origin.consumers(f"O-{name}").keys() for name in counts}
    assert all(origin.count(f"O-{name}") == LOAD for name in counts)


def test_the_first_differing_sequences_are_named_without_a_payload(direct):
    direct.topology = {"sites": hub_and_leaves(())}
    add_link(direct.topology, "up", "hub/A", "hub/B")
    # Later servers refuse a publish with a source's header.
    direct.host("hub", "2.12.8")
    direct.start()
    direct.converge()
    origin, copy = direct.client("hub/A"), direct.client("hub/B")
    origin.publish("up.x", 25_000, size=300)
    copy.wait_for_count("C-up", 25_000)

    # Only a copy that was rebuilt by other means can differ from its origin in the middle.
    config = copy.stream("C-up")["config"]
    header = base64.b64decode(copy.api("STREAM.MSG.GET.C-up", {"seq": 1})["message"]["hdrs"]).decode()
    words = header.partition("Nats-Stream-Source: ")[2].split("\r\n")[0].split(" ")
    copy.api("STREAM.DELETE.C-up")
    copy.add_stream("C-up", subjects=["up.*"])

    async def forge():
        for number in range(25_000):
            payload = f"up.x {number} ".encode().ljust(300, b"!" if number in (776, 23_455) else b".")
            source = " ".join([words[0], str(number + 1), *words[2:]])
            await copy.nc.publish("up.y" if number == 900 else "up.x", payload, headers={"Nats-Stream-Source": source})
            if number % 1000 == 0:
                await copy.nc.request("$JS.API.STREAM.INFO.C-up", timeout=30)

    run(forge())
    copy.wait_for_count("C-up", 25_000)
    copy.api("STREAM.UPDATE.C-up", config)
    assert direct.verify()["up"]["verdict"] == "caught_up"
    found = direct.verify(compare="full")["up"]
    assert (found["verdict"], found["cause"], found["compared"]) == ("incomplete", "differs", 25_000)
    assert found["reason"].endswith("in 3 messages, first at the origin's sequence 777, 901, 23456.")


def test_a_comparison_after_restores_covers_the_whole_copy_or_says_what_it_left_out(direct):
    topology = direct.topology = {"sites": hub_and_leaves(())}
    add_link(topology, "up", "hub/A", "hub/B")
    for stream in topology["streams"].values():
        stream["allow"] = "recreate"
    direct.start()
    direct.converge()
    origin, copy = direct.client("hub/A"), direct.client("hub/B")
    origin.publish("up.x", 200, size=100)
    copy.wait_for_count("C-up", 200)
    direct.back_up("hub/A/O-up", "hub/B/C-up")

    direct.restore("hub/B/C-up")
    copy.api("STREAM.MSG.DELETE.C-up", {"seq": 50})
    found = direct.verify(compare="full")["up"]
    assert (found["cause"], found["compared"], "left out" in found["reason"]) == ("differs", 199, False)

    direct.restore("hub/A/O-up")
    origin.publish("up.x", 210, size=100, first=200)
    copy.wait_for_count("C-up", 409)
    found = direct.verify(compare="full")["up"]
    assert found["compared"] == 210
    assert "210 messages compared equal. The copy's sequences 1-200 were left out" in found["reason"]


@pytest.mark.parametrize("consumer", ["durable", pytest.param("ephemeral", marks=pytest.mark.matrix)])
def test_a_restored_copy_that_has_caught_up_again_is_compared_whole(direct, consumer):
    topology = direct.topology = {"sites": hub_and_leaves(())}
    add_link(topology, "up", "hub/A", "hub/B", consumer=consumer)
    topology["streams"]["hub/B/C-up"]["allow"] = "recreate"
    direct.start()
    direct.converge()
    origin, copy = direct.client("hub/A"), direct.client("hub/B")
    origin.publish("up.x", 200, size=100)
    copy.wait_for_count("C-up", 200)
    direct.back_up("hub/B/C-up")
    origin.publish("up.x", 210, size=100, first=200)
    copy.wait_for_count("C-up", 410)

    direct.restore("hub/B/C-up")
    copy.wait_for_count("C-up", 410)
    copy.api("STREAM.MSG.DELETE.C-up", {"seq": 50})
    found = direct.verify(compare="full")["up"]
    assert (found["cause"], found["compared"], "left out" in found["reason"]) == ("differs", 409, False)


def test_a_gap_among_messages_with_ids_is_told_from_dropped_duplicates(direct):
    direct.topology = {"sites": hub_and_leaves(())}
    add_link(direct.topology, "up", "hub/A", "hub/A", consumer="durable")
    direct.topology["streams"]["hub/A/C-up"].update(subjects=["own"], duplicate_window="10m")
    direct.start()
    direct.converge()
    client = direct.client("hub/A")

    def publish(subject, numbers):
        for number in numbers:
            client.publish(subject, 1, first=number, headers={"Nats-Msg-Id": f"id-{number}"})

    publish("own", [3, 4])
    publish("up.x", range(LOAD))
    client.wait_for_count("C-up", LOAD)
    assert direct.verify(compare="full")["up"]["verdict"] == "caught_up"

    # The durable is set past messages that it has not delivered. The source may drop more after such a reset.
    (durable,) = client.consumers("O-up")
    client.api(f"CONSUMER.PAUSE.O-up.{durable}", {"pause_until": "2222-01-01T00:00:00Z"})
    publish("up.x", range(LOAD, LOAD + 50))
    client.api(f"CONSUMER.RESET.O-up.{durable}", {"seq": LOAD + 51})
    client.api(f"CONSUMER.PAUSE.O-up.{durable}", {})
    publish("up.x", range(LOAD + 50, 3 * LOAD))
    wait_for(lambda: client.numbers("C-up")[-1] == 3 * LOAD - 1, "the last message")
    missing = 3 * LOAD - client.count("C-up")
    entry = direct.verify(compare="full")["up"]
    assert missing >= 50
    assert (entry["verdict"], entry["ok"]) == ("incomplete", False)
    assert f"differs from its origin in {missing} messages" in entry["reason"]
