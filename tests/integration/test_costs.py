"""Changes that cost messages need consent, and nothing is deleted for a replacement that the server refuses."""

import time

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._client.jetstream_api import JetStream
from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Failure
from tests.support.client import LOAD, run
from tests.support.in_process import Modules
from tests.support.topologies import add_link, hub_and_leaves
from tools.loopback import free_port, wait_for

LIMITED = "accounts { A { jetstream: {%s}, users: [{user: a}] } }\nno_auth_user: a"


@pytest.fixture
def account(start_server, connect):
    """Start a server, and give an independent client and the modules' planner for it."""
    opened = []

    def start(body="", **options):
        server = start_server(body, **options)
        opened.append(Modules(server.url))
        return connect(server.url), opened[-1]

    yield start
    for modules in opened:
        modules.__exit__()


def two_subjects(client, name, *consumers, **config):
    client.add_stream(name, subjects=[f"{name}.*"], **config)
    for consumer in consumers:
        client.add_consumer(name, consumer, ack_policy="explicit")
    client.publish(f"{name}.a", 10, 20)
    client.publish(f"{name}.b", 10, 20)


def acknowledge(client, stream, consumer, count):
    for message in run(run(client.nc.jetstream().pull_subscribe_bind(consumer, stream)).fetch(count)):
        run(message.ack_sync())


def test_a_consumer_that_an_interest_stream_waits_for_gives_nothing_up_without_consent(account):
    client, modules = account()
    two_subjects(client, "ev", "c", retention="interest")
    consumer = {"stream": "ev", "name": "c"}
    narrowed = {**consumer, "filter_subject": "ev.a"}
    assert "c.filter_subject: this narrows the filter, so the interest stream drops 10 messages" in modules.refusal(
        narrowed
    )
    for change in ({"state": "absent"}, {"inactive_threshold": "1s"}, {"ack_policy": "all", "allow": "recreate"}):
        assert "drops 20 messages" in modules.refusal({**consumer, **change})
    assert modules.apply({**consumer, "filter_subjects": ["ev.a", "ev.b"]}) == ["update"]
    assert client.count("ev") == 20
    assert modules.apply({**narrowed, "allow": "message_loss"}) == ["update"]
    assert client.count("ev") == 10
    assert modules.apply({**consumer, "state": "absent"}, {**consumer, "name": "heir"}) == ["delete", "create"]
    assert client.count("ev") == 10


def test_what_another_consumer_still_waits_for_is_not_lost(account):
    client, modules = account()
    two_subjects(client, "ev", "c", "d", "e", retention="interest")
    narrowed = {name: {"stream": "ev", "name": name, "filter_subject": "ev.a"} for name in "cde"}
    assert modules.apply(narrowed["e"]) == ["update"]
    assert "drops up to 10 messages" in modules.refusal(narrowed["c"], narrowed["d"])
    acknowledge(client, "ev", "d", 20)
    assert "drops up to 10 messages" in modules.refusal(narrowed["c"])
    assert client.count("ev") == 20


def test_a_workqueue_consumer_is_not_widened_over_messages_that_it_has_passed(account):
    client, modules = account()
    two_subjects(client, "q", retention="workqueue")
    client.add_consumer("q", "c", ack_policy="explicit", filter_subject="q.b")
    widened = {"stream": "q", "name": "c", "filter_subject": "q.*"}
    assert modules.refusal(widened) == ""
    acknowledge(client, "q", "c", 1)
    assert "up to 10 messages" in modules.refusal(widened)
    modules.apply({**widened, "allow": "message_loss"})
    assert client.consumers("q")["c"]["num_pending"] == 9


@pytest.mark.matrix
def test_narrowing_a_durable_link_on_an_interest_origin_needs_consent(estate):
    estate.topology = {"sites": hub_and_leaves(leaves=())}
    add_link(estate.topology, "ev", "hub/A", "hub/B", "interest")
    estate.deploy()
    origin, copy = estate.client("hub/A"), estate.client("hub/B")
    copy.api("STREAM.DELETE.C-ev")
    origin.publish("ev.a")
    origin.publish("ev.b", 10)
    estate.topology["links"]["ev"]["filter_subjects"] = "ev.a"
    assert "the interest stream drops 10 messages" in estate.play("jetstream", ok=False).output
    assert origin.count("O-ev") == LOAD + 10
    estate.topology["links"]["ev"]["allow"] = "message_loss"
    estate.play("jetstream")
    copy.wait_for_count("C-ev", LOAD)


def test_a_lower_limit_names_the_messages_that_it_takes(account):
    client, modules = account()
    cases = {"count": ({"max_msgs": 5}, 15), "history": ({"max_msgs_per_subject": 3}, 14)}
    cases["interest"] = ({"retention": "interest"}, 20)
    for name, (change, lost) in cases.items():
        two_subjects(client, name)
        assert f"would delete {lost} messages of the 20" in modules.refusal({"name": name, **change})
    for name in ("count", "history"):
        modules.apply({"name": name, **cases[name][0], "allow": "truncate"})
        assert client.count(name) == 20 - cases[name][1]
    time.sleep(2)
    client.publish("interest.new", 7, 20)
    assert "would delete 20 messages of the 27" in modules.refusal({"name": "interest", "max_age": "2s"})


def test_a_higher_first_seq_is_a_recreate_because_the_next_start_would_purge(start_server, connect):
    server = start_server()
    client = connect(server.url)
    two_subjects(client, "S")
    two_subjects(client, "RAISED")
    client.api("STREAM.UPDATE.RAISED", {**client.stream("RAISED")["config"], "first_seq": 5})
    with Modules(server.url) as modules:
        assert "next start purges its 20 messages" in modules.plan({"name": "RAISED"}).warnings[0]
        assert modules.apply({"name": "RAISED", "first_seq": 0}) == ["update"]
        refusal = modules.refusal({"name": "S", "first_seq": 5, "allow": "truncate"})
        assert "S.first_seq: this cannot change in place. Recreating the stream deletes its 20 messages" in refusal
    client.api("STREAM.UPDATE.S", {**client.stream("S")["config"], "first_seq": 5})
    assert client.count("S") == 20
    server.stop()
    server.start()
    assert [connect(server.url).count(name) for name in ("S", "RAISED")] == [0, 20]


def test_an_old_server_is_not_left_with_a_first_seq_that_purges_the_stream(start_server, connect):
    server = start_server(version="2.10.26")
    client = connect(server.url)
    for name in ("OLD", "UNMANAGED"):
        client.add_stream(name, first_seq=100)
    declared = [{"name": name, "first_seq": 100} for name in ("OLD", "NEW", "EMPTY")]
    with Modules(server.url) as modules:
        assert (modules.apply(*declared), modules.apply(*declared)) == (["update", "create", "create"], [])
    for name in ("OLD", "NEW", "UNMANAGED"):
        client.publish(name, 5, 20)
    server.stop()
    server.start()
    client = connect(server.url)
    client.publish("EMPTY", 5, 20)
    states = [client.stream(name)["state"] for name in ("OLD", "NEW", "EMPTY")]
    assert [(state["first_seq"], state["messages"]) for state in states] == [(100, 5)] * 3
    assert client.count("UNMANAGED") == 0


def test_a_stream_that_the_server_could_not_load_again_is_not_sealed(start_server, connect):
    server = start_server()
    client = connect(server.url)
    with Modules(server.url) as modules:
        for name, feature in (("C", "allow_msg_counter"), ("S", "allow_msg_schedules")):
            config = client.add_stream(name, **{feature: True})["config"]
            assert "cannot load it at its next start" in modules.refusal({"name": name, "sealed": True})
            client.api(f"STREAM.UPDATE.{name}", {**config, "sealed": True})
    server.stop()
    server.start()
    assert connect(server.url).api("STREAM.NAMES")["total"] == 0


def test_message_lifetimes_that_a_copy_has_ignored_do_not_start_without_consent(account):
    client, modules = account()
    client.add_stream("O", subjects=["o"], allow_msg_ttl=True)
    client.add_stream("PLAIN", subjects=["p"])
    for name, origin in (("COPY", "O"), ("SAFE", "PLAIN")):
        client.add_stream(name, sources=[{"name": origin}])
    client.publish("o", 5, 20, headers={"Nats-TTL": "1s"})
    client.publish("p", 5, 20)
    client.wait_for_count("COPY", 5)
    client.wait_for_count("SAFE", 5)
    assert modules.apply({"name": "SAFE", "sources": {"name": "PLAIN"}, "allow_msg_ttl": True}) == ["update"]
    change = {"name": "COPY", "allow_msg_ttl": True}
    assert "would delete up to 5 messages" in modules.refusal(change)
    modules.apply({**change, "allow": "truncate"})
    client.wait_for_count("COPY", 0)


def test_a_replacement_beyond_the_accounts_limits_is_refused_in_check_mode(account):
    client, modules = account(LIMITED % "max_mem: 1MB, max_file: 1GB, max_streams: 2")
    two_subjects(client, "S", max_bytes=2**21)
    client.add_stream("OTHER", storage="memory", max_bytes=2**19)
    in_memory = {"name": "S", "storage": "memory", "allow": "recreate"}
    assert "the account has 1MiB of memory storage" in modules.refusal(in_memory)
    assert "would reserve 1.5MiB" in modules.refusal({**in_memory, "max_bytes": "1MiB"})
    assert "the account allows 2 streams" in modules.refusal({"name": "THIRD"})
    assert client.count("S") == 20
    assert modules.apply({**in_memory, "max_bytes": "512KiB"}) == ["recreate"]


def test_a_replacement_that_only_the_server_can_judge_is_tried_before_anything_is_deleted(account):
    client, modules = account(LIMITED % "max_ack_pending: 2000")
    two_subjects(client, "S", "c")
    acknowledge(client, "S", "c", 3)
    for change in (
        {"name": "S", "storage": "memory", "max_bytes": "1PiB"},
        {"name": "S", "storage": "memory", "extra": {"from_the_future": 1}},
        {"stream": "S", "name": "c", "ack_policy": "all", "max_ack_pending": 5000},
    ):
        with pytest.raises(Failure, match="nothing was deleted"):
            modules.apply({**change, "allow": "recreate"})
    assert (client.api("STREAM.NAMES")["streams"], client.count("S")) == (["S"], 20)
    assert {name: info["num_pending"] for name, info in client.consumers("S").items()} == {"c": 17}


def test_a_stream_is_not_sealed_beside_what_sealing_overrides(account):
    client, modules = account()
    two_subjects(client, "S", max_age=3600 * 10**9, allow_rollup_hdrs=True)
    for key, value in {"max_age": "1h", "discard": "old", "deny_purge": False, "allow_rollup_hdrs": True}.items():
        assert f"S.{key}: the server sets this to" in modules.refusal({"name": "S", "sealed": True, key: value})
    sealed = {"name": "S", "sealed": True}
    assert "max_age" not in modules.plan(sealed).changes[0].after
    assert (modules.apply(sealed), modules.apply(sealed), client.count("S")) == (["update"], [], 20)
    assert "a new stream cannot be sealed" in modules.refusal({"name": "S", "storage": "memory", "allow": "recreate"})


def test_a_consumer_leaves_pinned_client_and_goes_from_push_to_pull(account):
    client, modules = account()
    client.add_stream("S")
    pinned, pushed = {"stream": "S", "name": "pinned"}, {"stream": "S", "name": "pushed"}
    modules.apply(
        {**pinned, "priority_policy": "pinned_client", "priority_groups": "g"},
        {**pushed, "deliver_subject": "to", "flow_control": True, "idle_heartbeat": "5s", "deliver_group": "g"},
    )
    changes = ({**pinned, "priority_policy": "none"}, {**pushed, "deliver_subject": "", "allow": "recreate"})
    assert (modules.apply(*changes), modules.apply(*changes)) == (["update", "recreate"], [])
    configs = {name: info["config"] for name, info in client.consumers("S").items()}
    assert "priority_policy" not in configs["pinned"]
    assert "deliver_subject" not in configs["pushed"]


def test_metadata_is_refused_from_the_very_byte_at_which_the_server_does(account):
    client, modules = account()
    fits = 128 * 1024 - len("k_nats.req.level0")
    assert modules.apply({"name": "S", "metadata": {"k": "v" * fits}}) == ["create"]
    too_long = {"name": "T", "metadata": {"k": "v" * (fits + 1)}}
    assert "metadata would take 131073 bytes" in modules.refusal(too_long)
    assert "metadata exceeds" in client.api("STREAM.CREATE.T", too_long, check=False)["error"]["description"]


def test_a_mirror_that_would_answer_its_origins_gets_wrongly_is_refused(account):
    _client, modules = account()
    modules.apply({"kind": "kv_bucket", "name": "prices"})
    renaming = {"subject_transforms": {"src": "$KV.prices.>", "dest": "$KV.copy.>"}}
    for part in (renaming, {"filter_subject": "$KV.prices.a"}, {"opt_start_seq": 5}):
        assert "answers some of the direct gets" in modules.refusal(
            {"name": "M", "mirror": {"name": "KV_prices", **part}}
        )
    whole = {"name": "M", "mirror": {"name": "KV_prices"}}
    assert "M.mirror_direct: the server sets this to true" in modules.refusal({**whole, "mirror_direct": False})
    assert modules.apply(whole, {"name": "N", "sources": {"name": "KV_prices", **renaming}}) == ["create"] * 2


@pytest.mark.parametrize("version", ["2.10.26", "2.12.8", "2.14.0"])
def test_a_copy_that_a_rollup_would_stall_is_refused_while_it_is_new(account, version):
    client, modules = account(version=version)
    client.add_stream("O", subjects=["o.*"], allow_rollup_hdrs=True)
    client.publish("o.first", 1, headers={"Nats-Rollup": "sub"})
    client.publish("o.more")
    copy = {"name": "COPY", "sources": {"name": "O"}}
    if version != "2.14.0":
        assert "Upgrade the copy's server to 2.14, or give the copy allow_rollup_hdrs: true" in modules.refusal(copy)
        client.add_stream("OLD", sources=[{"name": "O"}])
        assert "O accepts rollups" in modules.plan({**copy, "name": "OLD"}).warnings[0]
        copy["allow_rollup_hdrs"] = True
    modules.apply(copy)
    client.wait_for_count("COPY", LOAD + 1)
    if version == "2.12.8":
        assert "O accepts scheduled messages" in modules.refusal({"name": "O", "allow_msg_schedules": True}, copy)


def leaf_of_cluster(start_server):
    """A single 2.10 leaf, and the three nodes of its 2.14 hub. The first of them has the cluster's name."""
    ports, leaf_port = [free_port() for _node in range(3)], free_port()
    routes = ", ".join(f'"nats://127.0.0.1:{port}"' for port in ports)
    nodes = [
        start_server(
            f'cluster {{ name: hub, listen: "127.0.0.1:{port}", routes: [{routes}], no_advertise: true }}\n'
            f'leafnodes {{ listen: "127.0.0.1:{free_port() if number else leaf_port}" }}',
            name=f"node{number}" if number else "hub",
            version="2.14.6",
            domain="hub",
        )
        for number, port in enumerate(ports)
    ]
    remote = f'leafnodes {{ remotes: [{{url: "nats://127.0.0.1:{leaf_port}"}}] }}'
    leaf = start_server(remote, version="2.10.26", domain="edge")
    wait_for(lambda: leaf.monitor("leafz")["leafs"])
    wait_for(lambda: any(len(node.monitor("jsz")["meta_cluster"].get("replicas", ())) == 2 for node in nodes))
    return leaf, nodes


def test_version_and_clustering_are_those_of_the_jetstream_that_is_addressed(start_server, connect, monkeypatch):
    leaf, nodes = leaf_of_cluster(start_server)
    hub = connect(nodes[1].url)
    with Modules(nodes[0].url) as namesake:
        assert namesake.refusal({"name": "R", "num_replicas": 3}) == ""
    with Modules(nodes[1].url, api_prefix="$JS.edge.API") as downward:
        assert "needs a cluster" in downward.refusal({"name": "R", "num_replicas": 3})
        assert "the server runs 2.10" in downward.refusal({"name": "R", "allow_msg_ttl": True})
    with Modules(leaf.url, api_prefix="$JS.hub.API") as upward:
        assert upward.apply({"name": "S", "subjects": "s", "num_replicas": 3, "allow_msg_ttl": True}) == ["create"]
        hub.publish("s", 7, 20)
        assert upward.apply({"name": "S", "max_consumers": 5, "allow": "recreate"}) == ["update"]
        patience, granted = JetStream._patience, []
        monkeypatch.setattr(JetStream, "_patience", lambda *given: granted.append(patience(*given)) or granted[-1])
        with pytest.raises(Failure, match=r"tags not matched.*Check placement"):
            upward.apply({"name": "T", "placement": {"tags": "sdd"}})
        # An election would be waited out for 30 s.
        assert granted[-1] == 3
    assert hub.count("S") == 7
