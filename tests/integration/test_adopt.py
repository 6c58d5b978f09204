"""`adopt` on estates that were built by hand, and a deploy of what it wrote."""

import contextlib
import json

import nats.errors
import pytest
import yaml

from tests.support.by_hand import ByHand, login, user
from tests.support.client import LOAD, run
from tools.loopback import wait_for

TEMPLATE = "{{ 6 * 7 }} {% raw %}\nnats_server_config_mode: whole"
HOUR = 3600 * 10**9
ACCOUNTS = f"""accounts {{
  SYS {{ users: [ {user("sys")} ] }}
  ORDERS {{
    jetstream: enabled
    users: [ {user("orders")}, {user("edge")} ]
    exports: [
      {{ service: "$JS.API.>", response: stream, accounts: [BI] }}
      {{ service: "$JS.FC.>", accounts: [BI] }}
      {{ stream: "to.bi.>", accounts: [BI] }}
    ]
  }}
  BI {{
    jetstream: enabled
    users: [ {user("bi")} ]
    imports: [
      {{ service: {{ account: ORDERS, subject: "$JS.API.>" }}, to: "JS.orders.API.>" }}
      {{ service: {{ account: ORDERS, subject: "$JS.FC.>" }} }}
      {{ stream: {{ account: ORDERS, subject: "to.bi.>" }} }}
    ]
  }}
  WEB {{ users: [ {user("web")} ] }}
}}
"""


class Loader(yaml.SafeLoader):
    pass


Loader.add_constructor("!unsafe", yaml.SafeLoader.construct_scalar)


@pytest.fixture
def by_hand(estate):
    servers = ByHand(estate)
    del estate.variables["nats_server_config_mode"]
    yield servers
    servers.close()


def give_logins(by_hand, site, host, *accounts):
    by_hand.estate.host(host, nats_audit_logins={account: login(account.lower()) for account in accounts})
    by_hand.allow(site, "SYS", *accounts)


def adopt(estate, *arguments, **options):
    return estate.play("adopt", *arguments, nats_adopt_file=str(estate.directory / "adopted.yml"), **options)


def adopted(estate):
    return yaml.load((estate.directory / "adopted.yml").read_text(), Loader)["nats_topology"]


def deploy_adopted(estate, *arguments):
    return estate.deploy("-e", "@adopted.yml", *arguments)


def snapshot(*clients):
    """Every stream and consumer, without the collection's marks."""

    def of(info, *keys):
        metadata = {k: v for k, v in info["config"].get("metadata", {}).items() if not k.startswith("leafwright.")}
        return {**info["config"], "metadata": metadata}, info["created"], *(info[key] for key in keys)

    found = {}
    for number, client in enumerate(clients):
        for info in client.api("STREAM.LIST")["streams"]:
            name = info["config"]["name"]
            found[number, name] = of(info), info["state"]["last_seq"], info["state"]["messages"]
            for consumer, state in client.consumers(name).items():
                found[number, name, consumer] = of(state), state["delivered"]["consumer_seq"]
    return found


def build_links(orders, bi, shop):
    def from_orders(deliver, **source):
        return {"name": "ALL", "external": {"api": "JS.orders.API", "deliver": deliver}, **source}

    shop.add_stream("OUTBOX", subjects=["out.>"], retention="workqueue")
    limits = {"max_age": 36 * HOUR, "max_bytes": 2**30, "description": TEMPLATE, "metadata": {TEMPLATE: TEMPLATE}}
    uplink = {"name": "OUTBOX", "external": {"api": "$JS.EDGE.API", "deliver": "up"}}
    orders.add_stream("ALL", sources=[uplink], **limits)
    orders.add_consumer("ALL", "billing", ack_policy="none", filter_subject="out.a", description=TEMPLATE)
    orders.add_consumer("ALL", "retry", ack_policy="explicit", backoff=[HOUR, 2 * HOUR], max_deliver=5)
    start = {"deliver_policy": "by_start_sequence", "opt_start_seq": 11, "max_ack_pending": 300}
    feed = {"deliver_subject": "to.bi.feed", "ack_policy": "flow_control", "filter_subject": "out.a", **start}
    orders.add_consumer("ALL", "feed", **feed)
    orders.add_stream("LOCAL", sources=[{"name": "ALL", "filter_subject": "out.b"}])
    bi.add_stream("FED", sources=[from_orders("", consumer={"name": "feed", "deliver_subject": "to.bi.feed"})])
    bi.add_stream("LATE", mirror=from_orders("to.bi.late", opt_start_seq=101))
    rename = {"src": "out.*", "dest": "seen.{{wildcard(1)}}"}
    bi.add_stream("RENAMED", sources=[from_orders("to.bi.renamed", subject_transforms=[rename])])
    bi.add_stream("LOST", sources=[{"name": "X", "external": {"api": "NOWHERE.API"}}])
    prices = run(orders.nc.jetstream().create_key_value(bucket="prices", history=5))
    run(prices.put("tea", b"3"))
    mirror = {"name": "KV_prices", "external": {"api": "$JS.HUB.API"}}
    shop.add_stream("KV_prices", mirror=mirror, max_msgs_per_subject=5, allow_direct=True)


@pytest.mark.matrix
def test_deploying_an_adopted_estate_only_marks_it(estate, by_hand):
    port = by_hand.leaf_port("hub")
    by_hand.start("hub", f'leafnodes {{ listen: "127.0.0.1:{port}" }}\n{ACCOUNTS}', domain="HUB")
    body = f"""accounts {{ SYS {{ users: [ {user("sys")} ] }}, SHOP {{ jetstream: true, users: [ {user("shop")} ] }} }}
leafnodes {{ remotes: [ {{ url: "nats://edge:hush-edge@127.0.0.1:{port}", account: SHOP }} ] }}"""
    by_hand.start("edge.1", body, domain="EDGE")
    wait_for(lambda: estate.monitor("hub", "leafz")["leafs"], "the leaf to connect")
    give_logins(by_hand, "hub", "hub", "ORDERS", "BI")
    give_logins(by_hand, "edge_1", "edge.1", "SHOP")
    by_hand.credentials["leaves"]["edge_1/SHOP"] = {"user": "edge"}
    orders, bi, shop = by_hand.client("hub", "ORDERS"), by_hand.client("hub", "BI"), by_hand.client("edge.1", "SHOP")
    build_links(orders, bi, shop)

    def publish(times):
        shop.publish("out.a", first=(times - 1) * LOAD)
        for stream, skipped in (("FED", 10), ("LATE", 100), ("RENAMED", 0)):
            bi.wait_for_count(stream, times * LOAD - skipped)
            assert bi.numbers(stream) == list(range(skipped, times * LOAD))
        shop.wait_for_count("OUTBOX", 0)

    publish(1)
    before, path = snapshot(orders, bi, shop), estate.directory / "adopted.yml"
    preview = adopt(estate, "--check", "--diff")
    assert preview.changed
    assert "+nats_topology:" in preview.output
    assert not path.exists()
    output = adopt(estate, "-vvv", "--diff").output
    assert "hush" not in output + path.read_text()
    for said in ("The link from X to hub/BI/LOST: NOWHERE.API leads to no account", "nats_credentials:"):
        assert said in output
        assert said in path.read_text()

    topology = adopted(estate)
    assert topology["sites"]["edge_1"]["leaf_of"] == {"site": "hub", "accounts": {"SHOP": "ORDERS"}}
    assert topology["buckets"]["hub/ORDERS/prices"]["history"] == 5
    assert topology["consumers"]["hub/ORDERS/ALL/retry"] == {"max_deliver": 5, "backoff": ["1h", "2h"]}
    assert topology["links"]["all-to-fed"] == {
        "from": "hub/ORDERS/ALL",
        "to": "hub/BI/FED",
        "api_prefix": "JS.orders.API",
        "consumer": "durable",
        "durable": {"name": "feed", "deliver_subject": "to.bi.feed", "max_ack_pending": 300},
        "filter_subjects": ["out.a"],
        "start_sequence": 11,
    }
    deploy_adopted(estate)
    copies = {"ORDERS/ALL", "ORDERS/LOCAL", "BI/FED", "BI/LATE", "BI/RENAMED", "SHOP/KV_prices"}
    assert {link["to"].partition("/")[2] for link in estate.links.values() if link["verdict"] == "caught_up"} == copies
    assert snapshot(orders, bi, shop) == before
    assert orders.stream("ALL")["config"]["metadata"]["leafwright.topology"] == "default"
    assert "kept by the platform team" in estate.config("hub").read_text()
    publish(2)
    assert not adopt(estate).changed


def create_in_new_cluster(client, name, **config):
    """A cluster that has just formed can lack peers, or create the stream and lose its answer."""

    def is_confirmed():
        with contextlib.suppress(nats.errors.TimeoutError):
            return "error" not in client.api(f"STREAM.CREATE.{name}", {"name": name, **config}, check=False)

    wait_for(is_confirmed, f"the stream {name}", timeout=60)


@pytest.mark.matrix
@pytest.mark.parametrize("version", ["2.10.26", "2.15.1"])
def test_a_cluster_is_one_site(estate, by_hand, version):
    nodes = ["n1", "n2", "n3"]
    ports = [estate.host(node)["nats_server_cluster_port"] for node in nodes]
    routes = json.dumps([f"nats-route://127.0.0.1:{port}" for port in ports])
    for node, port in zip(nodes, ports):
        cluster = f'cluster {{ name: core, listen: "127.0.0.1:{port}", routes: {routes} }}\n'
        by_hand.start(node, cluster + ACCOUNTS, version=version)
        give_logins(by_hand, "core", node, "ORDERS", "BI")
    wait_for(lambda: all((estate.monitor(node, "healthz") or {}).get("status") == "ok" for node in nodes), timeout=60)
    orders, bi = by_hand.client("n1", "ORDERS"), by_hand.client("n2", "BI")
    create_in_new_cluster(orders, "ALL", subjects=["all"], num_replicas=3)
    source = {"name": "ALL", "external": {"api": "JS.orders.API", "deliver": "to.bi.copy"}}
    create_in_new_cluster(bi, "COPY", sources=[source])
    orders.publish("all")
    bi.wait_for_count("COPY", LOAD)
    before = snapshot(orders, bi)
    adopt(estate)
    assert {name: site["hosts"] for name, site in adopted(estate)["sites"].items()} == {"core": nodes}
    deploy_adopted(estate)
    assert estate.verdicts == {"all-to-copy": "caught_up"}
    assert snapshot(orders, bi) == before
    orders.publish("all", first=LOAD)
    bi.wait_for_count("COPY", 2 * LOAD)
    assert bi.numbers("COPY") == list(range(2 * LOAD))


def test_nothing_is_written_from_half_an_estate_or_over_another_file(estate, by_hand):
    by_hand.start("hub", ACCOUNTS)
    path = estate.directory / "adopted.yml"
    estate.host("hub", nats_audit_logins={"BI": {"user": "bi", "password": "hush-wrong"}})
    estate.host("typo")
    output = adopt(estate, ok=False).output
    assert "account BI" in output
    assert "authorization violation" in output
    assert "leave the host out with nats_hosts" in output
    assert not path.exists()
    path.write_text("mine: true\n")
    assert "was not written by adopt" in adopt(estate, ok=False).output
    assert path.read_text() == "mine: true\n"
