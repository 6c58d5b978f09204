"""The recipe in docs/how-to/one-to-three.md, with publishers that never stop by themselves."""

import contextlib
import json

import pytest

from tests.support.client import LOAD, Publisher, run
from tools.loopback import free_port, wait_for

pytestmark = pytest.mark.matrix
NEW_HOSTS = ["new-1", "new-2", "new-3"]
READ = 150


def declare(estate, version, grows):
    """A hub and a leaf. The site that grows has links in, out, and between two of its own accounts."""
    other = "ams" if grows == "hub" else "hub"
    # Before 2.14, a workqueue cannot be the origin of a link.
    queue = {} if version == "2.10.26" else {"retention": "workqueue"}
    for name in ("hub-1", "ams-1", *NEW_HOSTS):
        estate.host(name, version)
    estate.topology = {
        "sites": {
            "hub": {"hosts": ["hub-1"], "accounts": ["ORDERS", "ANALYTICS"]},
            "ams": {
                "hosts": ["ams-1"],
                "accounts": ["ORDERS", "ANALYTICS"],
                "leaf_of": {"site": "hub", "accounts": {"ORDERS": "ORDERS"}},
            },
        },
        "streams": {
            f"{other}/ORDERS/OUTBOX": {"subjects": ["orders.>"], **queue},
            f"{grows}/ORDERS/ALL": {},
            f"{grows}/ANALYTICS/ALL": {},
            f"{grows}/ORDERS/PRICES": {"subjects": ["prices.>"]},
            f"{other}/ORDERS/PRICES": {},
            f"{grows}/ORDERS/JOBS": {"subjects": ["jobs.>"], **queue},
            f"{other}/ORDERS/WORK": {},
        },
        "consumers": {f"{grows}/ORDERS/ALL/billing": {}},
        "links": {
            "orders": {"from": f"{other}/ORDERS/OUTBOX", "to": f"{grows}/ORDERS/ALL"},
            "analytics": {"from": f"{grows}/ORDERS/ALL", "to": f"{grows}/ANALYTICS/ALL"},
            "prices": {"from": f"{grows}/ORDERS/PRICES", "to": f"{other}/ORDERS/PRICES", "mode": "mirror"},
            "jobs": {"from": f"{grows}/ORDERS/JOBS", "to": f"{other}/ORDERS/WORK"},
        },
    }
    return other


def read(client, stream, consumer, count):
    """Fetch and acknowledge messages, and return their numbers."""

    async def fetch():
        subscription = await client.nc.jetstream().pull_subscribe_bind(consumer, stream)
        numbers = []
        while len(numbers) < count:
            for message in await subscription.fetch(min(count - len(numbers), 50), timeout=30):
                await message.ack_sync(timeout=30)
                numbers.append(int(message.data.split()[1]))
        await subscription.unsubscribe()
        return numbers

    return run(fetch())


def recopy_what_was_passed_over(estate, version):
    """Before 2.12.8, a source can pass over its first message after a restore. `verify` has to name that link."""
    estate.report_path.unlink()
    with contextlib.suppress(AssertionError):
        estate.play("verify")
    failed = {name: link for name, link in estate.links.items() if not link["ok"]}
    for name, link in failed.items():
        assert (version, link["cause"], link["skipped"], link["lost"]) == ("2.10.26", "passed_over", 1, 0), link
        estate.topology["links"][name]["allow"] = ["recopy"]
    if failed:
        estate.deploy()
    return set(failed)


def assert_holds(client, stream, wanted, may_have_doubles):
    wait_for(lambda: client.count(stream) >= len(wanted), f"{len(wanted)} messages in {stream}", 60)
    stored = [message[1:] for message in client.stored(stream)]
    assert sorted(set(stored) if may_have_doubles else stored) == sorted(wanted)


@pytest.mark.parametrize("version", ["2.10.26", "2.15.1"])
@pytest.mark.parametrize(("grows", "keeps_its_host"), [("hub", False), ("ams", True)], ids=["hub", "leaf-on-its-host"])
def test_a_server_becomes_a_cluster_with_every_message_position_and_link(estate, version, grows, keeps_its_host):
    other = declare(estate, version, grows)
    old = f"{grows}-1"
    own_streams = [name for name in estate.topology["streams"] if name.startswith(grows)]
    estate.variables["nats_backup_dir"] = str(estate.directory / "backups")
    estate.deploy()
    before = estate.client(f"{grows}/ORDERS")
    outside = estate.client(f"{other}/ORDERS", max_reconnect_attempts=-1)
    outside.publish("orders.new")
    before.wait_for_count("ALL", LOAD)
    before.add_consumer("ALL", "undeclared", ack_policy="explicit")
    assert read(before, "ALL", "billing", READ) == list(range(READ))
    assert read(before, "ALL", "undeclared", 7) == list(range(7))
    before.publish("prices.old")
    before.publish("jobs.old")
    busy = {"size": 1024, "pause": 0.05, "attempts": 100_000}
    orders = Publisher(outside, "orders.live", **busy)
    local = {"PRICES": Publisher(before, "prices.live", **busy), "JOBS": Publisher(before, "jobs.live", **busy)}

    # 1. Close the old server.
    usual_port = estate.hosts[old]["nats_server_port"]
    estate.host(old, nats_server_port=free_port())
    closing = {"nats_server_leaf_port": free_port(), "nats_server_allow_restart": True}
    estate.play("deploy", "--limit", old, "--tags", "nats_server", **closing)
    assert not estate.monitor(old, "leafz")["leafs"]

    # 2. Back it up, until nothing changes any more.
    assert estate.play("backup", "--limit", old).changed
    wait_for(lambda: not estate.play("backup", "--limit", old).changed, "a backup that finds nothing new", 60)
    acknowledged = {name: publisher.abandon() for name, publisher in local.items()}
    before.close()

    # 3. Start the cluster.
    hosts = [old, *NEW_HOSTS[1:]] if keeps_its_host else NEW_HOSTS
    estate.topology["sites"][grows]["hosts"] = hosts
    for name in own_streams:
        estate.topology["streams"][name]["num_replicas"] = 3
    if keeps_its_host:
        refusal = estate.play("deploy", "--tags", "nats_server", ok=False, nats_server_allow_restart=True)
        assert "docs/how-to/one-to-three.md" in refusal.output
        estate.kill(old)
        (estate.directory / old / "data").rename(estate.directory / old / "data.single")
        estate.host(old, nats_server_port=usual_port)
    estate.play("deploy", "--tags", "nats_install,nats_server", nats_server_allow_restart=True)

    # 4. Restore.
    estate.play("restore", nats_restore_streams=",".join(own_streams))

    after = estate.client(f"{grows}/ORDERS")
    analytics = estate.client(f"{grows}/ANALYTICS")
    after.publish("prices.new")
    after.publish("jobs.new")
    live_orders = orders.stop()
    all_orders = [*(("orders.new", n) for n in range(LOAD)), *(("orders.live", n) for n in range(live_orders))]

    # 5. Verify, once new messages have crossed.
    recopied = recopy_what_was_passed_over(estate, version)

    assert_holds(after, "ALL", all_orders, "orders" in recopied)
    assert_holds(analytics, "ALL", all_orders, bool(recopied & {"orders", "analytics"}))
    for origin, copy in (("PRICES", "PRICES"), ("JOBS", "WORK")):
        kind = origin.lower()
        # The old server may have stored one more message, whose acknowledgement its restart cut off.
        live = after.stream(origin)["state"]["last_seq"] - 2 * LOAD
        assert live - acknowledged[origin] in (0, 1)
        wanted = [(f"{kind}.{age}", n) for age in ("old", "new") for n in range(LOAD)]
        assert_holds(outside, copy, [*wanted, *((f"{kind}.live", n) for n in range(live))], kind in recopied)
    assert after.stored("PRICES") == outside.stored("PRICES")
    assert read(after, "ALL", "billing", 10) == list(range(READ, READ + 10))
    assert read(after, "ALL", "undeclared", 10) == list(range(7, 17))
    for name in own_streams:
        _site, account, stream = name.split("/")
        info = (after if account == "ORDERS" else analytics).stream(stream)
        assert (info["config"]["num_replicas"], len(info["cluster"]["replicas"])) == (3, 2), json.dumps(info)
    assert len(after.consumers("ALL")["billing"]["cluster"]["replicas"]) == 2
    assert not estate.deploy().changed
    assert set(estate.verdicts.values()) == {"caught_up"}
