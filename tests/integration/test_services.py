"""Services and bucket writers across accounts and leaves, judged by plain clients."""

import nats
import pytest

from tests.support.client import LOAD, SIZE, listed, run
from tests.support.topologies import fleet
from tools.loopback import wait_for


def serve(client, subject):
    """Answer each request with its own text, and return the list of those that came."""
    heard = []

    async def answer(message):
        heard.append(message.data)
        await client.nc.publish(message.reply, b"for " + message.data)

    run(client.nc.subscribe(subject, cb=answer))
    run(client.nc.flush())
    return heard


def call(client, subject, text):
    try:
        return run(client.nc.request(subject, text, timeout=1)).data
    except (nats.errors.NoRespondersError, TimeoutError):
        return None


def stores(estate, version=None, auth="config"):
    for name in ("hub", "s1", "s2"):
        estate.host(name, version)
    fleet(estate, "s1", "s2")
    estate.topology = {
        "sites": estate.topology["sites"],
        "buckets": {"hub/A/prices": {"writers": ["stores/SHOP", "hub/B"]}, "hub/B/stock": {"writers": "stores/SHOP"}},
        "services": {
            "loyalty": {"subjects": "loyalty.lookup", "at": "hub/A", "callers": ["stores/SHOP", "hub/B"]},
            "tax": {"subjects": "tax.>", "at": "hub/B", "callers": "stores/SHOP"},
            "till": {"subjects": "till.{site}", "at": "stores/SHOP", "callers": "hub/B"},
        },
    }
    estate.topology["sites"]["hub"].update(accounts=["A", "B"], auth=auth)


@pytest.mark.matrix
@pytest.mark.parametrize(
    ("version", "auth"),
    [
        ("2.15.1", "config"),
        ("2.10.26", "config"),
        ("2.14.6", "operator"),
    ],
)
def test_two_stores_call_and_write_and_neither_hears_the_others_answers(estate, version, auth):
    stores(estate, version, auth)
    estate.deploy()
    report = estate.report
    unproven = {purpose for entry in report["services"] + report["writers"] for purpose in entry["unproven"]}
    assert unproven == ({"request", "write"} if version == "2.10.26" else set())
    prefixes = {entry["caller"]: entry["inbox_prefix"] for entry in report["services"]}
    clients = {place: estate.client(place, inbox_prefix=prefix) for place, prefix in prefixes.items()}
    calls = serve(estate.client("hub/A"), "loyalty.lookup")
    serve(estate.client("hub/B"), "tax.>")
    serve(estate.client("hub/A"), "unlisted")
    serve(estate.client("s1/SHOP"), "till.s1")
    spy = estate.client("s2/SHOP")
    overheard = [run(spy.nc.subscribe(subject)) for subject in (">", f"{prefixes['s1/SHOP']}.>", "_R_.>")]
    for subject in ("loyalty.lookup", "tax.rate"):
        assert wait_for(lambda subject=subject: call(clients["s1/SHOP"], subject, b"s1")) == b"for s1"
    assert wait_for(lambda: call(clients["hub/B"], "till.s1", b"hub")) == b"for hub"
    assert call(clients["hub/B"], "loyalty.lookup", b"B") == b"for B"
    assert wait_for(lambda: call(clients["s2/SHOP"], "loyalty.lookup", b"s2")) == b"for s2"
    assert call(clients["s1/SHOP"], "unlisted", b"s1") is None
    seen = {run(one.next_msg()).data for one in overheard for _each in range(one.pending_msgs)}
    assert seen == {b"s2", b"for s2"}

    for writer in report["writers"]:
        site, account, stream = writer["writes"].split("/")
        bucket, home = stream.removeprefix("KV_"), estate.client(f"{site}/{account}")
        far = run(clients[writer["writer"]].nc.jetstream(prefix=writer["api_prefix"]).key_value(bucket))
        for number in range(LOAD):
            run(far.put(f"{writer['writer']}/{number}", bytes(SIZE)))
        run(far.delete(f"{writer['writer']}/0"))
        keys = run(listed(run(home.nc.jetstream().key_value(bucket)).keys))
        assert {key for key in keys if key.startswith(writer["writer"])} == {
            f"{writer['writer']}/{number}" for number in range(1, LOAD)
        }

    answered, stored = len(calls), estate.client("hub/A").stream("KV_prices")["state"]
    assert not estate.deploy().changed
    assert (len(calls), estate.client("hub/A").stream("KV_prices")["state"]) == (answered, stored)
    if auth == "config":
        estate.play("audit", nats_audit_fail_on="warning")


@pytest.mark.matrix
def test_a_missing_grant_of_a_caller_or_a_writer_is_named(estate):
    stores(estate)
    estate.deploy()
    gone = ('"loyalty.lookup"\n', '"$JS.hub.API.$KV.prices.>"\n')

    def without(text):
        lines = text.splitlines(keepends=True)
        return "".join(line for line in lines if line.lstrip() not in gone and 'subject: "tax.>"' not in line)

    estate.edit_config("hub", without)
    estate.kick_leaves("hub", "hub")
    output = estate.play("verify", ok=False).output
    missing = {
        (entry.get("name") or entry["writes"], entry.get("caller") or entry["writer"], one["subject"])
        for entry in estate.report["services"] + estate.report["writers"]
        for one in entry["missing"]
    }
    assert missing == {
        (name, f"{store}/SHOP", subject)
        for store in ("s1", "s2")
        for name, subject in (
            ("loyalty", "loyalty.lookup"),
            ("tax", "tax.>"),
            ("hub/A/KV_prices", "$JS.hub.API.$KV.prices.>"),
        )
    }
    assert "services loyalty, tax." in output
