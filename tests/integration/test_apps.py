"""Apps in whole runs: plans, verification, the lookup, fleets and standbys."""

import contextlib
import json
import re

import nats.errors
import pytest
import yaml

from tests.support.app_operations import context_of, options_of
from tests.support.certificates import Authority
from tests.support.client import LOAD, run, tls_context
from tests.support.estate import derived_password
from tests.support.manual import opening_yaml
from tools.loopback import wait_for


def log_in(estate, connect, place, name):
    context = context_of(estate, place, name)
    return connect(context["url"].split(","), **options_of(context))


def drained(client, prefix, stream, consumer, count):
    """Pull and acknowledge this many messages, and return their numbers."""

    async def pull():
        subscription = await client.nc.jetstream(prefix=prefix).pull_subscribe_bind(consumer, stream)
        numbers = []
        while len(numbers) < count:
            for message in await subscription.fetch(min(50, count - len(numbers)), timeout=30):
                numbers.append(int(message.data.split()[1]))
                await message.ack_sync(10)
        return numbers

    return run(pull())


def apps_of(estate):
    return {(app["name"], app["in"]): app for app in estate.report["apps"]}


@pytest.mark.matrix
@pytest.mark.parametrize("run_on", ["controller", "host"])
def test_the_manuals_apps_work_at_each_store_and_no_secret_is_shown(estate, connect, run_on):
    estate.topology = opening_yaml("reference/apps")["nats_topology"]
    estate.topology["sites"]["stores"]["run_on"] = run_on
    estate.variables["nats_creds_dir"] = str(estate.directory / "creds")
    estate.host("hub", group="nats_hub")
    for store in ("s1", "s2"):
        estate.host(store, group="nats_stores")

    assert not estate.deploy("--check", "--diff").code
    assert not (estate.directory / "creds").exists()
    deployed = estate.deploy_as_planned("-vvv", "--diff")

    assert "+ app billing consumes hub/ORDERS/ALL/billing in hub/ANALYTICS" in deployed.changes
    assert "+ app till calls loyalty (2 members) in {site}/SHOP" in deployed.changes
    assert not [line for line in deployed.changes if "$JS" in line or (" user " in line and "app-" in line)]
    assert derived_password("app/s1/SHOP/till/0") == context_of(estate, "s1/SHOP", "till")["password"]
    assert derived_password("app/s1/SHOP/till/0") not in deployed.output + estate.config("hub").read_text()
    assert re.search(r"\(app\) +granted +till in s1/SHOP, s2/SHOP", deployed.output)
    assert not estate.deploy().changed

    till = log_in(estate, connect, "s1/SHOP", "till")
    till.publish("orders.s1.new")
    till.send("orders.s2.new")
    wait_for(lambda: till.errors, "the refusal of another store's subject")
    billing = log_in(estate, connect, "hub/ANALYTICS", "billing")
    assert sorted(drained(billing, "ACC.ORDERS.API", "ALL", "billing", LOAD)) == list(range(LOAD))
    assert estate.client("hub/ORDERS", "hub").count("ALL") == LOAD

    lookup = "lookup('leafwright.nats.app', 'till', site='s2')"
    block = "nats_topology | leafwright.nats.app_permissions('billing')"
    copy = {"dest": str(estate.directory / "out.json"), "content": f"{{{{ [{lookup}, {block}] | to_json }}}}"}
    play = {"hosts": "localhost", "gather_facts": False, "tasks": [{"ansible.builtin.copy": copy}]}
    (estate.directory / "lookup.yml").write_text(yaml.safe_dump([play]))
    estate.play("lookup.yml")
    looked_up, permissions = json.loads((estate.directory / "out.json").read_text())
    context = context_of(estate, "s2/SHOP", "till")
    del context["description"]
    assert looked_up == {**context, "api_prefixes": {"hub/ORDERS/prices": "$JS.hub.API"}}
    assert "ACC.ORDERS.API.CONSUMER.MSG.NEXT.ALL.billing" in permissions["publish"]["allow"]


@pytest.mark.parametrize("version", ["2.15.1", pytest.param("2.10.26", marks=pytest.mark.matrix)])
def test_verify_names_what_an_app_lacks_and_what_it_has_too_much_of(estate, version):
    apps = {name: {"in": "hub/A", "reads": ["hub/A/prices"]} for name in ("narrow", "wide", "gone", "sound")}
    apps["far"] = {"in": "hub/B", "reads": ["hub/A/prices"]}
    estate.topology = {
        "sites": {"hub": {"hosts": ["hub"], "accounts": ["A", "B"]}},
        "buckets": {"hub/A/prices": {}},
        "apps": apps,
    }
    estate.host("hub", version)
    estate.deploy()
    assert "Violation" not in "".join(path.read_text() for path in (estate.directory / "hub").glob("*.log"))

    def spoil(text):
        text = re.sub(r'(user: "app-narrow-.*?)"\$JS.FC.KV_prices.\*.\*"', r'\1"other"', text, count=1, flags=re.DOTALL)
        text = re.sub(r'(user: "app-wide-.*?)"\$JS.API.INFO"', r'\1"$JS.API.>"', text, count=1, flags=re.DOTALL)
        text = re.sub(r".*account: \"A\", subject: \"\$JS.API.DIRECT.GET.KV_prices.>.*\n", "", text)
        return text.replace('user: "app-gone-', 'user: "app-went-')

    estate.edit_config("hub", spoil)
    html, metrics = estate.directory / "page.html", estate.directory / "metrics.prom"
    failed = estate.play("verify", ok=False, nats_verify_html=str(html), nats_verify_prometheus=str(metrics))

    found = {name: app for (name, _place), app in apps_of(estate).items()}
    told = {
        name: [[one["subject"] for one in app[key]] for key in ("missing", "excess")] for name, app in found.items()
    }
    assert told == {
        "far": [["$JS.API.DIRECT.GET.KV_prices.>"], []],
        "gone": [[], []],
        "narrow": [["$JS.FC.KV_prices.*.*"], ["other"]],
        "sound": [[], []],
        "wide": [[], ["$JS.API.>"]],
    }
    assert "refuses the login app-gone-" in found["gone"]["reason"]
    assert "Verification failed for apps far, gone, narrow, wide." in failed.output
    assert "App wide in hub/A may do too much" in html.read_text()
    assert 'leafwright_app_permissions_excess{topology="default",app="wide",account="hub/A"} 1' in metrics.read_text()
    assert any(line.startswith("- grant hub/A app-wide-") for line in estate.deploy().changes)


@pytest.mark.matrix
def test_apps_go_on_after_a_failover(estate, connect):
    leaf_of = {"site": "hub", "accounts": {"A": "A"}}
    estate.topology = {
        "sites": {
            "hub": {"hosts": ["hub"], "accounts": ["A"]},
            "dr": {"hosts": ["dr"], "accounts": ["A"], "leaf_of": leaf_of},
            "shop": {"hosts": ["shop"], "accounts": ["A"], "leaf_of": dict(leaf_of)},
        },
        "streams": {"hub/A/ALL": {"subjects": ["orders.>"]}, "dr/A/ALL": {}},
        "links": {"spare": {"from": "hub/A/ALL", "to": "dr/A/ALL", "mode": "standby"}},
        "consumers": {"hub/A/ALL/billing": {}},
        "services": {"tax": {"subjects": ["tax"], "at": "shop/A"}},
        "apps": {
            "billing": {"in": "hub/A", "publishes": "hub/A/ALL", "consumes": "hub/A/ALL/billing", "calls": "tax"},
            "till": {"in": "shop/A", "publishes": "hub/A/ALL"},
        },
    }
    estate.variables["nats_creds_dir"] = str(estate.directory / "creds")
    estate.deploy()
    at_hub, at_dr = (context_of(estate, place, "billing") for place in ("hub/A", "dr/A"))
    assert {**at_hub, "url": estate.url("dr")} == at_dr
    till, billing = log_in(estate, connect, "shop/A", "till"), log_in(estate, connect, "hub/A", "billing")
    till.publish("orders.new")
    first = drained(billing, "$JS.API", "ALL", "billing", 100)

    estate.topology["links"]["spare"]["primary"] = "copy"
    estate.deploy()

    billing = log_in(estate, connect, "dr/A", "billing")
    till.publish("orders.new", first=LOAD)
    billing.publish("orders.new", 10, first=2 * LOAD)
    total = 2 * LOAD + 10
    assert sorted(first + drained(billing, "$JS.API", "ALL", "billing", total - 100)) == list(range(total))
    assert sorted(estate.client("dr/A").numbers("ALL")) == list(range(total))
    service = estate.client("shop/A")

    async def answer(message):
        await message.respond(b"19")

    run(service.nc.subscribe("tax", cb=answer))
    run(service.nc.flush())
    assert wait_for(lambda: answer_of(billing, "tax"), "an answer from the shop") == 19
    assert sorted(apps_of(estate)) == [("billing", "dr/A"), ("billing", "hub/A"), ("till", "shop/A")]


def answer_of(client, subject):
    with contextlib.suppress(nats.errors.NoRespondersError):
        return client.request(subject)
    return None


def collecting_fleet(estate):
    for store in ("s1", "s2"):
        estate.host(store, group="stores")
    stores = {"each": "stores", "accounts": ["SHOP"], "leaf_of": {"site": "hub", "accounts": {"SHOP": "A"}}}
    estate.topology = {
        "sites": {"hub": {"hosts": ["hub"], "accounts": ["A"]}, "stores": stores},
        "streams": {"stores/SHOP/OUT": {"subjects": ["sales.{site}"], "retention": "workqueue"}},
        "consumers": {"stores/SHOP/OUT/collect": {"readers": ["hub/A"]}},
    }
    estate.variables.update(nats_creds_dir=str(estate.directory / "creds"), nats_server_allow_restart=True)


@pytest.mark.matrix
def test_acknowledging_one_members_messages_leaves_those_of_another(estate, connect):
    collecting_fleet(estate)
    assert "also acknowledges a message of" in estate.deploy(ok=False).output
    assert [reader["ok"] for reader in estate.report["readers"]] == [False, False]

    estate.topology["sites"]["stores"]["subject_format"] = "v2"
    estate.topology["apps"] = {"collector": {"in": "hub/A", "consumes": "stores/SHOP/OUT/collect"}}
    estate.deploy()
    stores = {name: estate.client(f"{name}/SHOP") for name in ("s1", "s2")}
    for name, client in stores.items():
        client.publish(f"sales.{name}")
    collector = log_in(estate, connect, "hub/A", "collector")
    unacknowledged = run(collector.nc.jetstream(prefix="$JS.s2.API").pull_subscribe_bind("collect", "OUT"))
    assert len(run(unacknowledged.fetch(10, timeout=30))) == 10
    assert sorted(drained(collector, "$JS.s1.API", "OUT", "collect", LOAD)) == list(range(LOAD))
    stores["s1"].wait_for_count("OUT", 0)
    assert stores["s2"].numbers("OUT") == list(range(LOAD))


@pytest.mark.matrix
def test_a_clients_ephemeral_consumer_on_a_dead_node_does_not_fail_verify(estate):
    hosts = ["hub", "hub2", "hub3"]
    estate.topology = {
        "sites": {"hub": {"hosts": hosts, "accounts": ["A"]}},
        "streams": {"hub/A/ALL": {"subjects": ["orders.>"], "num_replicas": 3}},
        "consumers": {"hub/A/ALL/billing": {}},
        "apps": {"billing": {"in": "hub/A", "consumes": "hub/A/ALL/billing"}},
    }
    estate.deploy()
    config = {"name": "watcher", "ack_policy": "none", "inactive_threshold": 3600 * 10**9}
    created = estate.client("hub/A").api("CONSUMER.CREATE.ALL.watcher", {"stream_name": "ALL", "config": config})
    dead = created["cluster"]["leader"]
    estate.kill(dead)

    assert re.search(r"\(app\) +granted +billing", estate.play("verify").output)
    assert [node["name"] for node in estate.report["sites"][0]["nodes"] if not node["up"]] == [dead]


@pytest.mark.matrix
def test_apps_work_with_client_certificates_default_permissions_and_few_connections(estate, connect):
    authority = Authority(estate.directory / "ca")
    certificate, key = authority.issue("hub")
    files = {"cert": certificate, "key": key, "ca": authority.file}
    estate.host("hub", nats_server_tls_verify=True, **{f"nats_server_tls_{k}_file": v for k, v in files.items()})
    account = {"default_permissions": {"publish": ["other"]}, "limits": {"max_connections": 3}}
    estate.topology = {
        "sites": {"hub": {"hosts": ["hub"], "accounts": {"A": account}, "tls": files}},
        "streams": {"hub/A/ALL": {"subjects": ["orders.>"]}},
        "apps": {f"till{number}": {"in": "hub/A", "publishes": "hub/A/ALL"} for number in range(8)},
    }
    estate.variables["nats_creds_dir"] = str(estate.directory / "creds")

    estate.deploy()

    assert {app["reason"] for app in estate.report["apps"]} == {"It has its permissions, and no more."}
    context = context_of(estate, "hub/A", "till7")
    tls = tls_context(context["ca"])
    tls.load_cert_chain(certificate, key)
    assert connect(context["url"], tls=tls, **options_of(context)).request("orders.new")["seq"] == 1


@pytest.mark.matrix
def test_an_app_goes_on_at_the_standby_when_the_primary_is_dead(estate, connect):
    estate.topology = {
        "sites": {
            "hub": {"hosts": ["hub"], "accounts": ["A"]},
            "dr": {"hosts": ["dr"], "accounts": ["A"], "leaf_of": {"site": "hub", "accounts": ["A"]}},
        },
        "streams": {"hub/A/ALL": {"subjects": ["orders.>"]}, "dr/A/ALL": {}},
        "links": {"spare": {"from": "hub/A/ALL", "to": "dr/A/ALL", "mode": "standby"}},
        "apps": {"till": {"in": "hub/A", "publishes": "hub/A/ALL"}},
    }
    estate.variables["nats_creds_dir"] = str(estate.directory / "creds")
    estate.deploy()
    context = context_of(estate, "hub/A", "till")
    till = connect([estate.url("hub"), estate.url("dr")], dont_randomize=True, **options_of(context))
    till.publish("orders.new")
    standby = estate.client("dr/A")
    standby.wait_for_count("ALL", LOAD)

    estate.take_offline("hub")
    estate.topology["links"]["spare"]["primary"] = "copy"
    estate.deploy(nats_verify_allow_unreachable=True)

    till.publish("orders.new", first=LOAD)
    assert sorted(standby.numbers("ALL")) == list(range(2 * LOAD))
    assert context_of(estate, "hub/A", "till") == context
