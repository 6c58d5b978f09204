"""Nothing that the collection renders gets an error or a warning."""

import random

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.audit.network import Network
from ansible_collections.leafwright.nats.plugins.module_utils._core.audit.run import audit_together, outline_of
from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Failure
from ansible_collections.leafwright.nats.plugins.module_utils._core.conf.parse import parse_text
from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.compiler import compile_topology
from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.rendering import Rendering
from ansible_collections.leafwright.nats.plugins.module_utils._core.nats.versions import Version
from ansible_collections.leafwright.nats.plugins.module_utils._core.targets.target import HostFacts
from ansible_collections.leafwright.nats.plugins.module_utils._core.targets.whole_config import WholeConfigs
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.host_settings import Host
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.logins import Logins

ACCOUNTS = {"hub": ["ORDERS", "STATS"], "ams": ["SHOP", "BACK"], "ber": ["SHOP"], "far": ["SHOP"]}
PLACES = [f"{site}/{account}" for site, accounts in ACCOUNTS.items() for account in accounts]


def random_topology(generator):
    pick = generator.choice
    sites = {
        name: {
            "hosts": [f"{name}{n}" for n in range(pick([1, 1, 3]))],
            "accounts": {account: {} for account in accounts},
            "version": pick(["2.12.8", "2.14.6", "2.15.1", "2.15.1", "2.15.1", "2.16.0", "2.16.0"]),
            "subject_format": pick(["auto", "auto", "v1", "v2"]),
        }
        for name, accounts in ACCOUNTS.items()
    }
    for name in ("ams", "ber", "far"):
        sites[name]["leaf_of"] = {"site": "hub", "accounts": {"SHOP": pick(ACCOUNTS["hub"])}}
        if generator.random() < 0.3:
            sites[name]["leaf_of"]["allow"] = {"publish": ["app.>"], "subscribe": ["news.*", "_INBOX.>"]}
    streams, links, consumers = {}, {}, {}
    for number in range(generator.randint(1, 4)):
        here, there, third = generator.sample(PLACES, 3)
        origin, copy = f"{here}/{pick(['EVENTS', f'S{number}'])}", f"{there}/COPY{number}"
        retention = pick(["limits", "limits", "interest"])
        streams.setdefault(origin, {"subjects": [f"s{number}.>"], "retention": retention})
        streams[copy] = {}
        own_kind = "ephemeral" if streams[origin]["retention"] == "limits" else "managed"
        if generator.random() < 0.8:
            links[f"l{number}"] = {"from": origin, "to": copy, "consumer": pick([own_kind, "durable"])}
        readers, push = [pick([there, third])], {"deliver_subject": f"pushed.c{number}"}
        reading = pick(["", "", "pull", "push", "flow", "stream", "account"])
        if reading == "stream":
            streams[origin]["readers"] = readers
        elif reading == "account":
            site, account = here.split("/")
            sites[site]["accounts"][account]["api_readers"] = readers
        elif reading:
            settings = {"pull": {}, "push": push, "flow": {**push, "flow_control": True, "idle_heartbeat": "5s"}}
            consumers[f"{origin}/c{number}"] = {"readers": readers, **settings[reading]}
    return {"sites": sites, "streams": streams, "links": links, "consumers": consumers}


def rendered(declared):
    topology = compile_topology(declared)
    rendering = Rendering(topology)
    hosts = {name: Host(name, name) for site in topology.sites.values() for name in site.hosts}
    configs = WholeConfigs(
        rendering, HostFacts(hosts, Logins(topology, "a secret for the tests alone", {}, ()), str, {})
    )
    return [
        outline_of(
            parse_text(configs.config(site, hosts[name], rendering.declared_flags(site), []).text, name),
            Version.parse(declared["sites"][site.name]["version"]),
            name,
        )
        for site in topology.sites.values()
        for name in site.hosts
    ]


@pytest.mark.parametrize("count", [150, pytest.param(3000, marks=pytest.mark.matrix)])
def test_rendered_configs_get_no_error_or_warning_alone_or_together(count):
    accepted = 0
    for seed in range(count):
        declared = random_topology(random.Random(seed))
        try:
            configs = rendered(declared)
        except Failure:
            continue
        accepted += 1
        assert all(hop.copy_side and hop.origin_side for hop in Network(configs).hops)
        for group in (configs, *([config] for config in configs)):
            assert [found for found in audit_together(group) if found.severity != "note"] == [], (seed, declared)
    assert accepted > count // 3
