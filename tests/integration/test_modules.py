"""The resource modules, against real servers."""

import pytest

from tests.support import ansible
from tests.support.client import run

ACCOUNT = "accounts { A { jetstream: enabled, users: [{user: a, password: pw-of-a}] } }"
SECOND = 10**9


@pytest.fixture
def play(tmp_path):
    def run_steps(server, steps, *arguments):
        """Each step is a module's name, its options and perhaps task keywords."""
        listed = [{f"leafwright.nats.{name}": options, **dict(*more)} for name, options, *more in steps]
        defaults = {"group/leafwright.nats.nats": {"servers": server.url, "user": "a", "password": "pw-of-a"}}
        return ansible.tasks(tmp_path, listed, *arguments, module_defaults=defaults)

    return run_steps


def outcomes(results):
    return ["failed" if result["failed"] else "changed" if result["changed"] else "ok" for result in results]


CHECK = {"check_mode": True}


@pytest.mark.matrix
def test_each_module_creates_once_shows_and_removes(start_server, connect, play):
    server = start_server(ACCOUNT)
    client = connect(server.url, "a", "pw-of-a")
    objects = [
        ("stream", {"name": "S", "subjects": "s.>", "max_age": "1h30m", "max_bytes": "5G", "deny_delete": "false"}),
        (
            "consumer",
            {"stream": "S", "name": "c", "filter_subject": "s.a", "backoff": ["1s", "1m"], "max_deliver": "5"},
        ),
        ("kv_bucket", {"name": "kv", "history": 3, "ttl": "30s", "max_value_size": "1KiB"}),
        ("object_store", {"name": "os", "max_bytes": "5GiB", "compression": "S2", "storage": "File"}),
    ]
    results = play(server, [(*objects[0], CHECK), ("stream_info", {"name": "S"}), *objects, *objects], "--diff")
    assert outcomes(results) == ["changed", "ok", *["changed"] * 4, *["ok"] * 4]
    assert results[1]["streams"] == []
    assert '"max_age": "1h30m"' in results[0]["diff"][0]["after"]
    config = client.stream("S")["config"]
    assert (config["max_age"], config["max_bytes"], config["deny_delete"]) == (5400 * SECOND, 5 * 10**9, False)
    assert client.stream("OBJ_os")["config"]["max_bytes"] == 5 * 2**30
    assert client.consumers("S")["c"]["config"]["ack_policy"] == "explicit"

    async def use():
        js = client.nc.jetstream()
        await (await js.key_value("kv")).put("key", b"value")
        await (await js.object_store("os")).put("name", b"content")
        await (await js.pull_subscribe_bind("c", "S")).fetch(2)

    client.publish("s.a", 5, 10)
    run(use())
    infos = [("consumer_info", {"stream": "S"}), ("kv_bucket_info", {}), ("object_store_info", {}), ("server_info", {})]
    removals = [
        (name, {key: options[key] for key in ("stream", "name") if key in options} | {"state": "absent"})
        for name, options in objects
    ]
    consumers, buckets, stores, info, *removed = play(server, [*infos, removals[1], *removals])
    assert [consumers["consumers"][0][key] for key in ("pending", "unacknowledged", "redelivered")] == [3, 2, 0]
    assert [(bucket["name"], bucket["history"], bucket["ttl"]) for bucket in buckets["kv_buckets"]] == [
        ("kv", 3, "30s")
    ]
    assert [store["name"] for store in stores["object_stores"]] == ["os"]
    assert (info["version"], info["account"], info["jetstream"]["streams"]) == ("2.15.1", "A", 3)
    assert outcomes(removed) == ["changed", "changed", "ok", "changed", "changed"]
    assert client.api("STREAM.NAMES")["total"] == 0


def test_second_runs_change_nothing_even_after_an_upgrade(start_server, connect, play):
    server = start_server(ACCOUNT, version="2.14.6")
    durable = {"name": "d", "deliver_subject": "to.copy"}
    declared = {
        "streams": [
            {"name": "COPY", "sources": [{"name": "Q", "consumer": durable}]},
            {"name": "MIRROR", "mirror": {"name": "MINIMAL", "opt_start_time": "2026-01-01 01:00:00.123456789+01:00"}},
            {"name": "MINIMAL"},
            {
                "name": "ZEROS",
                "sources": {"name": "MINIMAL"},
                "duplicate_window": 0,
                "max_msgs": 0,
                "persist_mode": "default",
            },
            {"name": "Q", "subjects": ["q.b", "q.a"], "retention": "workqueue", "metadata": {"team": "x", "tier": 1}},
        ],
        "consumers": [
            {"stream": "Q", **durable, "ack_policy": "flow_control", "idle_heartbeat": "5s", "flow_control": False},
            {"stream": "MINIMAL", "name": "late", "opt_start_time": "2026-01-01", "filter_subjects": ["MINIMAL"]},
            {
                "stream": "MINIMAL",
                "name": "pin",
                "priority_groups": "g",
                "priority_policy": "pinned_client",
                "sample_freq": 10,
            },
            {"stream": "MINIMAL", "name": "push", "deliver_subject": "p", "deliver_group": "g", "ack_policy": "none"},
        ],
        "kv_buckets": [{"name": "kv", "limit_marker_ttl": "1m", "republish": {"dest": "changes.>"}}],
    }
    step = ("jetstream_apply", declared)
    assert outcomes(play(server, [step, step, (*step, CHECK)])) == ["changed", "ok", "ok"]
    client = connect(server.url, "a", "pw-of-a")
    client.publish("q.a")
    client.wait_for_count("COPY", 400)
    client.wait_for_count("Q", 0)
    server.stop()
    server.version = "2.15.1"
    server.start()
    assert outcomes(play(server, [step])) == ["ok"]


@pytest.mark.matrix
def test_only_declared_keys_change(start_server, connect, play):
    server = start_server(ACCOUNT)
    client = connect(server.url, "a", "pw-of-a")
    client.add_stream("S", subjects=["s.*"], description="theirs", max_msgs=9, metadata={"keep": "1", "drop": "2"})
    client.add_consumer("S", "c", max_batch=7, max_bytes=900, filter_subject="s.a")
    consumer = {"stream": "S", "name": "c"}
    steps = [
        (
            "stream",
            {
                "name": "S",
                "max_age": "1m",
                "allow_atomic": True,
                "metadata": {"drop": ""},
                "extra": {"allow_batched": True},
            },
        ),
        ("consumer", {**consumer, "filter_subjects": ["s.b", "s.c"], "max_waiting": 512, "pause_until": "2199-01-01"}),
        ("consumer", {**consumer, "pause_until": "2199-01-01T00:00:00Z"}),
    ]
    assert outcomes(play(server, steps)) == ["changed", "changed", "ok"]
    config, info = client.stream("S")["config"], client.consumers("S")["c"]
    assert (config["description"], config["max_msgs"], config["duplicate_window"]) == ("theirs", 9, 60 * SECOND)
    assert (config["allow_batched"], config["metadata"]["keep"], "drop" in config["metadata"]) == (True, "1", False)
    assert [info["config"][key] for key in ("max_batch", "max_bytes", "ack_policy")] == [7, 900, "none"]
    assert (info["config"]["filter_subjects"], info["paused"]) == (["s.b", "s.c"], True)
    resume = ("consumer", {**consumer, "pause_until": "2020-01-01", "filter_subject": "s.a"})
    assert outcomes(play(server, [resume, resume])) == ["changed", "ok"]
    assert not client.consumers("S")["c"].get("paused")


REFUSED = {
    "streams[0].storage: this cannot change in place": {"storage": "memory"},
    "streams[1].max_msgs: this would delete 99 messages": {"max_msgs": 1},
    "streams[2].max_bytes: this would delete": {"max_bytes": "1k"},
    "streams[3].max_age: this would delete": {"max_age": "100ms"},
    "streams[4].max_msgs_per_subject: this would delete 10 messages": {"max_msgs_per_subject": 50},
    "streams[5].retention: this would delete": {"retention": "interest"},
    "streams[6].retention: this cannot change in place": {"retention": "workqueue"},
    "streams[7]: the server would refuse this: num_replicas above 1 needs a cluster": {"num_replicas": 3},
    "streams[8].subjects: S0.> overlaps a subject of stream S0": {"subjects": ["S0.>"]},
}


def test_what_costs_data_is_refused_alike_in_check_mode_until_it_has_consent(start_server, connect, play):
    server = start_server(ACCOUNT)
    client = connect(server.url, "a", "pw-of-a")
    for number in range(len(REFUSED)):
        client.add_stream(f"S{number}", subjects=[f"S{number}.*"])
        client.publish(f"S{number}.a", 60, 100)
        client.publish(f"S{number}.b", 40, 100)
    client.add_consumer("S7", "c", ack_policy="explicit")
    client.add_stream("COPY", sources=[{"name": "S7"}])
    client.wait_for_count("COPY", 100)
    streams = [{"name": f"S{number}", **change} for number, change in enumerate(REFUSED.values())]
    streams += [{"name": "COPY", "sources": [{"name": "S7", "filter_subject": "S7.a"}]}, {"name": "NEW"}]
    consumers = [{"stream": "S7", "name": "c", "deliver_policy": "new"}, {"stream": "NOWHERE", "name": "c"}]
    step = ("jetstream_apply", {"streams": streams, "consumers": consumers})
    harmless = ("stream", {"name": "S4", "max_msgs_per_subject": 60, "max_msgs": 100, "max_age": "1d"})
    predicted, real, fits = play(server, [(*step, CHECK), step, harmless])
    assert predicted["msg"] == real["msg"]
    for expected in (
        *REFUSED,
        "streams[9].sources: this changes how S7",
        "consumers[0].deliver_policy",
        "no stream NOWHERE",
    ):
        assert expected in real["msg"]
    assert outcomes([fits]) == ["changed"]
    assert [client.count(f"S{number}") for number in range(len(REFUSED))] == [100] * len(REFUSED)
    assert client.stream("NEW") is None

    consented = {
        "streams": [{**streams[0], "allow": "recreate"}, {**streams[1], "allow": ["truncate"]}],
        "consumers": [{**consumers[0], "allow": ["recreate"]}],
    }
    assert outcomes(play(server, [("jetstream_apply", consented)] * 2)) == ["changed", "ok"]
    assert (client.stream("S0")["config"]["storage"], client.count("S1")) == ("memory", 1)
    assert client.consumers("S7")["c"]["config"]["deliver_policy"] == "new"


@pytest.mark.matrix
def test_mistakes_name_their_place_and_old_servers_name_the_version(start_server, play):
    mistakes = {
        "streams": [
            {"name": "A", "max_mesgs": 1, "max_age": 3600},
            {"name": "a.b"},
            {"name": "A", "max_bytes": "lots"},
        ],
        "kv_buckets": [{"name": "k", "history": 100}],
    }
    newer = {
        "streams": [
            {"name": "A", "allow_msg_ttl": True, "allow_atomic": False},
            {"name": "B", "sources": [{"name": "A", "consumer": {"name": "c", "deliver_subject": "d"}}]},
        ],
        "consumers": [{"stream": "A", "name": "c", "ack_policy": "flow_control", "deliver_subject": "d"}],
    }
    steps = [
        ("jetstream_apply", mistakes),
        ("jetstream_apply", newer, CHECK),
        ("stream", {"name": "X", "extra": {"from_the_future": 1}}),
    ]
    wrong, old, dropped = play(start_server(ACCOUNT, version="2.10.26"), steps)
    assert [problem["path"] for problem in wrong["problems"]] == [
        "streams[0].max_mesgs",
        "streams[0].max_age",
        "streams[1].name",
        "streams[2].max_bytes",
        "kv_buckets[0].history",
        "streams[2]",
    ]
    assert "Did you mean 'max_msgs'?" in wrong["msg"]
    assert "Write 3600s for seconds" in wrong["msg"]
    assert [(problem["path"], problem["message"][:27]) for problem in old["problems"]] == [
        ("streams[0].allow_msg_ttl", "this needs nats-server 2.11"),
        ("streams[1].sources", "this needs nats-server 2.14"),
        ("consumers[0].ack_policy", "this needs nats-server 2.14"),
    ]
    assert "did not keep what was declared: from_the_future is None" in dropped["msg"]


def test_lists_are_paged_to_the_end_and_pruning_takes_only_the_owners(start_server, connect, play):
    server = start_server(ACCOUNT)
    client = connect(server.url, "a", "pw-of-a")
    client.add_stream("THEIRS")
    streams = [{"name": f"S{number}", "storage": "memory"} for number in range(300)]
    consumers = [{"stream": "S0", "name": f"c{number}"} for number in range(300)]
    everything = ("jetstream_apply", {"owner": "me", "streams": streams, "consumers": consumers})
    few = {"streams": streams[:1], "consumers": consumers[:1], "prune": True}
    results = play(
        server,
        [
            everything,
            everything,
            ("stream_info", {}),
            ("consumer_info", {"stream": "S0"}),
            ("jetstream_apply", {**few, "owner": "you"}),
            ("jetstream_apply", {**few, "owner": "me"}),
        ],
    )
    assert outcomes(results) == ["changed", "ok", "ok", "ok", "failed", "changed"]
    assert (len(results[2]["streams"]), len(results[3]["consumers"])) == (301, 300)
    assert (client.api("STREAM.NAMES")["streams"], list(client.consumers("S0"))) == (["S0", "THEIRS"], ["c0"])


def test_a_durable_is_reset_and_a_source_into_nowhere_is_not_a_silent_success(start_server, connect, play):
    server = start_server(ACCOUNT)
    client = connect(server.url, "a", "pw-of-a")
    client.add_stream("S", subjects=["s"])
    client.add_consumer("S", "d", ack_policy="flow_control", deliver_subject="to")
    copy = {"sources": [{"name": "S", "consumer": {"name": "d", "deliver_subject": "to"}}]}
    client.add_stream("OLD", **copy)
    client.publish("s")
    client.wait_for_count("OLD", 400)
    durable = {"stream": "S", "name": "d"}
    (refused,) = play(server, [("consumer", {**durable, "reset_to": 1})])
    assert "it would drop up to 400 messages" in refused["msg"]
    client.api("STREAM.DELETE.OLD")
    nowhere = {"name": "LOST", "sources": [{"name": "S", "external": {"api": "NOT.IMPORTED"}}]}
    results = play(
        server,
        [
            ("consumer", {**durable, "reset_to": 1, "max_ack_pending": 50}),
            ("consumer", {**durable, "reset_to": 1}),
            ("consumer", {**durable, "reset_to": 99}),
            ("stream", {"name": "NEW", **copy}),
            ("stream", nowhere),
        ],
    )
    assert outcomes(results) == ["changed", "ok", "failed", "changed", "changed"]
    assert "skips the messages from 1 to 98" in results[2]["msg"]
    assert "nothing answers NOT.IMPORTED.CONSUMER.CREATE.S" in str(results[4]["warnings"])
    client.wait_for_count("NEW", 400)


@pytest.mark.matrix
def test_server_reload_proves_itself_and_says_when_only_a_restart_helps(start_server, tmp_path):
    accounts = "system_account: SYS\naccounts { SYS { users: [{user: sys, password: pw-of-sys}] } }\n"
    leaves = "leafnodes { listen: '127.0.0.1:-1', authorization { user: leaf, password: %s } }"
    server = start_server(accounts + leaves % "first-secret")
    login = {"servers": server.url, "user": "sys", "password": "pw-of-sys"}
    step = {"leafwright.nats.server_reload": login}
    server.write(accounts + leaves % "first-secret" + "\nmax_payload: 4096")
    first, second, info = ansible.tasks(tmp_path, [step, step, {"leafwright.nats.server_info": login}])
    assert outcomes([first, second]) == ["changed", "ok"]
    assert first["config_digest"] == info["config_digest"] == server.monitor("varz")["config_digest"]
    assert server.monitor("varz")["max_payload"] == 4096
    server.write(accounts + leaves % "second-secret")
    (refused,) = ansible.tasks(tmp_path, [step])
    assert refused["restart_required"] is True
    assert "-secret" not in refused["msg"]
