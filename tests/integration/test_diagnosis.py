"""Verification never passes a dead link, and names the cause."""

import re

import pytest

from tests.support import ansible
from tests.support.client import LOAD, Publisher
from tests.support.estate import derived_password
from tests.support.topologies import add_link, hub_and_leaves
from tools.loopback import wait_for

CELLS = {
    "ephemeral": ("create", "delivery", "flow_control", "reply"),
    "managed": ("create", "delete", "delivery", "flow_control", "reply"),
    "durable": ("reset", "delivery", "flow_control", "reply"),
}
MARKERS = {
    "create": "CONSUMER.CREATE",
    "delete": "CONSUMER.DELETE",
    "reset": "CONSUMER.RESET",
    "delivery": "DELIVER.",
    "flow_control": "$JS.FC.",
}


def without(text, name, marker):
    lines = text.splitlines(keepends=True)
    doomed = [line for line in lines if marker in line and re.search(rf"\.O-{name}[.\"]", line)]
    assert doomed, (name, marker)
    return "".join(line for line in lines if line not in doomed)


def positions(client):
    streams = client.api("STREAM.LIST")["streams"]
    found = {info["config"]["name"]: info["state"]["last_seq"] for info in streams}
    floors = {(s, n): info["ack_floor"]["stream_seq"] for s in list(found) for n, info in client.consumers(s).items()}
    return found, floors


@pytest.mark.parametrize(
    "version",
    ["2.15.1", pytest.param("2.14.6", marks=pytest.mark.matrix), pytest.param("2.10.26", marks=pytest.mark.matrix)],
)
def test_each_missing_purpose_breaks_what_it_should_and_is_the_only_one_named(estate, version):
    estate.topology = {"sites": hub_and_leaves()}
    estate.variables["nats_verify_timeout"] = 15
    for host in ("hub", "one", "two"):
        estate.host(host, version)
    cases = {}
    for kind in CELLS if version != "2.10.26" else ["ephemeral"]:
        for purpose in CELLS[kind]:
            # All links of a leaf share its reply grant, so those that lose it get a leaf of their own.
            for copy in ["two/L"] if purpose == "reply" else ["hub/B", "one/L"]:
                name = f"{kind}-{purpose}-{copy[:3]}"
                add_link(
                    estate.topology,
                    name,
                    "hub/A",
                    copy,
                    "limits" if kind == "ephemeral" else "workqueue",
                    consumer=kind,
                )
                cases[name] = purpose, copy
    add_link(estate.topology, "healthy", "hub/A", "one/L")
    estate.deploy()

    def break_all(text):
        for name, (purpose, _copy) in cases.items():
            text = text if purpose == "reply" else without(text, name, MARKERS[purpose])
        head, marker, tail = text.partition("leaf two/L")
        return head + marker + tail.replace('"$JSC.R.>"', '"nothing"', 1)

    for host in ("one", "two"):
        estate.kill(host)
    estate.restart("hub", break_all)
    for host in ("one", "two"):
        estate.restart(host)
    clients = {place: estate.client(place) for place in ("hub/A", "hub/B", "one/L", "two/L")}

    def assert_named():
        estate.play("verify", ok=False, nats_verify_timeout=50)
        assert estate.verdicts["healthy"] == "caught_up"
        for name, (purpose, copy) in cases.items():
            link = estate.links[name]
            assert [entry["purpose"] for entry in link["missing"]] == [purpose], link
            assert link["ok"] is (purpose == "delete"), link
            assert bool(link["warnings"]) is (purpose == "delete"), link
            where = "export of A, import of B" if copy == "hub/B" else f"permission of leaf {copy} in hub/A"
            assert link["missing"][0]["where"].endswith(where)

    before = [positions(client) for client in clients.values()]
    assert_named()
    assert [positions(client) for client in clients.values()] == before
    for name in (*cases, "healthy"):
        clients["hub/A"].publish(f"{name}.x")
    assert_named()
    for name, (purpose, copy) in cases.items():
        count = clients[copy].count(f"C-{name}")
        if purpose == "delete":
            assert count == LOAD
            clients[copy].api(f"STREAM.DELETE.C-{name}")
        else:
            assert 0 < count < LOAD if purpose == "flow_control" else count == 0, name
    for name in (name for name, (purpose, _copy) in cases.items() if purpose == "delete"):
        wait_for(
            lambda name=name: not any(c.get("push_bound") for c in clients["hub/A"].consumers(f"O-{name}").values())
        )
        assert len(clients["hub/A"].consumers(f"O-{name}")) == 1


@pytest.mark.parametrize(
    "version",
    [pytest.param("2.15.1", marks=pytest.mark.matrix), "2.14.6", pytest.param("2.12.8", marks=pytest.mark.matrix)],
)
def test_links_that_only_look_healthy_fail_and_healthy_ones_pass(estate, version):
    topology = estate.topology = {"sites": hub_and_leaves(leaves=())}
    estate.host("hub", version)
    durable = {"consumer": "durable"}
    dead = {
        "full": ("copy_full", {}),
        "reborn-mirror": ("origin_recreated", {"mode": "mirror"}),
        "reborn-alike": ("origin_recreated", {"mode": "mirror"}),
        "no-origin": ("origin_absent", {}),
        "no-copy": ("copy_absent", {}),
        "no-match": ("filter_never_matches", {"filter_subjects": "other.>"}),
        "was-keeping-up": ("missing_grant", {}),
    }
    healthy = {name: {} for name in ("idle", "deduplicated", "purged", "emptied", "busy", "spare-format")}
    healthy.update(filtered={"filter_subjects": "filtered.a"}, unmatched={"filter_subjects": "unmatched.later"})
    if version < "2.15":
        dead["reborn"] = ("origin_recreated", {})
    if version >= "2.14":
        dead.update(
            old=("copy_recreated", durable), gone=("durable_absent", durable), moved=("durable_mismatch", durable)
        )
        healthy["drained"] = {"retention": "workqueue"}
    for name, settings in {**healthy, **{name: settings for name, (_cause, settings) in dead.items()}}.items():
        add_link(topology, name, "hub/A", "hub/B", **settings)
    topology["streams"]["hub/B/C-full"] = {"max_msgs": LOAD - 1, "discard": "new"}
    topology["streams"]["hub/B/C-deduplicated"] = {"duplicate_window": "1h"}
    topology["streams"]["hub/A/O-deduplicated"]["duplicate_window"] = "100ms"
    estate.deploy(nats_verify_timeout=0, ok=False)
    origin, copy = estate.client("hub/A"), estate.client("hub/B")
    for name in topology["links"].keys() - {"idle", "busy", "no-match"}:
        origin.publish(f"{name}.a")
        copy.wait_for_count(f"C-{name}", {"full": LOAD - 1, "unmatched": 0}.get(name, LOAD))

    origin.publish("filtered.b", 5)
    wait_for(
        lambda: (
            origin.publish("deduplicated.a", 1, headers={"Nats-Msg-Id": "same"})
            or origin.count("O-deduplicated") > LOAD + 2
        )
    )
    origin.api("STREAM.PURGE.O-purged")
    copy.api("STREAM.PURGE.C-emptied")
    for name in (name for name in dead if name.startswith("reborn")):
        origin.api(f"STREAM.DELETE.O-{name}")
        origin.add_stream(f"O-{name}", subjects=[f"{name}.>"])
        origin.publish(f"{name}.b", LOAD if name == "reborn-alike" else 3, size=100)
    origin.api("STREAM.DELETE.O-no-origin")
    copy.api("STREAM.DELETE.C-no-copy")
    if version >= "2.14":
        wait_for(lambda: next(iter(origin.consumers("O-old").values()))["ack_floor"]["stream_seq"] == LOAD)
        config = copy.stream("C-old")["config"]
        copy.api("STREAM.DELETE.C-old")
        copy.api("STREAM.CREATE.C-old", config)
        for name in ("gone", "moved"):
            (consumer,) = origin.consumers(f"O-{name}")
            origin.api(f"CONSUMER.DELETE.O-{name}.{consumer}")
        origin.add_consumer("O-moved", consumer, ack_policy="flow_control", deliver_subject="elsewhere")
    estate.edit_config(
        "hub", lambda text: without(without(text, "was-keeping-up", "$JS.FC."), "spare-format", "$JS.FC.*.*.")
    )
    publisher = Publisher(origin, "busy.a")
    run = estate.play("verify", ok=False, nats_verify_timeout=12)
    publisher.stop()

    links = estate.links
    assert {name: links[name]["cause"] for name in dead} == {name: cause for name, (cause, _) in dead.items()}
    assert {name: link["ok"] for name, link in links.items()} == {name: name in healthy for name in links}
    assert {name: links[name]["verdict"] for name in healthy} == dict.fromkeys(healthy, "caught_up")
    assert links["full"]["behind"] == 1
    assert copy.count("C-deduplicated") < origin.count("O-deduplicated")
    assert links["spare-format"]["missing"] == []
    assert "will stop when js_ack_fc_v2 is turned on" in links["spare-format"]["warnings"][0]
    assert len({line.index(" hub/A/O-") for line in run.output.splitlines() if " -> hub/B/C-" in line}) == 1


@pytest.mark.matrix
def test_a_silent_site_a_cut_leaf_and_an_old_reader_are_named_as_themselves(estate):
    topology = estate.topology = {"sites": hub_and_leaves(("down", "cut", "old", "fine"))}
    estate.host("old", "2.12.8")
    for leaf in ("down", "cut", "old", "fine"):
        add_link(topology, leaf, "hub/A", f"{leaf}/L")
    estate.deploy()
    estate.kill("down")
    estate.restart(
        "hub", lambda text: text.replace("js_ack_fc_v2: false", "js_ack_fc_v2: true").replace("leaf-cut.L", "x")
    )
    estate.client("hub/A").publish("fine.x")
    estate.play("verify", ok=False)
    assert {
        name: (link["verdict"] if name in ("down", "fine") else link["cause"]) for name, link in estate.links.items()
    } == {
        "down": "unreachable",
        "cut": "leaf_disconnected",
        "old": "reader_too_old",
        "fine": "caught_up",
    }
    assert not any(link["missing"] for link in estate.links.values())
    assert estate.client("fine/L").count("C-fine") == LOAD

    # Without the server role, the servers' own versions and flags still stop an unsafe link.
    add_link(topology, "unsafe", "hub/A", "old/L")
    assert (
        "links.unsafe: site hub runs with js_ack_fc_v2, and site old runs 2.12.8"
        in estate.play("jetstream", ok=False).output
    )
    add_link(topology, "queue", "old/L", "hub/A", "workqueue", consumer="managed")
    assert "links.queue: a workqueue origin needs 2.14 at both ends" in estate.play("jetstream", ok=False).output
    assert [estate.client("old/L").stream(name) for name in ("C-unsafe", "O-queue")] == [None, None]


@pytest.mark.matrix
def test_thresholds_and_the_end_to_end_test(estate):
    topology = estate.topology = {"sites": hub_and_leaves(leaves=())}
    for name in ("slow", "strict", "lenient"):
        add_link(topology, name, "hub/A", "hub/B", consumer="durable", durable={"max_ack_pending": 2})
    add_link(topology, "tested", "hub/A", "hub/B")
    estate.deploy()
    origin = estate.client("hub/A")
    assert origin.count("O-tested") == 0
    for name in ("slow", "strict", "lenient"):
        (consumer,) = origin.consumers(f"O-{name}").values()
        config = {**consumer["config"], "rate_limit_bps": 400_000}
        origin.api(f"CONSUMER.CREATE.O-{name}.{consumer['name']}", {"stream_name": f"O-{name}", "config": config})
        origin.publish(f"{name}.x", 2 * LOAD)
    topology["links"]["strict"]["verify"] = {"allow_progressing": False}
    topology["links"]["lenient"]["verify"] = {"allow_progressing": "no", "max_behind": "5000"}
    topology["links"]["tested"]["verify"] = {"test_subject": "tested.verify"}
    run = estate.play("verify", ok=False, nats_verify_timeout="6s")
    assert {name: (link["verdict"], link["ok"]) for name, link in estate.links.items()} == {
        "slow": ("progressing", True),
        "strict": ("progressing", False),
        "lenient": ("caught_up", True),
        "tested": ("caught_up", True),
    }
    assert estate.client("hub/B").stream("C-tested")["state"]["bytes"] > 3_000_000
    assert "progressing" in run.output


@pytest.mark.matrix
def test_source_progress_needs_no_topology_and_claims_only_what_its_logins_show(estate, tmp_path):
    topology = estate.topology = {"sites": hub_and_leaves(["one"])}
    for name, origin in (("good", "hub/A"), ("deaf", "hub/A"), ("far", "one/L")):
        add_link(topology, name, origin, "hub/B")
    add_link(topology, "down", "hub/A", "one/L", "workqueue")
    estate.deploy()
    for name in ("good", "down"):
        estate.client("hub/A").publish(f"{name}.x")
    estate.edit_config("hub", lambda text: without(text, "deaf", "$JS.FC."))

    def login(place):
        user, password = f"leafwright-{place.split('/')[1]}", derived_password(f"account/{place}")
        return {"servers": [estate.url(place.split("/")[0])], "user": user, "password": password}

    steps = [
        login("hub/B"),
        {**login("hub/B"), "streams": "C-good", "origins": [{"api_prefix": "ACC.A.API", **login("hub/A")}]},
        login("one/L"),
        {**login("hub/B"), "streams": ["C-god"]},
    ]
    alone, both, leaf, typo = ansible.tasks(tmp_path, [{"leafwright.nats.source_progress": step} for step in steps])
    assert alone["failed"]
    assert {link["to"]: link["verdict"] for link in alone["links"]} == {
        "C-good": "connected",
        "C-far": "connected",
        "C-deaf": "stalled",
    }
    assert [(m["purpose"], m["subject"]) for link in alone["links"] for m in link["missing"]] == [
        ("flow_control", "$JS.FC.O-deaf.*.*")
    ]
    assert [link["verdict"] for link in both["links"]] == ["caught_up"]
    assert [(link["verdict"], link["missing"]) for link in leaf["links"]] == [("connected", [])]
    assert "Did you mean 'C-good'?" in typo["msg"]


def test_hand_written_links_are_verified_by_their_own_names(estate, start_server, connect):
    exports = ["$JS.API.CONSUMER.CREATE.EVENTS", "$JS.FC.EVENTS.>"]
    server = start_server(
        f"""accounts {{
          FEED {{ jetstream: enabled, users: [{{user: feed, password: pw}}]
                  exports: [{{service: "{exports[0]}"}}, {{service: "{exports[1]}"}}, {{stream: "in.>"}}] }}
          MINE {{ jetstream: enabled, users: [{{user: mine, password: pw}}]
                  imports: [{{service: {{account: FEED, subject: "{exports[0]}"}}, to: "feed.CONSUMER.CREATE.EVENTS"}}
                            {{service: {{account: FEED, subject: "{exports[1]}"}}}}
                            {{stream: {{account: FEED, subject: "in.>"}}}}] }} }}"""
    )
    feed, mine = connect(server.url, "feed", "pw"), connect(server.url, "mine", "pw")
    feed.add_stream("EVENTS", subjects=["events"])
    mine.add_stream("COPY", sources=[{"name": "EVENTS", "external": {"api": "feed", "deliver": "in"}}])
    feed.publish("events")
    estate.topology = {
        "sites": {"theirs": {"servers": server.url, "accounts": ["FEED", "MINE"]}},
        "streams": {"theirs/FEED/EVENTS": {"managed": False}, "theirs/MINE/COPY": {"managed": False}},
        "links": {
            "feed": {
                "from": "theirs/FEED/EVENTS",
                "to": "theirs/MINE/COPY",
                "api_prefix": "feed",
                "deliver_prefix": "in",
            }
        },
    }
    logins = {f"theirs/{name.upper()}": {"user": name, "password": "pw"} for name in ("feed", "mine")}
    del estate.variables["nats_secret"]
    before = mine.stream("COPY")["config"]
    assert not estate.deploy(nats_credentials={"accounts": logins}).changed
    assert estate.verdicts == {"feed": "caught_up"}
    assert "$JS.FC.*.*.EVENTS.*.*" in estate.links["feed"]["warnings"][0]
    assert mine.stream("COPY")["config"] == before
    del logins["theirs/FEED"]
    estate.play("verify", nats_credentials={"accounts": logins})
    assert estate.verdicts == {"feed": "connected"}
