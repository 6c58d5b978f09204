"""Each form of a copied bucket, judged by two clients that share no code."""

import json
import os
import shutil
import subprocess

import nats
import pytest

from tests.support.ansible import ROOT
from tests.support.client import LOAD, SIZE, listed, run
from tests.support.estate import derived_password
from tests.support.topologies import hub_and_leaves
from tools import js_client

KEYS = [f"fruit.{number}" for number in range(LOAD)]
# Each copy's link, and how many keys nats-py and the JavaScript client find in it.
FORMS = {
    "one/L/prices": ({"mode": "mirror"}, LOAD, LOAD),
    "hub/B/prices": ({"mode": "mirror"}, LOAD, LOAD),
    "one/INNER/prices": ({}, LOAD, LOAD),
    "one/L/sourced": ({}, LOAD, LOAD),
    "hub/B/sourced": ({}, LOAD, LOAD),
    "hub/A/sourced": ({}, LOAD, LOAD),
    "one/L/some": ({"filter_subjects": KEYS[:3]}, 3, 3),
    "one/L/renamed": ({"mode": "mirror"}, LOAD, 0),
    "hub/B/renamed": ({"mode": "mirror"}, LOAD, 0),
}


async def use_with_python(client, bucket):
    store, found = await client.nc.jetstream(timeout=2).key_value(bucket), 0
    for key in KEYS:
        try:
            found += len((await store.get(key)).value) == SIZE
        except nats.js.errors.KeyNotFoundError:
            continue
    try:
        await store.put("by-python", b"from python")
    except nats.errors.Error:
        return {"found": found, "wrote": False}
    return {"found": found, "wrote": True}


def use_with_javascript(estate, place, bucket, **more):
    site, account = place.split("/")
    login = {"url": estate.url(site), "user": f"leafwright-{account}", "pass": derived_password(f"account/{place}")}
    request = json.dumps({**login, "bucket": bucket, "get": KEYS, "put": "by-javascript", **more})
    environment = {**os.environ, "NODE_PATH": str(js_client.installed() / "node_modules")}
    command = ["node", ROOT / "tests/support/kv_client.js", request]
    return json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True, timeout=120).stdout)


@pytest.mark.matrix
@pytest.mark.skipif(not shutil.which("npm"), reason="the second client needs node and npm")
def test_two_clients_read_and_write_each_form_of_a_copied_bucket(estate):
    estate.topology = {
        "sites": hub_and_leaves(["one"]),
        "buckets": {address: {} for address in ("hub/A/prices", *FORMS)},
        "links": {
            address.replace("/", "-"): {"from": "hub/A/prices", "to": address, **link}
            for address, (link, *_found) in FORMS.items()
        },
    }
    output = " ".join(estate.deploy().output.split())
    warned = {name for name in estate.topology["links"] if f"links.{name}: some clients" in output}
    assert warned == {"one-L-renamed", "hub-B-renamed"}
    origin = estate.client("hub/A")
    store = run(origin.nc.jetstream().key_value("prices"))
    for key in KEYS:
        run(store.put(key, bytes(SIZE)))
    for address, (link, by_python, by_javascript) in FORMS.items():
        place, _slash, bucket = address.rpartition("/")
        client = estate.client(place)
        client.wait_for_count(f"KV_{bucket}", by_python)
        # A source takes writes of its own, which stay in it. A mirror takes none.
        wrote = link.get("mode") != "mirror"
        assert run(use_with_python(client, bucket)) == {"found": by_python, "wrote": wrote}, address
        expected = {"found": by_javascript, "opened": by_python, "wrote": wrote}
        assert use_with_javascript(estate, place, bucket) == expected, address
    assert origin.count("KV_prices") == LOAD
    everything = {"found": LOAD, "wrote": True}
    assert run(use_with_python(origin, "prices")) == everything
    assert use_with_javascript(estate, "hub/A", "prices") == {**everything, "opened": LOAD}


@pytest.mark.matrix
@pytest.mark.skipif(not shutil.which("npm"), reason="the second client needs node and npm")
def test_a_writer_puts_and_deletes_through_its_mirror(estate):
    writers = ["one/L", "one/INNER", "hub/B"]
    estate.topology = {
        "sites": hub_and_leaves(["one"]),
        "buckets": {"hub/A/prices": {"writers": writers}, **{f"{place}/prices": {} for place in writers}},
        "links": {"prices": {"from": "hub/A/prices", "to": [f"{one}/prices" for one in writers], "mode": "mirror"}},
    }
    estate.deploy()
    origin = run(estate.client("hub/A").nc.jetstream().key_value("prices"))
    for writer in estate.report["writers"]:
        run(origin.put("old", b"1"))
        more = {"get": [], "put": writer["writer"], "remove": "old", "inboxPrefix": writer["inbox_prefix"]}
        assert use_with_javascript(estate, writer["writer"], "prices", **more)["wrote"]
        assert run(origin.get(writer["writer"])).value == b"from js"
        assert "old" not in run(listed(origin.keys))
    assert sorted(run(listed(origin.keys))) == sorted(writers)
