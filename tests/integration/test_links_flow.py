"""Every kind of link on every route, judged by a client of its own."""

import signal

import pytest

from tests.support.client import LOAD, run
from tests.support.topologies import add_link, hub_and_leaves
from tools.loopback import wait_for

ROUTES = {
    "same-account": ("hub/A", "hub/A"),
    "accounts": ("hub/A", "hub/B"),
    "leaf-from-hub": ("hub/A", "one/L"),
    "hub-from-leaf": ("one/L", "hub/A"),
    "leaf-to-leaf": ("one/L", "two/L"),
    "account-then-leaf": ("hub/B", "one/L"),
    "leaf-then-account": ("one/L", "hub/B"),
    "three-boundaries": ("one/INNER", "hub/B"),
}
KINDS = {"ephemeral": "limits", "managed": "workqueue", "durable": "workqueue"}


def assert_each_copies_once(estate, cases):
    clients = {place: estate.client(place) for ends in cases.values() for place in ends}
    for name, (origin, _copy) in cases.items():
        clients[origin].publish(f"{name}.x")
    estate.play("verify")
    assert estate.verdicts == dict.fromkeys(cases, "caught_up")
    for name, (origin, copy) in cases.items():
        assert clients[copy].numbers(f"C-{name}") == list(range(LOAD)), name
        if estate.topology["streams"][f"{origin}/O-{name}"]["retention"] != "limits":
            clients[origin].wait_for_count(f"O-{name}", 0)


@pytest.mark.parametrize(
    ("subject_format", "auth", "version"),
    [
        pytest.param("v1", "config", "2.15.1", marks=pytest.mark.matrix),
        ("v2", "config", "2.15.1"),
        pytest.param("v1", "operator", "2.15.1", marks=pytest.mark.matrix),
        pytest.param("v2", "operator", "2.15.1", marks=pytest.mark.matrix),
        pytest.param("v1", "operator", "2.14.6", marks=pytest.mark.matrix),
        pytest.param("v2", "operator", "2.14.6", marks=pytest.mark.matrix),
    ],
)
def test_every_kind_on_every_route_copies_exactly_once(estate, subject_format, auth, version):
    estate.topology = {"sites": hub_and_leaves(subject_format=subject_format)}
    estate.topology["sites"]["hub"]["auth"] = auth
    estate.host("hub", version)
    cases = {}
    for number, (route, ends) in enumerate(ROUTES.items()):
        for other, (kind, retention) in enumerate(KINDS.items()):
            # The two formats take turns, so that each pair is seen both as a source and as a mirror.
            mode = "mirror" if (number + other + (subject_format == "v2")) % 2 else "source"
            add_link(estate.topology, f"{kind}-{route}", *ends, retention, consumer=kind, mode=mode)
            cases[f"{kind}-{route}"] = ends
    estate.deploy()
    assert estate.monitor("hub")["feature_flags"]["js_ack_fc_v2"] is (subject_format == "v2")
    if auth == "config":
        assert ("$JSC.R.>" in estate.config("hub").read_text()) is (subject_format == "v1")
    assert_each_copies_once(estate, cases)
    assert not estate.deploy().changed


@pytest.mark.matrix
@pytest.mark.parametrize(
    ("hub", "one", "two"),
    [
        ("2.10.26", "2.15.1", "2.10.26"),
        ("2.15.1", "2.12.8", "2.10.26"),
        ("2.12.8", "2.12.8", "2.15.1"),
        ("2.11.11", "2.14.6", "2.12.8"),
    ],
)
def test_ephemeral_links_work_between_old_and_new_servers(estate, hub, one, two):
    estate.topology = {"sites": hub_and_leaves()}
    versions = {"hub": hub, "one": one, "two": two}
    for host, version in versions.items():
        estate.host(host, version)
    cases = {**ROUTES, "second-leaf": ("hub/A", "two/L")}
    for name, ends in cases.items():
        add_link(estate.topology, name, *ends)
    estate.deploy()
    for host, version in versions.items():
        assert ("feature_flags" in estate.config(host).read_text()) is (version >= "2.14")
    assert_each_copies_once(estate, cases)
    assert not estate.deploy().changed


@pytest.mark.matrix
def test_ephemeral_links_work_under_an_operator_on_the_oldest_server(estate):
    estate.topology = {"sites": hub_and_leaves()}
    estate.topology["sites"]["hub"]["auth"] = estate.topology["sites"]["two"]["auth"] = "operator"
    for host in ("hub", "one", "two"):
        estate.host(host, "2.10.26")
    for name, ends in ROUTES.items():
        add_link(estate.topology, name, *ends)
    estate.deploy()
    assert_each_copies_once(estate, ROUTES)
    assert not estate.deploy().changed


@pytest.mark.matrix
def test_filters_transforms_and_start_positions(estate):
    estate.topology = {"sites": hub_and_leaves(), "streams": {"hub/A/O": {"subjects": ["o.>"]}}}
    estate.deploy()
    origin = estate.client("hub/A")
    origin.publish("o.a.1", 5)
    origin.publish("o.b.1", 5)
    middle = origin.api("STREAM.MSG.GET.O", {"seq": 8})["message"]["time"]
    origin.publish("o.c.1", 5)
    origin.publish("o.a.2")
    rename = {"src": "o.b.*", "dest": "bee.$1"}
    variants = {
        "one": ({"filter_subjects": "o.a.>"}, {"o.a.1": 5, "o.a.2": LOAD}),
        "several": ({"filter_subjects": ["o.a.2", "o.c.>"]}, {"o.c.1": 5, "o.a.2": LOAD}),
        "renamed": ({"subject_transforms": [{"src": "o.a.>", "dest": "x.>"}]}, {"x.1": 5, "x.2": LOAD}),
        "both": ({"subject_transforms": [rename], "filter_subjects": ["o.a.2"]}, {"bee.1": 5, "o.a.2": LOAD}),
        "sequence": ({"start_sequence": 14}, {"o.c.1": 2, "o.a.2": LOAD}),
        "time": ({"start_time": middle}, {"o.b.1": 3, "o.c.1": 5, "o.a.2": LOAD}),
        "future": ({"start_time": "2199-01-01T00:00:00Z", "filter_subjects": "o.b.>"}, {}),
    }
    expected = {}
    for variant, (settings, counts) in variants.items():
        for kind, mode, place in [
            ("ephemeral", "source", "hub/B"),
            ("ephemeral", "mirror", "one/L"),
            ("durable", "source", "one/L"),
            ("durable", "mirror", "hub/B"),
        ]:
            name = f"{variant}-{kind}-{mode}"
            estate.topology["streams"][f"{place}/{name}"] = {}
            link = {"from": "hub/A/O", "to": f"{place}/{name}", "consumer": kind, "mode": mode, **settings}
            estate.topology.setdefault("links", {})[name] = link
            expected[place, name] = counts
    estate.deploy()
    assert set(estate.verdicts.values()) == {"caught_up"}
    clients = {place: estate.client(place) for place in ("hub/B", "one/L")}
    for (place, name), counts in expected.items():
        state = clients[place].api(f"STREAM.INFO.{name}", {"subjects_filter": ">"})["state"]
        assert state.get("subjects", {}) == counts, name
    assert not estate.play("jetstream").changed


@pytest.mark.matrix
def test_two_way_links_rings_fan_out_and_fan_in(estate):
    sites = hub_and_leaves()
    sites["hub"]["accounts"] = ["A", "B", "C"]
    streams, links = {}, {}
    # Two-way and round a ring, with one stream name everywhere.
    for here, there in (("A", "B"), ("B", "A")):
        streams[f"hub/{here}/BOTH"] = {"subjects": [f"both.{here}"]}
        link = {"from": f"hub/{here}/BOTH", "to": f"hub/{there}/BOTH", "filter_subjects": f"both.{here}"}
        links[f"both-{here}"] = {**link, "consumer": "durable"}
    for here, there in (("A", "B"), ("B", "C"), ("C", "A")):
        streams[f"hub/{here}/RING{here}"] = {"subjects": [f"ring.{here}"]}
        link = {"from": f"hub/{here}/RING{here}", "to": f"hub/{there}/RING{there}"}
        links[f"ring-{here}"] = {**link, "filter_subjects": [f"ring.{other}" for other in "ABC" if other != there]}
    streams["hub/C/ALL"] = {}
    for number, place in enumerate(("hub/A", "hub/B", "one/L", "two/L")):
        streams[f"{place}/EVENTS"] = {"subjects": [f"events.{number}"]}
        links[f"in-{number}"] = {"from": f"{place}/EVENTS", "to": "hub/C/ALL"}
    streams["hub/A/NEWS"] = {"subjects": ["news"]}
    estate.topology = {"sites": sites, "streams": streams, "links": links}
    estate.deploy()
    clients = {place: estate.client(place) for place in ("hub/A", "hub/B", "hub/C", "one/L", "two/L")}
    clients["hub/A"].publish("news")
    # A chain through an interest stream, which drops whatever reaches it before its consumers exist.
    copies = ["one/L/OUT", "two/L/OUT", "hub/C/OUT"]
    streams.update({"hub/B/RELAY": {"retention": "interest"}, **{copy: {} for copy in copies}})
    links.update(relay={"from": "hub/A/NEWS", "to": "hub/B/RELAY"}, out={"from": "hub/B/RELAY", "to": copies})
    for account in "ABC":
        clients[f"hub/{account}"].publish(f"ring.{account}")
    for account in "AB":
        clients[f"hub/{account}"].publish(f"both.{account}")
    for number, place in enumerate(("hub/A", "hub/B", "one/L", "two/L")):
        clients[place].publish(f"events.{number}")
    estate.deploy()
    counts = {"hub/A/BOTH": 2, "hub/B/BOTH": 2, "hub/C/ALL": 4, **{f"hub/{a}/RING{a}": 3 for a in "ABC"}}
    for address, times in {**counts, **dict.fromkeys(copies, 1)}.items():
        place, _slash, name = address.rpartition("/")
        clients[place].wait_for_count(name, times * LOAD)
        stored = clients[place].stored(name)
        assert len(set(stored)) == len(stored) == times * LOAD, address


def test_a_third_account_and_a_second_leaf_hear_nothing(estate):
    estate.topology = {"sites": hub_and_leaves()}
    estate.topology["sites"]["hub"]["accounts"] = ["A", "B", "C"]
    add_link(estate.topology, "account", "hub/A", "hub/B")
    add_link(estate.topology, "leaf", "hub/A", "one/L")
    add_link(estate.topology, "other", "hub/A", "two/L")
    estate.deploy()
    heard = []

    async def note(message):
        heard.append(message.subject)

    for place in ("hub/C", "two/L"):
        for subject in (">", "DELIVER.>", "DELIVER.one.L.C-leaf.hub.A.O-leaf.>"):
            run(estate.client(place).nc.subscribe(subject, cb=note))
    origin = estate.client("hub/A")
    origin.publish("other.x", 1)
    wait_for(lambda: any(subject.startswith("DELIVER.two.") or subject == "other.x" for subject in heard))
    origin.publish("account.x")
    origin.publish("leaf.x")
    estate.client("hub/B").wait_for_count("C-account", LOAD)
    estate.client("one/L").wait_for_count("C-leaf", LOAD)
    assert [s for s in heard if s.startswith(("DELIVER.one.", "DELIVER.hub.", "account.", "leaf."))] == []


def test_a_workqueue_keeps_what_a_frozen_leaf_of_a_leaf_has_not_stored(estate):
    sites = hub_and_leaves()
    sites["two"]["leaf_of"] = {"site": "one", "accounts": ["L"]}
    estate.topology = {"sites": sites}
    add_link(estate.topology, "down", "hub/A", "two/L", "workqueue")
    estate.deploy()
    origin = estate.client("hub/A")
    origin.publish("down.x")
    origin.wait_for_count("O-down", 0)
    # Frozen, it still looks connected, so the origin goes on delivering into the void.
    estate.signal("two", signal.SIGSTOP)
    origin.publish("down.x", first=LOAD)
    estate.restart("two")
    copy = estate.client("two/L")
    copy.wait_for_count("C-down", 2 * LOAD, timeout=180)
    assert copy.numbers("C-down") == list(range(2 * LOAD))
    origin.wait_for_count("O-down", 0)
