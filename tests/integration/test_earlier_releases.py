"""An estate as an earlier release left it is taken over as it is."""

import json

import yaml

from tests.support.ansible import ROOT
from tests.support.client import LOAD
from tools.loopback import wait_for

STORED = ROOT / "tests" / "fixtures" / "release-1.0"
HOSTS = {"hub": "hub", "s1_example": "s1.example"}


def start_as_stored(estate):
    """Start the servers on the stored configs, create the stored objects, and return a client for each account."""
    estate.topology = yaml.safe_load((STORED / "topology.yml").read_text())
    estate.host("hub", "2.15.1")
    estate.host("s1.example", "2.14.6", group="stores")
    for host in estate.hosts:
        text = (STORED / f"{host}.conf").read_text().replace("@DIRECTORY@", str(estate.directory))
        for name, variables in estate.hosts.items():
            for variable, value in variables.items():
                text = text.replace(f"@{name}:{variable.removeprefix('nats_server_')}@", str(value))
        estate.config(host).parent.mkdir()
        estate.config(host).write_text(text)
        estate.restart(host)
    wait_for(lambda: estate.leaf_ids("hub"), "the leaf")
    accounts = json.loads((STORED / "jetstream.json").read_text())
    clients = {place: estate.client(place, HOSTS[place.partition("/")[0]]) for place in accounts}
    streams = [(place, config) for place, stored in accounts.items() for config in stored["streams"]]
    for place, config in sorted(streams, key=lambda entry: "subjects" not in entry[1]):
        stream = config["name"]
        clients[place].api(f"STREAM.CREATE.{stream}", config)
        for consumer in accounts[place]["consumers"].get(stream, ()):
            body = {"stream_name": stream, "config": consumer}
            clients[place].api(f"CONSUMER.CREATE.{stream}.{consumer['name']}", body)
    return clients


def test_the_first_releases_estate_needs_no_restart_no_reload_and_no_recopy(estate):
    clients = start_as_stored(estate)
    hub, edge = clients["hub/A"], clients["s1_example/SHOP"]

    def traffic(first):
        edge.publish("sales.s1_example", first=first)
        hub.publish("orders.s1_example", first=first)
        for client, copy in ((hub, "SALES"), (edge, "IN"), (clients["hub/B"], "MIRROR")):
            client.wait_for_count(copy, first + LOAD)
            assert client.numbers(copy) == list(range(first + LOAD))

    def untouched():
        servers = [(estate.config(host).read_text(), estate.monitor(host)["config_load_time"]) for host in estate.hosts]
        sources = hub.stream("SALES")["config"]["sources"], edge.stream("IN")["config"]["sources"]
        durables = {name: info["created"] for name, info in edge.consumers("OUT").items()}
        return servers, estate.leaf_ids("hub"), sources, durables

    traffic(0)
    before = untouched()
    estate.deploy(nats_verify_on_gap="fail")
    assert untouched() == before
    assert {name: link["history"] for name, link in estate.links.items()} == dict.fromkeys(estate.links, "whole")
    traffic(LOAD)
    assert not estate.play("jetstream").changed
