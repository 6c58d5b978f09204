"""Clients in other accounts and on leaves, through the rendered grants alone."""

import asyncio

import nats
import pytest

from tests.support.client import listed, run
from tests.support.topologies import hub_and_leaves
from tools.loopback import wait_for

READERS = {"account": "hub/B", "leaf": "one/L", "both": "one/INNER"}


def reader_client(estate, reads, place):
    (entry,) = (one for one in estate.report["readers"] if (one["reads"], one["reader"]) == (reads, place))
    assert entry["ok"]
    client = estate.client(place, inbox_prefix=entry["inbox_prefix"])
    return client.nc, client.nc.jetstream(prefix=entry["api_prefix"]), entry


async def fetch_now(subscription, count):
    try:
        return await subscription.fetch(count, timeout=0.5)
    except TimeoutError:
        return []


async def work_through(js, name):
    subscription = await js.pull_subscribe_bind(name, "JOBS")
    batch = await subscription.fetch(200, timeout=10)
    assert [message.metadata.sequence.stream for message in batch] == list(range(1, 201))
    assert await fetch_now(subscription, 10) == [], "max_ack_pending"
    await batch[0].nak(delay=1)
    await batch[1].term()
    for message in batch[3:]:
        await message.ack_sync()
    again = {}
    async with asyncio.timeout(30):
        while len(again) < 2:
            for message in await fetch_now(subscription, 100):
                await message.ack_sync()
                if message.metadata.num_delivered > 1:
                    again[message.metadata.sequence.stream] = message.metadata.num_delivered
    assert again == {1: 2, 3: 2}


async def is_answered(nc, subject):
    try:
        await nc.request(subject, b"", timeout=0.5)
    except (nats.errors.NoRespondersError, TimeoutError):
        return False
    return True


@pytest.mark.parametrize(
    ("subject_format", "auth", "version"),
    [
        ("v2", "config", "2.15.1"),
        pytest.param("v1", "config", "2.15.1", marks=pytest.mark.matrix),
        pytest.param("v2", "operator", "2.15.1", marks=pytest.mark.matrix),
        pytest.param("v1", "operator", "2.14.6", marks=pytest.mark.matrix),
    ],
)
def test_readers_can_pull_and_answer_and_nothing_else(estate, subject_format, auth, version):
    consumers = {
        f"hub/A/JOBS/{name}": {"ack_wait": "8s", "max_ack_pending": 200, "readers": place}
        for name, place in READERS.items()
    }
    push = {"deliver_subject": "pushed", "flow_control": True, "idle_heartbeat": "1s", "readers": "one/L"}
    consumers.update({"hub/A/JOBS/private": {}, "hub/A/BIG/push": push})
    streams = {"hub/A/JOBS": {"subjects": ["jobs"]}, "hub/A/BIG": {"subjects": ["big"]}}
    estate.topology = {
        "sites": hub_and_leaves(["one"], subject_format=subject_format),
        "streams": streams,
        "consumers": consumers,
    }
    estate.topology["sites"]["hub"]["auth"] = auth
    estate.host("hub", version)
    estate.deploy()
    origin = estate.client("hub/A")
    origin.publish("jobs", 210, 100)
    origin.publish("big")
    estate.play("verify")
    assert not any(info["delivered"]["consumer_seq"] for s in ("JOBS", "BIG") for info in origin.consumers(s).values())

    clients = {name: reader_client(estate, f"hub/A/JOBS/{name}", place) for name, place in READERS.items()}

    async def all_work():
        await asyncio.gather(*(work_through(js, name) for name, (_nc, js, _entry) in clients.items()))

    run(all_work())
    for name, (nc, _js, entry) in clients.items():
        wait_for(lambda name=name: origin.consumers("JOBS")[name]["ack_floor"]["stream_seq"] == 210)
        others = (
            "INFO",
            "STREAM.INFO.JOBS",
            "STREAM.DELETE.JOBS",
            "CONSUMER.CREATE.JOBS",
            "CONSUMER.MSG.NEXT.JOBS.private",
        )
        for subject in ("jobs", *(f"{entry['api_prefix']}.{api}" for api in (*others, f"CONSUMER.DELETE.JOBS.{name}"))):
            assert not run(is_answered(nc, subject)), subject
    assert origin.consumers("JOBS")["private"]["delivered"]["consumer_seq"] == 0

    async def take(message):
        await (message.ack() if message.data else message.respond(b"") if message.reply else asyncio.sleep(0))

    run(clients["leaf"][0].subscribe("pushed", cb=take))
    wait_for(lambda: origin.consumers("BIG")["push"]["ack_floor"]["stream_seq"] == 400, "all pushed messages")

    broken = ('response: "stream"', "response: single"), ('"_INBOX_one.L.>"', '"nothing"')
    if auth == "config":
        estate.edit_config("hub", lambda text: text.replace(*broken[0]).replace(*broken[1]))
        estate.kick_leaves("hub", "hub")
    else:
        connection = estate.monitor("one", "leafz")["leafs"][0]["id"]
        estate.edit_jwt("hub/A", lambda text: text.replace('"Stream"', '"Singleton"').replace(*broken[1]))
        estate.edit_jwt("hub/B", str)
        wait_for(lambda: [leaf for leaf in estate.monitor("one", "leafz")["leafs"] or () if leaf["id"] != connection])
    estate.play("verify", ok=False)
    missing = {one["reads"]: [entry["purpose"] for entry in one["missing"]] for one in estate.report["readers"]}
    assert missing == {
        "hub/A/JOBS/account": ["pull"],
        "hub/A/JOBS/leaf": ["inbox"],
        "hub/A/JOBS/both": [],
        "hub/A/BIG/push": ["inbox"],
    }


@pytest.mark.matrix
@pytest.mark.parametrize(
    ("auth", "version"),
    [
        ("config", "2.15.1"),
        ("operator", "2.15.1"),
        ("operator", "2.14.6"),
    ],
)
def test_the_wider_forms_and_a_bucket_mirrored_under_another_name(estate, auth, version):
    sites = hub_and_leaves(["one"])
    sites["hub"]["auth"] = auth
    estate.host("hub", version)
    sites["hub"]["accounts"] = {"A": {}, "B": {}, "C": {"api_readers": ["hub/B", "one/L"]}}
    estate.topology = {
        "sites": sites,
        "streams": {"hub/A/OPEN": {"subjects": ["open"], "readers": ["hub/B", "one/L"]}, "hub/A/SHUT": {}},
        "buckets": {
            "hub/A/prices": {"history": 5},
            "one/L/prices": {},
            "hub/B/costs": {},
            "one/L/fruit": {},
            "hub/A/files": {"kind": "object"},
            "one/L/files": {"kind": "object"},
        },
        "links": {
            "prices": {"from": "hub/A/prices", "to": ["one/L/prices", "hub/B/costs"], "mode": "mirror"},
            "fruit": {"from": "hub/A/prices", "to": "one/L/fruit", "filter_subjects": "fruit.*"},
            "files": {"from": "hub/A/files", "to": "one/L/files", "mode": "mirror"},
        },
    }
    estate.deploy()
    origin = estate.client("hub/A")
    origin.publish("open", 20, 100)

    async def own_consumer(js, stream, name):
        await js.add_consumer(stream, durable_name=name, ack_policy="explicit")
        batch = await (await js.pull_subscribe_bind(name, stream)).fetch(20, timeout=10)
        await batch[-1].ack_sync()
        return len(batch), (await js.consumer_info(stream, name)).num_ack_pending

    for place in ("hub/B", "one/L"):
        nc, js, entry = reader_client(estate, "hub/A/OPEN", place)
        assert run(own_consumer(js, "OPEN", place[:3])) == (20, 19)
        assert not run(is_answered(nc, f"{entry['api_prefix']}.CONSUMER.CREATE.SHUT"))
        _nc, js, _entry = reader_client(estate, "hub/C", place)
        run(js.add_stream(name=f"MADE{place[:3]}", subjects=[f"made.{place[:3]}"]))
        estate.client("hub/C").publish(f"made.{place[:3]}", 20, 100)
        assert run(own_consumer(js, f"MADE{place[:3]}", "mine")) == (20, 19)

    async def fill():
        js = origin.nc.jetstream()
        bucket = await js.key_value("prices")
        for number in range(400):
            await bucket.put(f"fruit.{number}", bytes(16384))
        await bucket.put("bread", b"3")
        await (await js.object_store("files")).put("big", bytes(range(256)) * 26000)

    async def read(place, name, key):
        bucket = await estate_clients[place].nc.jetstream().key_value(name)
        return len(await listed(bucket.keys)), len((await bucket.get(key)).value)

    run(fill())
    estate_clients = {place: estate.client(place) for place in ("one/L", "hub/B")}
    assert not estate.deploy().changed
    assert run(read("one/L", "prices", "bread")) == run(read("hub/B", "costs", "bread")) == (401, 1)
    assert run(read("one/L", "fruit", "fruit.7")) == (400, 16384)
    store = run(estate_clients["one/L"].nc.jetstream().object_store("files"))
    assert run(store.get("big")).data == bytes(range(256)) * 26000
