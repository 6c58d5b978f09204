"""Backups of streams that change meanwhile. A separate client restores each on another server, and counts."""

import asyncio
import contextlib
import itertools
import os
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import nats
import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._client import snapshots
from tests.support.backups import (
    backup,
    consume,
    document,
    during_snapshot,
    publish_raw,
    restore_by_hand,
    stored_message,
)
from tests.support.client import run
from tests.support.server import wait_for_members
from tools.loopback import free_port, wait_for
from tools.servers import NEWEST

OLDER = ("2.12.8", "2.11.11", "2.10.26")
# The two formats of a snapshot.
VERSIONS = [NEWEST, "2.14.6", *(pytest.param(version, marks=pytest.mark.matrix) for version in OLDER)]
# These cannot remove an acknowledged message during a snapshot, so it stays in the live stream too.
KEEP_ACKNOWLEDGED = ("2.11.11", "2.10.26")
# 40 MB are several times what the server sends ahead, and five blocks of its store.
COUNT, SIZE = 1000, 40_000
BUCKET = {"subjects": ["$KV.b.>"], "max_msgs_per_subject": 1, "allow_rollup_hdrs": True, "discard": "new"}


@pytest.fixture
def server(start_server, version):
    return start_server(version=version)


@pytest.fixture
def live(server, connect):
    return connect(server.url)


@pytest.fixture
def restored(start_server, connect, version):
    """Restore a backup on a new server, and return a client of that server once it has been restarted."""

    def restore(folder):
        other = start_server(version=version)
        restore_by_hand(connect(other.url, allow_reconnect=False), folder)
        other.stop()
        other.start()
        client = connect(other.url)
        wait_for(lambda: client.stream(folder.name), "the restored stream")
        return client

    return restore


def fill(client, count=COUNT, first=0, subject="s"):
    client.publish(subject, count, SIZE, first, incompressible=True)


def put_keys(client, keys, number, size=SIZE):
    async def put(key):
        payload = f"{key} {number} ".encode().ljust(400, b".") + os.urandom(size - 400)
        assert b"error" not in (await client.nc.request(f"$KV.b.{key}", payload, timeout=30)).data

    async def put_all():
        for start in range(0, len(keys), 50):
            await asyncio.gather(*map(put, keys[start : start + 50]))

    run(put_all())


def values(client):
    return {int(key): number for _subject, key, number in client.stored("KV_b")}


@contextlib.contextmanager
def repeating(action):
    """Call the action with 0, 1, 2 and so on, without pause."""
    stopping = threading.Event()
    has_begun = threading.Event()

    def repeat():
        for turn in itertools.takewhile(lambda _turn: not stopping.is_set(), itertools.count()):
            action(turn)
            has_begun.set()

    with ThreadPoolExecutor(1) as pool:
        work = pool.submit(repeat)
        try:
            assert has_begun.wait(30)
            yield
        finally:
            stopping.set()
            work.result()


@pytest.mark.parametrize("version", VERSIONS)
def test_a_full_stream_whose_oldest_block_runs_out_is_saved_whole(server, live, restored, tmp_path):
    live.add_stream("S", subjects=["s"], max_msgs=COUNT)
    live.add_consumer("S", "worker", ack_policy="explicit")
    fill(live)
    consume(live, "S", "worker", 300)

    def publish_more():
        fill(live, 249, COUNT)
        publish_raw(live, "s", b"NATS/1.0\r\nTag: a\r\nTag: b\r\n\r\n", f"s {COUNT + 249} ".encode())

    with during_snapshot(publish_more):
        (saved,) = backup(server, tmp_path / "S").saved
    other = restored(tmp_path / "S")
    assert other.numbers("S") == list(range(250, COUNT + 250))
    assert (saved["messages"], saved["last_seq"]) == (COUNT, COUNT + 250)
    for sequence in [*range(251, COUNT + 250, 50), COUNT + 250]:
        assert stored_message(other, "S", seq=sequence) == stored_message(live, "S", seq=sequence)
    assert b"Tag: a\r\nTag: b" in stored_message(other, "S", seq=COUNT + 250)["hdrs"]
    fill(other, 1, COUNT + 250)
    assert consume(other, "S", "worker", COUNT - 49) == list(range(300, COUNT + 251))


@pytest.mark.parametrize("version", VERSIONS)
def test_keys_that_are_rewritten_during_the_snapshot_are_all_there(server, live, restored, tmp_path):
    live.add_stream("KV_b", **BUCKET)
    put_keys(live, range(COUNT), 0)
    rewritten = [*range(5), *range(COUNT - 50, COUNT, 10)]
    with during_snapshot(lambda: put_keys(live, rewritten, 1)):
        backup(server, tmp_path / "KV_b")
    assert values(restored(tmp_path / "KV_b")) == {key: int(key in rewritten) for key in range(COUNT)}


@pytest.mark.parametrize("version", VERSIONS)
def test_an_object_that_is_replaced_during_the_snapshot_can_be_read(server, live, restored, tmp_path):
    store = run(live.nc.jetstream().create_object_store("o"))
    objects = {name: os.urandom(size) for name, size in (("large", 30_000_000), ("a", 1_000_000), ("b", 1_000_000))}
    for name, content in objects.items():
        run(store.put(name, content))
    objects["a"] = os.urandom(500_000)
    with during_snapshot(lambda: run(store.put("a", objects["a"]))):
        backup(server, tmp_path / "OBJ_o")
    other = run(restored(tmp_path / "OBJ_o").nc.jetstream().object_store("o"))
    assert [name for name in objects if run(other.get(name)).data != objects[name]] == []


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("retention", ["workqueue", pytest.param("interest", marks=pytest.mark.matrix)])
def test_a_queue_that_is_worked_off_during_the_snapshot_keeps_the_rest(
    server, live, restored, tmp_path, retention, version
):
    live.add_stream("S", subjects=["s"], retention=retention)
    live.add_consumer("S", "worker", ack_policy="explicit")
    fill(live)

    def work():
        consume(live, "S", "worker", 250)
        fill(live, 10, COUNT)

    with during_snapshot(work):
        warnings = backup(server, tmp_path / "S").warnings
    other = restored(tmp_path / "S")
    backlog = list(range(250, COUNT + 10))
    left_behind = [number for number in live.numbers("S") if number < 250]
    assert bool(left_behind) == (version in KEEP_ACKNOWLEDGED)
    assert live.numbers("S") == left_behind + backlog
    assert ["acknowledged during the snapshot" in one for one in warnings] == ([True] if left_behind else [])
    # A server that starts clears an interest stream of such messages, but not a workqueue.
    assert other.numbers("S") == (left_behind if retention == "workqueue" else []) + backlog
    assert consume(other, "S", "worker", len(backlog)) == backlog


@pytest.mark.matrix
@pytest.mark.parametrize("version", VERSIONS)
def test_a_purge_during_the_snapshot_leaves_a_backup_that_numbers_on(server, live, restored, tmp_path):
    live.add_stream("S", subjects=["s"])
    live.add_consumer("S", "worker", ack_policy="explicit")
    fill(live)
    with during_snapshot(lambda: live.api("STREAM.PURGE.S")):
        backup(server, tmp_path / "S")
    other = restored(tmp_path / "S")
    fill(other, 1, COUNT)
    assert (other.stream("S")["state"]["first_seq"], other.count("S")) == (COUNT + 1, 1)
    assert consume(other, "S", "worker", 1) == [COUNT]


@pytest.mark.parametrize("version", VERSIONS)
def test_a_consumer_that_overtakes_the_snapshot_misses_no_message_after_a_restore(server, live, restored, tmp_path):
    live.add_stream("S", subjects=["s"])
    fill(live)
    live.add_consumer("S", "worker", ack_policy="explicit", deliver_policy="new")

    def overtake():
        fill(live, 250, COUNT)
        consume(live, "S", "worker", 250)

    with during_snapshot(overtake):
        backup(server, tmp_path / "S")
    other = restored(tmp_path / "S")
    numbers = other.numbers("S")
    assert numbers == list(range(max(COUNT, len(numbers))))
    fill(other, 1, 5000)
    assert consume(other, "S", "worker", 1) == [5000]


@pytest.mark.parametrize("version", VERSIONS)
def test_a_snapshot_that_the_server_gives_up_during_a_pause_is_taken_again(server, live, restored, tmp_path):
    live.add_stream("S", subjects=["s"])
    fill(live)
    with during_snapshot(lambda: time.sleep(7)):
        backup(server, tmp_path / "S")
    assert restored(tmp_path / "S").numbers("S") == list(range(COUNT))


@pytest.mark.parametrize("version", VERSIONS)
def test_a_stream_that_loses_nothing_meanwhile_keeps_the_servers_own_snapshot(
    server, live, restored, tmp_path, monkeypatch
):
    live.add_stream("S", subjects=["s"], max_msgs=90)
    live.add_consumer("S", "worker", ack_policy="explicit")
    live.publish("s", 100, 100)
    live.api("STREAM.MSG.DELETE.S", {"seq": 50})
    consume(live, "S", "worker", 80)
    monkeypatch.setattr(snapshots, "mend", None)
    backup(server, tmp_path / "S")
    assert document(tmp_path / "S")["sequences"] == "11-49 51-100"
    assert restored(tmp_path / "S").numbers("S") == [*range(10, 49), *range(50, 100)]


@pytest.mark.matrix
@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize(
    ("size", "limits"),
    [
        (SIZE, {"max_msgs": 3000}),
        (SIZE, {"max_bytes": 100_000_000, "compression": "s2"}),
        (500, {"max_msgs": 50_000}),
    ],
    ids=["max_msgs", "max_bytes", "small"],
)
def test_a_full_stream_under_steady_traffic_is_saved_without_a_hole(server, live, restored, tmp_path, size, limits):
    count = limits.get("max_msgs", 3000)
    live.add_stream("S", subjects=["s"], **limits)
    live.publish("s", count, size, incompressible=size == SIZE)
    least = live.count("S") - 1

    def publish(turn):
        live.publish("s", 5, size, count + 5 * turn, incompressible=size == SIZE)
        time.sleep(0.01 if size == SIZE else 0)

    with repeating(publish):
        for _run in range(2):
            done = backup(server, tmp_path / "S")
            assert not done.warnings
    numbers = restored(tmp_path / "S").numbers("S")
    assert numbers == list(range(numbers[0], done.saved[0]["last_seq"]))
    assert len(numbers) == done.saved[0]["messages"] >= least


@pytest.mark.matrix
@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("history", [1, 3])
def test_a_bucket_under_steady_writes_is_saved_with_every_key(server, live, restored, tmp_path, history):
    live.add_stream("KV_b", **{**BUCKET, "max_msgs_per_subject": history})
    put_keys(live, range(2000), 0, 10_000)
    keys = random.Random(1)
    with repeating(lambda turn: put_keys(live, [0, *keys.sample(range(1, 2000), 3)], turn + 1, 10_000)):
        assert not backup(server, tmp_path / "KV_b").warnings
        before = values(live)
        done = backup(server, tmp_path / "KV_b")
    other = restored(tmp_path / "KV_b")
    saved = values(other)
    assert sorted(saved) == list(range(2000))
    assert [key for key in before if saved[key] < before[key]] == []
    assert (done.warnings, done.saved[0]["messages"]) == ([], other.count("KV_b"))


@pytest.mark.matrix
@pytest.mark.parametrize("version", VERSIONS)
def test_a_workqueue_under_steady_traffic_is_saved_with_its_backlog(server, live, restored, tmp_path, version):
    live.add_stream("S", subjects=["s"], retention="workqueue")
    live.add_consumer("S", "worker", ack_policy="explicit")
    fill(live)

    def work(turn):
        fill(live, 1, COUNT + turn)
        consume(live, "S", "worker", 1)
        time.sleep(0.003)

    with repeating(work):
        warnings = [one for _run in range(2) for one in backup(server, tmp_path / "S").warnings]
    assert [one for one in warnings if "acknowledged during the snapshot" not in one] == []
    assert bool(warnings) == (version in KEEP_ACKNOWLEDGED)
    other = restored(tmp_path / "S")
    # What the live stream holds although its consumer has acknowledged it.
    floor = live.consumers("S")["worker"]["ack_floor"]["stream_seq"]
    left_behind = {number for number in live.numbers("S") if number < floor}
    assert version in KEEP_ACKNOWLEDGED or not left_behind
    numbers = other.numbers("S")
    assert set(numbers[:-COUNT]) <= left_behind | {numbers[-1] - COUNT}
    assert numbers[-COUNT:] == list(range(numbers[-1] - COUNT + 1, numbers[-1] + 1))


def takes_pulls(client, stream, consumer):
    """Send a pull request that the consumer turns down, so that no message is delivered."""
    try:
        answer = run(client.nc.request(f"$JS.API.CONSUMER.MSG.NEXT.{stream}.{consumer}", b"{", 10))
    except nats.errors.NoRespondersError:
        return False
    assert answer.headers["Status"] == "400"
    return True


@pytest.mark.parametrize("version", [pytest.param(NEWEST, marks=pytest.mark.matrix), *VERSIONS[1:]])
def test_a_consumer_on_another_node_than_its_streams_leader_is_in_the_manifest(
    start_server, connect, tmp_path, version
):
    ports = [free_port() for _node in range(3)]
    routes = ", ".join(f'"nats://127.0.0.1:{port}"' for port in ports)
    nodes = [
        start_server(f'cluster {{name: c, listen: "127.0.0.1:{port}", routes: [{routes}]}}', version=version)
        for port in ports
    ]
    wait_for_members(nodes)
    wait_for(lambda: all(node.monitor("healthz") for node in nodes), "the cluster")
    live = connect(nodes[0].url)
    config = {"name": "S", "subjects": ["s"], "num_replicas": 3}
    wait_for(lambda: "error" not in live.api("STREAM.CREATE.S", config, check=False), "the stream")
    live.publish("s", 100, 100)
    leader = live.stream("S")["cluster"]["leader"]
    name = next(
        name
        for name in map("worker{}".format, itertools.count())
        if live.add_consumer("S", name, ack_policy="explicit", num_replicas=1)["cluster"]["leader"] != leader
    )
    # A new consumer can be confirmed before the client's node knows which node takes its pull requests.
    wait_for(lambda: takes_pulls(live, "S", name), "the consumer's node")
    consume(live, "S", name, 60)
    assert [backup(nodes[0], tmp_path / "S").saved[0]["changed"] for _run in range(2)] == [True, False]
    expected = {"config": live.consumers("S")[name]["config"], "delivered": 60, "ack_floor": 60}
    assert document(tmp_path / "S")["consumers"][name] == expected
