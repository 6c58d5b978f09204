"""Several answers to one request, and the discovery of micro services, judged by nats-py's own micro."""

import asyncio
import contextlib
import json

import nats
import nats.micro
import pytest

from tests.support.by_hand import ByHand, login, user
from tests.support.client import run
from tests.support.topologies import fleet, hub_and_leaves
from tools.loopback import wait_for

pytestmark = pytest.mark.matrix
VERBS = ("PING", "INFO", "STATS")


def instance(client, name, subject):
    """Start a micro service that answers with its id. A queue group of its own lets it hear every request."""

    async def start():
        service = await nats.micro.add_service(client.nc, name=name, version="1.0.0")

        async def answer(request):
            await request.respond(json.dumps({"id": service.id}).encode())

        await service.add_endpoint(name="work", subject=subject, queue_group=service.id, handler=answer)
        await client.nc.flush()
        return service

    return run(start())


def answer_twice(client, subject):
    async def answer(request):
        for word in ("first", "second"):
            await request.respond(json.dumps({"id": word}).encode())

    run(client.nc.subscribe(subject, cb=answer))
    run(client.nc.flush())


def gather(client, subject):
    """The ids in the answers to one request, with any that came twice."""

    async def ask():
        inbox, ids = client.nc.new_inbox(), []
        answers = await client.nc.subscribe(inbox)
        await client.nc.publish(subject, b"", reply=inbox)
        with contextlib.suppress(nats.errors.TimeoutError):
            while True:
                if data := (await answers.next_msg(0.5)).data:
                    ids.append(json.loads(data)["id"])
        await answers.unsubscribe()
        return sorted(ids)

    return ask()


def answers(client, *subjects):
    async def ask_all():
        return await asyncio.gather(*(gather(client, subject) for subject in subjects))

    return run(ask_all())


def ids(services):
    return sorted(service.id for service in services)


def expect(client, expected):
    """Wait until each subject gets its answers, since a new subscription takes a moment to cross a leaf."""
    with contextlib.suppress(TimeoutError):
        wait_for(lambda: answers(client, *expected) == list(expected.values()), timeout=10)
    assert dict(zip(expected, answers(client, *expected))) == expected


def caller(estate, place):
    return estate.client(place, inbox_prefix=f"_INBOX_{place.replace('/', '.')}")


def two_accounts(estate, version=None, auth="config", hosts=("hub",), **service):
    for name in hosts:
        estate.host(name, version)
    estate.topology = {
        "sites": {"hub": {"hosts": list(hosts), "accounts": ["A", "B"], "auth": auth}},
        "services": {"quote": {"subjects": "quote.get", "at": "hub/A", "callers": "hub/B", **service}},
    }


@pytest.mark.parametrize(
    ("version", "auth"),
    [("2.15.1", "config"), ("2.10.26", "config"), ("2.15.1", "operator"), ("2.10.26", "operator")],
)
def test_callers_find_every_instance_of_their_services_and_no_other(estate, version, auth):
    for name in ("hub", "s1", "s2"):
        estate.host(name, version)
    fleet(estate, "s1", "s2")
    many = {"answers": "many", "discoverable": True}
    estate.topology = {
        "sites": estate.topology["sites"],
        "services": {
            "quote": {"subjects": "quote.get", "at": "hub/A", "callers": ["stores/SHOP", "hub/B", "hub/C"], **many},
            "tax": {"subjects": "tax.>", "at": "hub/B", "callers": ["stores/SHOP", "hub/A", "hub/C"], **many},
            "till": {"subjects": "till.all", "at": "stores/SHOP", "callers": ["hub/A", "hub/B"], **many},
            "single": {"subjects": "single.*", "at": "hub/A", "callers": "hub/B", "discoverable": True},
            "hidden": {"subjects": "hidden.get", "at": "hub/A", "callers": ["stores/SHOP", "hub/B"]},
        },
    }
    estate.topology["sites"]["hub"].update(accounts=["A", "B", "C"], auth=auth)
    estate.deploy()
    homes = {
        "quote": ("quote.get", ["hub/A"] * 3),
        "tax": ("tax.rate", ["hub/B"] * 2),
        "till": ("till.all", ["s1/SHOP", "s1/SHOP", "s2/SHOP"]),
        "single": ("single.get", ["hub/A"] * 2),
        "hidden": ("hidden.get", ["hub/A"]),
    }
    running = {
        name: [instance(estate.client(place), name, subject) for place in places]
        for name, (subject, places) in homes.items()
    }
    finds = {
        "hub/A": ("tax", "till"),
        "hub/B": ("quote", "till", "single"),
        "hub/C": ("quote", "tax"),
        "s1/SHOP": ("quote", "tax"),
        "s2/SHOP": ("quote", "tax"),
    }
    for place, names in finds.items():
        local = {name: [one for one, at in zip(running[name], homes[name][1]) if at == place] for name in homes}
        # A request without a name stays in its own account.
        expected = {f"$SRV.{verb}": ids(one for some in local.values() for one in some) for verb in VERBS}
        for name in homes:
            found = ids(running[name] if name in names else local[name])
            last = running[name][-1].id
            expected.update({f"$SRV.{verb}.{name}": found for verb in VERBS})
            expected.update({f"$SRV.{verb}.{name}.{last}": [last] if last in found else [] for verb in VERBS})
            if name in ("quote", "tax", "till"):
                expected[homes[name][0]] = found
        expect(caller(estate, place), expected)
    # Replies of two connections can both pass an export for one reply, so these come from one connection.
    answer_twice(estate.client("hub/A"), "single.twice")
    assert answers(caller(estate, "hub/B"), "single.twice") == [["first"]]

    subjects = ("$SRV.>", "quote.>", "tax.>", "till.>", "single.>", "hidden.>")
    spies = [estate.client(place) for place in finds]
    overheard = [run(spy.nc.subscribe(subject)) for spy in spies for subject in subjects]
    assert not estate.deploy().changed
    assert [one.subject for one in overheard if one.pending_msgs] == []
    unproven = {purpose for entry in estate.report["services"] for purpose in entry["unproven"]}
    assert unproven == ({"request"} if version == "2.10.26" else set())
    if auth == "config":
        estate.play("audit", nats_audit_fail_on="warning")


@pytest.mark.parametrize(
    ("version", "auth"),
    [("2.15.1", "config"), ("2.10.26", "config"), ("2.15.1", "operator"), ("2.10.26", "operator")],
)
def test_a_running_service_changes_from_one_answer_to_many_and_back(estate, version, auth):
    two_accounts(estate, version, auth)
    estate.deploy()
    # Replies of two connections can both pass an export for one reply, so the instances share a connection.
    shared = estate.client("hub/A")
    instances = [instance(shared, "quote", "quote.get") for _each in range(3)]
    client = caller(estate, "hub/B")
    assert len(answers(client, "quote.get")[0]) == 1

    estate.topology["services"]["quote"]["answers"] = "many"
    output = estate.play("verify", ok=False).output
    assert "Only the first reply to quote.get comes back (there is no `response: stream` on the export of A)" in output
    estate.deploy_as_planned()
    expect(client, {"quote.get": ids(instances)})

    estate.topology["services"]["quote"]["answers"] = "one"
    estate.deploy()
    assert len(answers(client, "quote.get")[0]) == 1


def test_instances_on_each_node_answer_and_one_node_with_another_export_is_found(estate):
    nodes = ("n1", "n2", "n3")
    two_accounts(estate, hosts=nodes, answers="many", discoverable=True)
    estate.deploy()
    instances = ids(instance(estate.client("hub/A", node), "quote", "quote.get") for node in nodes)
    for node in nodes:
        expect(estate.client("hub/B", node), {"quote.get": instances, "$SRV.PING.quote": instances})

    def edit(text):
        lines = [line for line in text.splitlines(keepends=True) if 'subject: "$SRV.STATS.quote.*"' not in line]
        return "".join(line.replace('"stream"', '"singleton"') if "$SRV.PING" in line else line for line in lines)

    for node in nodes:
        estate.edit_config(node, edit if node == "n3" else lambda text: edit(text).replace("singleton", "stream"))
    assert len(answers(estate.client("hub/B", "n3"), "$SRV.PING.quote")[0]) == 1
    estate.play("verify", ok=False)
    assert {(one["subject"], one["symptom"]) for one in estate.report["services"][0]["missing"]} == {
        ("$SRV.PING.quote", "Only the first reply to each request arrives."),
        ("$SRV.STATS.quote.*", "Calls find no responder."),
    }


def test_without_a_system_login_several_answers_are_unproven(estate):
    two_accounts(estate, answers="many")
    estate.deploy()
    estate.topology["sites"]["hub"] = {"servers": [estate.url("hub")], "accounts": ["A", "B"]}
    estate.variables["nats_credentials"] = {"accounts": {place: estate.login(place) for place in ("hub/A", "hub/B")}}
    assert "unproven" in estate.play("verify").output
    assert estate.report["services"][0]["unproven"] == ["many_answers"]


@pytest.mark.parametrize("version", ["2.11.11", "2.12.8", "2.14.6", "2.15.1"])
def test_one_request_gathers_from_two_accounts_and_from_leaf_to_leaf(direct, version):
    direct.topology = {"sites": hub_and_leaves()}
    direct.topology["sites"]["hub"]["accounts"] = ["A", "B", "C"]
    for name in direct.topology["sites"]:
        direct.host(name, version)
    homes = {"inner": "one/INNER", "office": "hub/B"}
    many = {"subjects": "quote.get", "callers": ["hub/C", "two/L"], "answers": "many", "discoverable": True}
    direct.topology["services"] = {name: {"at": place, **many} for name, place in homes.items()}
    # With two/L as its caller too, office would get the calls of hub/C a second time, through hub/A.
    direct.topology["services"]["office"]["callers"] = ["hub/C"]
    direct.start()
    running = {
        name: ids(instance(direct.client(place), name, "quote.get") for _each in range(2))
        for name, place in homes.items()
    }
    expected = {f"$SRV.INFO.{name}": found for name, found in running.items()}
    expect(caller(direct, "hub/C"), {**expected, "quote.get": sorted([*running["inner"], *running["office"]])})
    expect(caller(direct, "two/L"), {**expected, "$SRV.INFO.office": [], "quote.get": running["inner"]})


def test_a_call_that_is_warned_of_is_carried_out_twice(direct):
    direct.topology = {
        "sites": {"hub": {"hosts": ["hub"], "accounts": ["A", "B", "C"]}},
        "services": {
            "first": {"subjects": "quote.get", "at": "hub/A", "callers": "hub/C"},
            "second": {"subjects": "quote.get", "at": "hub/B", "callers": ["hub/A", "hub/C"]},
        },
    }
    assert "from hub/C to hub/B along two paths" in direct.compiled.warnings[0]
    direct.start()
    service = instance(direct.client("hub/B"), "second", "quote.get")
    answers(caller(direct, "hub/C"), "quote.get")
    wait_for(lambda: service.stats().endpoints[0].num_requests == 2)


@pytest.mark.parametrize("version", ["2.10.26", "2.15.1"])
def test_a_service_of_all_discovery_subjects_lists_every_service_of_its_account(direct, version):
    two_accounts(direct, version, subjects="$SRV.>", answers="many")
    direct.start()
    running = [instance(direct.client("hub/A"), name, f"{name}.get") for name in ("quote", "other")]
    expect(caller(direct, "hub/B"), {"$SRV.PING": ids(running), "quote.get": []})


@pytest.mark.parametrize("version", ["2.10.26", "2.15.1"])
def test_an_empty_answer_ends_the_answers_at_an_import(direct, version):
    two_accounts(direct, version, answers="many")
    direct.start()
    home = direct.client("hub/A")

    async def answer(request):
        for payload in (b'{"id": "first"}', b'{"id": "second"}', b"", b'{"id": "late"}'):
            await home.nc.publish(request.reply, payload)

    run(home.nc.subscribe("quote.get", cb=answer))
    expect(home, {"quote.get": ["first", "late", "second"]})
    expect(caller(direct, "hub/B"), {"quote.get": ["first", "second"]})


def test_discovery_is_spliced_into_a_hand_written_config_and_verified_from_its_host(estate, connect):
    by_hand = ByHand(estate)
    accounts = ", ".join(f"{name} {{ jetstream: on, users: [ {user(name.lower())} ] }}" for name in "AB")
    with contextlib.closing(by_hand):
        by_hand.start("hub", f"accounts {{ SYS {{ users: [ {user('sys')} ] }}, {accounts} }}")
        by_hand.allow("hub", "SYS", "A", "B")
        two_accounts(estate, answers="many", discoverable=True)
        estate.topology["sites"]["hub"]["run_on"] = "host"
        estate.deploy()
        assert [(entry["ok"], entry["unproven"]) for entry in estate.report["services"]] == [(True, [])]
        home, away = (connect(estate.url("hub"), **login(name)) for name in "ab")
        found = ids(instance(home, "quote", "quote.get") for _each in range(2))
        instance(home, "other", "other.get")
        expect(away, {"quote.get": found, "$SRV.PING.quote": found, "$SRV.PING.other": [], "$SRV.PING": []})
