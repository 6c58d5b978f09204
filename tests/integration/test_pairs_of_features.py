"""Every pair of values of the collection's features, in generated estates that each move 6 MB."""

import contextlib
import os
import re
from itertools import combinations

import pytest

from tests.support.client import LOAD, SIZE, run
from tests.support.feature_estate import FeatureEstate
from tests.support.pairs_of_features import FEATURES, SIMPLEST, UNSUPPORTED, covering_choices, pairs_of
from tools.loopback import wait_for

pytestmark = pytest.mark.matrix
CHOICES = covering_choices()
EVERY_NUMBER = list(range(LOAD))


class Source:
    """Each kind declares itself in `__init__`. `move` then sends the load, and counts it at the far end."""

    def __init__(self, features, topology):
        self.features = features
        topology["streams"] = {
            f"{features.leaf}/L/OUT": {"subjects": ["sales.>"], "retention": "workqueue"},
            "hub/B/ALL": features.on_the_hub,
        }
        topology["links"] = {"sales": {"from": f"{features.leaf}/L/OUT", "to": "hub/B/ALL"}}

    def move(self, hub):
        edges = self.features.edges
        for edge in edges:
            self.features.at_an_edge(edge).publish(f"sales.{edge}")
        hub.wait_for_count("ALL", LOAD * len(edges))
        stored = [(subject, number) for subject, _published, number in hub.stored("ALL")]
        assert sorted(stored) == [(f"sales.{edge}", number) for edge in edges for number in EVERY_NUMBER]


class Mirror:
    mode, stream = "mirror", "COPY"

    def __init__(self, features, topology):
        self.features = features
        topology["streams"] = {"hub/B/ALL": {"subjects": ["all"], **features.on_the_hub}, f"{features.leaf}/L/COPY": {}}
        topology["links"] = {"all": {"from": "hub/B/ALL", "to": f"{features.leaf}/L/COPY", "mode": self.mode}}

    def move(self, hub):
        hub.publish("all")
        self.count_at_the_edges(EVERY_NUMBER)

    def count_at_the_edges(self, numbers):
        for client in map(self.features.at_an_edge, self.features.edges):
            client.wait_for_count(self.stream, len(numbers))
            assert client.numbers(self.stream) == numbers


class Standby(Mirror):
    mode = "standby"

    def move(self, hub):
        super().move(hub)
        estate = self.features.estate
        estate.topology["links"]["all"]["primary"] = "copy"
        estate.deploy()
        self.features.at_an_edge("e1").publish("all", first=LOAD)
        hub.wait_for_count("ALL", 2 * LOAD)
        assert hub.numbers("ALL") == list(range(2 * LOAD))


class Bucket(Mirror):
    kind, stream = "kv", "KV_things"

    def __init__(self, features, topology):
        self.features = features
        origin, copy = "hub/B/things", f"{features.leaf}/L/things"
        topology["buckets"] = {origin: {"kind": self.kind, **features.on_the_hub}, copy: {"kind": self.kind}}
        topology["links"] = {"things": {"from": origin, "to": copy, "mode": "mirror"}}

    def move(self, hub):
        for number in EVERY_NUMBER:
            hub.publish(f"$KV.things.key{number}", count=1, first=number)
        self.count_at_the_edges(EVERY_NUMBER)


class Objects(Bucket):
    kind, stream = "object", "OBJ_things"

    def move(self, hub):
        content = os.urandom(LOAD * SIZE)
        store = run(hub.nc.jetstream(timeout=30).object_store("things"))
        run(store.put("image", content))
        for client in map(self.features.at_an_edge, self.features.edges):
            client.wait_for_count(self.stream, hub.count(self.stream))
            chunks = run(client.nc.jetstream().subscribe("$O.things.C.>", stream=self.stream, ordered_consumer=True))
            copied = b""
            while len(copied) < len(content):
                copied += run(chunks.next_msg(30)).data
            assert copied == content


class Reader:
    def __init__(self, features, topology):
        self.features = features
        topology["streams"] = {"hub/B/JOBS": {"subjects": ["jobs"], **features.on_the_hub}}
        topology["consumers"] = {"hub/B/JOBS/worker": {"readers": f"{features.leaf}/L", "ack_wait": "5m"}}

    def move(self, hub):
        hub.publish("jobs")
        edges, numbers = self.features.edges, []
        for edge in edges:
            (entry,) = (one for one in self.features.estate.report["readers"] if one["reader"] == f"{edge}/L")
            client = self.features.at_an_edge(edge, inbox_prefix=entry["inbox_prefix"])
            numbers += run(self._take(client.nc.jetstream(prefix=entry["api_prefix"]), LOAD // len(edges)))
        assert numbers == EVERY_NUMBER
        wait_for(lambda: hub.consumers("JOBS")["worker"]["ack_floor"]["stream_seq"] == LOAD, "every acknowledgement")

    async def _take(self, jetstream, count):
        subscription, numbers = await jetstream.pull_subscribe_bind("worker", "JOBS"), []
        while len(numbers) < count:
            for message in await subscription.fetch(min(50, count - len(numbers)), timeout=30):
                await message.ack_sync(timeout=30)
                numbers.append(int(message.data.split(b" ")[1]))
        return numbers


class Service:
    def __init__(self, features, topology):
        self.features = features
        topology["services"] = {"echo": {"subjects": ["echo"], "at": "hub/B", "callers": f"{features.leaf}/L"}}

    def move(self, hub):
        async def answer(message):
            await message.respond(message.data)

        run(hub.nc.subscribe("echo", cb=answer))
        run(hub.nc.flush())
        for edge in self.features.edges:
            client = self.features.at_an_edge(edge, inbox_prefix=f"_INBOX_{edge}.L")
            for number in EVERY_NUMBER:
                question = str(number).encode().ljust(SIZE)
                assert run(client.nc.request("echo", question, timeout=30)).data == question


KINDS = {kind.__name__.lower(): kind for kind in (Source, Mirror, Standby, Bucket, Objects, Reader, Service)}


def untrue_warnings(choices, output):
    true = []
    if choices["tls"] == "tls":
        # The test's certificates end tomorrow.
        true.append(r"certificate")
    printed = re.findall(r"(?s)\[WARNING\]: (.*?)(?=\n\[|\n\n|\nok:|\nchanged:|$)", output)
    warnings = [" ".join(text.split()) for text in printed]
    return [warning for warning in warnings if not any(re.search(pattern, warning) for pattern in true)]


def test_the_estates_have_every_pair_that_is_supported():
    every = {
        ((first, one), (second, other))
        for first, second in combinations(FEATURES, 2)
        for one in FEATURES[first]
        for other in FEATURES[second]
    }
    assert set().union(*map(pairs_of, CHOICES)) == every - UNSUPPORTED.keys()


@pytest.mark.parametrize("choices", CHOICES, ids=lambda choices: "-".join(choices.values()))
def test_an_estate_moves_its_load_without_false_warnings_and_then_stays_as_it_is(estate, choices):
    with contextlib.closing(FeatureEstate(estate, choices)) as features:
        kind = KINDS[choices["kind"]](features, estate.topology)
        if choices["config"] == "splice":
            features.start_hand_written_servers()
        first = estate.deploy()
        kind.move(features.at_the_hub())
        second = estate.deploy()
    assert (second.changed, second.changes) == (False, [])
    assert untrue_warnings(choices, first.output + second.output) == []


@pytest.mark.parametrize("pair", UNSUPPORTED, ids=lambda pair: "-".join(dict(pair).values()))
def test_validate_refuses_a_pair_that_is_not_supported(estate, pair):
    choices = {**SIMPLEST, "tls": "tls", **dict(pair)}
    KINDS[choices["kind"]](FeatureEstate(estate, choices), estate.topology)
    assert UNSUPPORTED[pair] in estate.play("validate", ok=False).output
