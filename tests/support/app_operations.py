"""Everything that an app can declare, carried out by bare nats-py and by the JavaScript client.

Each read moves 6.5 MB. The data lies in one account: the stream EVENTS with 400 messages on events.eu.0, the bucket
prices with 400 keys under eu and one under us, and the object store files with one object. Writes go to the stream
ORDERS, the bucket notes and the object store uploads.
"""

import asyncio
import json
import os
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

import nats
import nats.micro
import pytest
from nats.js.api import ConsumerConfig

from tests.support.client import LOAD, SIZE, listed, run
from tools import js_client

needs_node = pytest.mark.skipif(not shutil.which("npm"), reason="the JavaScript client needs node and npm")
VALUE = b"." * SIZE


def data_at(place):
    """Return the parts of a topology that hold the data."""
    return {
        "streams": {
            f"{place}/EVENTS": {"subjects": ["events.>"], "allow_direct": True},
            f"{place}/ORDERS": {"subjects": ["orders.>"]},
        },
        "buckets": {
            f"{place}/prices": {},
            f"{place}/notes": {},
            f"{place}/files": {"kind": "object"},
            f"{place}/uploads": {"kind": "object"},
        },
        "consumers": {},
        "services": {"stock": {"subjects": ["stock.count"], "at": place, "discoverable": True}},
        "apps": {},
    }


def declare(topology, name, operation, client, home, place):
    """Add an app in `home` that declares just what this operation needs of the data at `place`."""
    entries = {
        "publish": {"publishes": f"{place}/ORDERS"},
        "pull": {"consumes": f"{place}/EVENTS/{name}"},
        "push": {"consumes": f"{place}/EVENTS/{name}"},
        "read_stream": {"reads": f"{place}/EVENTS"},
        "read_some_subjects": {"reads": {"name": f"{place}/EVENTS", "only": "events.eu.>"}},
        "read_keys": {"reads": f"{place}/prices"},
        "read_some_keys": {"reads": {"name": f"{place}/prices", "only": "eu.>"}},
        "write_keys": {"writes": f"{place}/notes"},
        "read_objects": {"reads": f"{place}/files"},
        "write_objects": {"writes": f"{place}/uploads"},
        "call": {"calls": "stock"},
        "serve": {"serves": name},
    }
    topology["apps"][name] = {"in": home, "clients": [client], **entries[operation]}
    if operation == "pull":
        topology["consumers"][f"{place}/EVENTS/{name}"] = {"max_ack_pending": 100, "ack_wait": "10m"}
    elif operation == "push":
        pushed = {"deliver_subject": f"to.{name}", "flow_control": True, "idle_heartbeat": "1s"}
        topology["consumers"][f"{place}/EVENTS/{name}"] = {**pushed, "max_ack_pending": 300, "ack_wait": "10m"}
    elif operation == "serve":
        topology["services"][name] = {"subjects": [f"{name}.ask"], "at": home, "discoverable": True}


def fill(client):
    """Store the data, and start the service stock, with a client that may do everything."""

    async def work():
        js = client.nc.jetstream(timeout=30)
        prices = await js.key_value("prices")
        for number in range(LOAD):
            await js.publish("events.eu.0", VALUE)
            await prices.put(f"eu.{number}", VALUE)
        await prices.put("us.0", VALUE)
        await (await js.object_store("files")).put("large", VALUE * LOAD)
        await _start_service(client.nc, "stock", "stock.count")

    run(work())


async def _start_service(nc, name, subject):
    async def answer(request):
        await request.respond(b"7")

    service = await nats.micro.add_service(nc, name=name, version="1.0.0")
    await service.add_endpoint(name="ask", subject=subject, handler=answer)
    await nc.flush()
    return service


class Job(NamedTuple):
    """`context` is a context of the nats CLI. `caller` is one of a client that may call the app's service."""

    operation: str
    name: str
    context: dict
    api_prefix: str = "$JS.API"
    caller: dict | None = None
    seconds: float = 60


def options_of(context):
    """Turn a context of the nats CLI into the arguments of `nats.connect`."""
    names = {"creds": "user_credentials", "nkey": "nkeys_seed", "user": "user", "password": "password"}
    names["inbox_prefix"] = "inbox_prefix"
    return {names[key]: value for key, value in context.items() if key in names}


async def _connect(context):
    async def ignore(_error):
        pass

    return await nats.connect(context["url"].split(","), error_cb=ignore, **options_of(context))


async def _take(subscription, acknowledge=False):
    seen = set()
    while len(seen) < LOAD:
        message = await subscription.next_msg(timeout=None)
        seen.add(message.metadata.sequence.stream)
        if acknowledge:
            await message.ack()


class _Python:
    def __init__(self, nc, job):
        self.nc, self.job, self.name = nc, job, job.name
        self.js = nc.jetstream(prefix=job.api_prefix, timeout=job.seconds)

    async def publish(self):
        for _number in range(5):
            assert (await self.js.publish(f"orders.{self.name}", b"x")).stream == "ORDERS"

    async def pull(self):
        subscription = await self.js.pull_subscribe("events.>", self.name, stream="EVENTS")
        await (await subscription.fetch(1, self.job.seconds))[0].nak()
        seen = set()
        while len(seen) < LOAD:
            for message in await subscription.fetch(20, self.job.seconds):
                seen.add(message.metadata.sequence.stream)
                await message.ack()

    async def push(self):
        await _take(await self.js.subscribe("events.>", durable=self.name, stream="EVENTS"), acknowledge=True)

    async def read_stream(self):
        await _take(await self.js.subscribe("events.>", stream="EVENTS", ordered_consumer=True))
        await self.read_some_subjects()
        assert (await self.js.get_msg("EVENTS", seq=2, direct=True)).seq == 2
        assert (await self.js.get_msg("EVENTS", seq=3)).seq == 3

    async def read_some_subjects(self):
        named = ConsumerConfig(name=f"ordered-{self.name}")
        await _take(await self.js.subscribe("events.eu.>", stream="EVENTS", ordered_consumer=True, config=named))
        assert (await self.js.get_msg("EVENTS", subject="events.eu.0", direct=True)).seq == LOAD

    async def read_keys(self):
        bucket = await self.read_some_keys()
        assert (await bucket.get("eu.0", revision=1)).value == VALUE
        watcher = await bucket.watchall()
        keys = set()
        while len(keys) <= LOAD:
            if entry := await watcher.updates(self.job.seconds):
                keys.add(entry.key)
        assert set(await listed(bucket.keys)) == keys
        assert len(await listed(bucket.history, "eu.0")) == 1

    async def read_some_keys(self):
        bucket = await self.js.key_value("prices")
        assert (await bucket.get("eu.0")).value == VALUE
        return bucket

    async def write_keys(self):
        bucket = await self.js.key_value("notes")
        await bucket.update(self.name, b"second", await bucket.put(self.name, b"first"))
        await bucket.delete(self.name)
        await bucket.create(self.name, b"third")
        assert (await bucket.get(self.name)).value == b"third"
        await bucket.purge(self.name)

    async def read_objects(self):
        store = await self.js.object_store("files")
        assert (await store.get("large")).data == VALUE * LOAD
        assert [info.name for info in await store.list()] == ["large"]

    async def write_objects(self):
        store = await self.js.object_store("uploads")
        await store.put(self.name, bytes(300_000))
        await store.put(self.name, bytes(200_000))
        assert len((await store.get(self.name)).data) == 200_000
        await store.delete(self.name)

    async def call(self):
        assert (await self.nc.request("stock.count", b"", 5)).data == b"7"
        for verb in ("PING", "INFO", "STATS"):
            found = json.loads((await self.nc.request(f"$SRV.{verb}.stock", b"", 5)).data)
            await self.nc.request(f"$SRV.{verb}.stock.{found['id']}", b"", 5)

    async def serve(self):
        service = await _start_service(self.nc, self.name, f"{self.name}.ask")
        other = await _connect(self.job.caller)
        try:
            assert (await other.request(f"{self.name}.ask", b"", 3)).data == b"7"
            for verb in ("PING", "INFO", "STATS"):
                for subject in (f"$SRV.{verb}.{self.name}", f"$SRV.{verb}.{self.name}.{service.id}"):
                    await other.request(subject, b"", 3)
                answers = await other.subscribe(other.new_inbox())
                await other.publish(f"$SRV.{verb}", b"", reply=answers.subject)
                while json.loads((await answers.next_msg(3)).data)["name"] != self.name:
                    pass
        finally:
            await other.close()


OPERATIONS = [name for name in vars(_Python) if not name.startswith("_")]


def _with_python(jobs):
    async def attempt(job, slots):
        async with slots:
            nc = await _connect(job.context)
            try:
                await asyncio.wait_for(getattr(_Python(nc, job), job.operation)(), job.seconds)
                await nc.flush()
            except Exception as error:
                return repr(error)[:300]
            finally:
                await nc.close()
            return ""

    async def every():
        slots = asyncio.Semaphore(8)
        return await asyncio.gather(*(attempt(job, slots) for job in jobs))

    return run(every(), 900)


def _with_js(jobs):
    done = subprocess.run(
        ["node", Path(__file__).with_name("app_client.js")],
        input=json.dumps([job._asdict() for job in jobs]),
        env={**os.environ, "NODE_PATH": str(js_client.installed() / "node_modules")},
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def failures(client, jobs):
    """Run the jobs with one client, and return the error of each that failed, by the name of its app."""
    results = _with_python(jobs) if client == "python" else _with_js(jobs)
    return {job.name: error for job, error in zip(jobs, results, strict=True) if error}


def context_of(estate, place, name):
    """Read what deploy has written for an app."""
    return json.loads((Path(estate.variables["nats_creds_dir"]) / place / f"{name}.json").read_text())
