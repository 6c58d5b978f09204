"""What verification says of a copy's past, judged by counting its messages."""

import itertools
from datetime import datetime, timezone

import pytest

from tests.support.client import LOAD, Publisher
from tests.support.topologies import add_link, hub_and_leaves
from tools.loopback import wait_for

VERSIONS = [
    "2.14.6",
    *(pytest.param(version, marks=pytest.mark.matrix) for version in ("2.10.26", "2.12.8", "2.15.1")),
]


def start(direct, version, leaves=("one", "two")):
    for host in ("hub", *leaves):
        direct.host(host, version)
    direct.start()
    direct.converge()


def facts(link):
    return link["history"], link["lost"], [(gap["first"], gap["last"]) for gap in link["gaps"]]


@pytest.mark.parametrize("version", VERSIONS)
def test_a_gap_is_counted_and_placed_in_every_shape_of_copy(direct, version):
    topology = direct.topology = {"sites": hub_and_leaves()}
    for name, mode in (("sole", "source"), ("mirror", "mirror"), ("unread", "source"), ("trimmed", "source")):
        add_link(topology, name, "one/L", "hub/A", mode=mode)
    topology["streams"]["hub/A/C-trimmed"] = {"max_msgs": 20}
    for shape, edge in itertools.product(("apart", "alike"), ("one", "two")):
        subject = f"{shape}.{edge}" if shape == "apart" else "alike.>"
        topology["streams"].update({f"{edge}/L/{shape}": {"subjects": [subject]}, f"hub/A/{shape}": {}})
        topology["links"][f"{shape}-{edge}"] = {"from": f"{edge}/L/{shape}", "to": f"hub/A/{shape}"}
    start(direct, version)
    one, two, hub = direct.client("one/L"), direct.client("two/L"), direct.client("hub/A")
    origins = {"O-sole": "sole.x", "O-mirror": "mirror.x", "O-trimmed": "trimmed.x"}
    origins.update(apart="apart.one", alike="alike.one")

    def publish(count, first):
        for subject in origins.values():
            one.publish(subject, count, first=first)
        for subject in ("apart.two", "alike.two"):
            two.publish(subject, count, first=first)

    publish(LOAD, 0)
    for copy, count in {"C-sole": LOAD, "C-mirror": LOAD, "apart": 2 * LOAD, "alike": 2 * LOAD}.items():
        hub.wait_for_count(copy, count)
    wait_for(lambda: hub.stream("C-trimmed")["state"]["last_seq"] == LOAD)
    direct.relays["one"].cut()
    publish(100, LOAD)
    one.publish("unread.x", 7)
    for origin in (*origins, "O-unread"):
        one.api(f"STREAM.PURGE.{origin}")
    publish(30, LOAD + 100)
    direct.relays["one"].mend()

    links = direct.verify(timeout=150)
    for copy in ("C-sole", "C-mirror"):
        assert hub.numbers(copy) == [*range(LOAD), *range(LOAD + 100, LOAD + 130)]
    gap = "gap", 100, [(401, 500)]
    assert {name: facts(link) for name, link in links.items()} == {
        **dict.fromkeys(("sole", "mirror", "apart-one", "alike-one"), gap),
        **dict.fromkeys(("apart-two", "alike-two"), ("whole", 0, [])),
        "unread": ("gap", 7, [(1, 7)]),
        "trimmed": ("gap", 100, []),
    }
    assert {(link["verdict"], link["ok"]) for link in links.values()} == {("caught_up", True)}
    assert "holds all" not in links["sole"]["reason"]

    now = datetime.now(timezone.utc).isoformat()
    topology["links"]["sole"]["verify"] = {"history_since": now}
    strict = direct.verify(on_gap="fail")
    assert [name for name, link in strict.items() if link["ok"]] == ["alike-two", "apart-two", "sole"]
    assert strict["mirror"]["verdict"] == "incomplete"


@pytest.mark.parametrize("version", VERSIONS)
def test_what_is_missing_by_design_raises_no_alarm(direct, version):
    topology = direct.topology = {"sites": hub_and_leaves(leaves=())}
    links = {
        "filtered": ({"filter_subjects": "filtered.a"}, "whole"),
        "filtered-mirror": ({"filter_subjects": "filtered-mirror.a", "mode": "mirror"}, "whole"),
        "filtered-and-aged": ({"filter_subjects": "filtered-and-aged.a"}, "unknown"),
        "renamed": ({"subject_transforms": [{"src": "renamed.>", "dest": "other.>"}]}, "whole"),
        "from-sequence": ({"start_sequence": 30}, "whole"),
        "from-time": ({"start_time": "2020-01-01"}, "whole"),
        "dropped-before": ({}, "whole"),
        "dropped-before-mirror": ({"mode": "mirror"}, "whole"),
        "holes-before": ({}, "whole"),
        "trimmed": ({}, "whole"),
        "trimmed-mirror": ({"mode": "mirror"}, "whole"),
        "latest-only": ({}, "whole"),
        "latest-only-mirror": ({"mode": "mirror"}, "unknown"),
        "deduplicated": ({}, "unknown"),
    }
    for name, (settings, _history) in links.items():
        add_link(topology, name, "hub/A", "hub/B", **settings)
    streams = topology["streams"]
    streams.update({f"hub/B/C-{name}": {"max_msgs": 50} for name in ("trimmed", "trimmed-mirror")})
    streams.update({f"hub/B/C-{name}": {"max_msgs_per_subject": 5} for name in ("latest-only", "latest-only-mirror")})
    streams["hub/B/C-deduplicated"] = {"duplicate_window": "1h"}
    streams["hub/A/O-deduplicated"]["duplicate_window"] = "100ms"
    topology["buckets"] = {"hub/A/prices": {}, "hub/B/prices": {}, "hub/B/sourced": {}}
    topology["links"]["bucket"] = {"from": "hub/A/prices", "to": "hub/B/prices", "mode": "mirror"}
    topology["links"]["sourced-bucket"] = {"from": "hub/A/prices", "to": "hub/B/sourced"}
    direct.host("hub", version)
    direct.start()
    declared, topology["links"] = topology["links"], {}
    copies = {key: streams.pop(key) for key in list(streams) if key.startswith("hub/B")}
    buckets, topology["buckets"] = topology["buckets"], {"hub/A/prices": {}}
    direct.converge()
    origin = direct.client("hub/A")

    def publish(count, size):
        for name, last in itertools.product(links, "ab"):
            origin.publish(f"{name}.{last}", count, size)
        for key in "aba":
            origin.publish(f"$KV.prices.{key}", 3, 100)

    publish(20, 100)
    for name in ("dropped-before", "dropped-before-mirror"):
        origin.api(f"STREAM.PURGE.O-{name}", {"keep": 5})
    origin.api("STREAM.MSG.DELETE.O-holes-before", {"seq": 10})
    topology.update(links=declared, buckets=buckets, streams={**streams, **copies})
    direct.converge()
    publish(LOAD // 2, 16 * 1024)
    for name in ("filtered", "filtered-mirror", "filtered-and-aged"):
        origin.publish(f"{name}.a", 1)
    before = origin.count("O-deduplicated")
    wait_for(
        lambda: (
            origin.publish("deduplicated.a", 1, headers={"Nats-Msg-Id": "same"})
            or origin.count("O-deduplicated") > before + 2
        )
    )
    origin.publish("deduplicated.a", 1, headers={"Nats-Msg-Id": "other"})
    direct.client("hub/B").wait_for_count("C-filtered-and-aged", 221)
    origin.api("STREAM.PURGE.O-filtered-and-aged", {"keep": 100})
    if version == "2.10.26":
        # That server never gets past a duplicate, so the alarm is right.
        topology["links"]["deduplicated"]["verify"] = {"timeout": "5s"}
    found = direct.verify(on_gap="fail")
    if version == "2.10.26":
        assert not found.pop("deduplicated")["ok"]
        assert direct.client("hub/B").count("C-deduplicated") == before + 1
        del links["deduplicated"]
    assert {name: link["verdict"] for name, link in found.items()} == dict.fromkeys(found, "caught_up")
    assert {name: link["history"] for name, link in found.items()} == {
        **{name: history for name, (_settings, history) in links.items()},
        "bucket": "unknown",
        "sourced-bucket": "unknown",
    }
    assert not direct.converge().changes


@pytest.mark.parametrize("mode", ["source", pytest.param("mirror", marks=pytest.mark.matrix)])
def test_an_origin_that_outruns_its_link_is_losing_and_then_has_a_gap(direct, mode):
    topology = direct.topology = {"sites": hub_and_leaves(["one"])}
    add_link(topology, "up", "one/L", "hub/A", mode=mode)
    topology["streams"]["one/L/O-up"]["max_msgs"] = 30
    start(direct, None, ["one"])
    relay, origin, hub = direct.relays["one"], direct.client("one/L"), direct.client("hub/A")
    relay.bits_per_second, relay.round_trip = 4e6, 0.1
    publisher = Publisher(origin, "up.x", pause=0.002, incompressible=True)
    wait_for(lambda: hub.count("C-up") > 50)
    link = direct.verify()["up"]
    sent = publisher.stop()
    assert (link["verdict"], link["history"], link["ok"]) == ("incomplete", "losing", False)
    relay.bits_per_second = None
    wait_for(lambda: hub.numbers("C-up")[-1] == sent - 1, timeout=90)
    link, copied = direct.verify()["up"], set(hub.numbers("C-up"))
    assert (link["verdict"], link["history"], link["lost"]) == ("caught_up", "gap", sent - len(copied))
    assert link["gaps"]
    assert not any(number - 1 in copied for gap in link["gaps"] for number in range(gap["first"], gap["last"] + 1))


@pytest.mark.matrix
@pytest.mark.parametrize("copied", [0, LOAD])
def test_a_source_that_takes_a_later_position_from_its_durable_is_found(direct, copied):
    """Under load, 2.15.1 can answer a reconnecting source with a position that it never got the messages for."""
    topology = direct.topology = {"sites": hub_and_leaves(["one"])}
    for retention in ("limits", "workqueue"):
        add_link(topology, retention, "one/L", "hub/A", retention, consumer="durable")
    start(direct, None, ["one"])
    origin, hub = direct.client("one/L"), direct.client("hub/A")
    for name in topology["links"]:
        origin.publish(f"{name}.x", copied)
        hub.wait_for_count(f"C-{name}", copied)
    direct.kill("hub")
    for name in topology["links"]:
        origin.publish(f"{name}.x", 128 + LOAD, first=copied)
        (durable,) = origin.consumers(f"O-{name}")
        origin.api(f"CONSUMER.RESET.O-{name}.{durable}", {"seq": copied + 129})
    direct.restart("hub")
    for name in topology["links"]:
        direct.client("hub/A").wait_for_count(f"C-{name}", copied + LOAD)
    links = direct.verify()
    assert {name: (link["verdict"], link["history"], link["lost"]) for name, link in links.items()} == {
        "limits": ("incomplete", "skipped", 0),
        "workqueue": ("incomplete", "skipped", 0),
    }, {name: link["reason"] for name, link in links.items()}
