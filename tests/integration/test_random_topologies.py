"""Seeded random topologies: the server loads what the compiler accepts, and names depend on a link's ends alone."""

import itertools
import random

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Failure
from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.compiler import compile_topology
from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.rendering import Rendering
from ansible_collections.leafwright.nats.plugins.module_utils._core.targets.target import HostFacts
from ansible_collections.leafwright.nats.plugins.module_utils._core.targets.whole_config import WholeConfigs
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.host_settings import Host
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.logins import Logins
from tests.support.server import check_config


def grown(rng, version):
    """Few names, so that they collide often. Each random addition stays if the compiler accepts it."""
    sites = {"hub": {"hosts": "hub", "accounts": list("ABCD"), "version": version}}
    for leaf in ("one", "two"):
        bindings = dict(zip("AB", rng.sample("ABCD", rng.randint(1, 2))))
        sites[leaf] = {
            "hosts": leaf,
            "accounts": list("ABC"),
            "version": version,
            "leaf_of": {"site": "hub", "accounts": bindings},
        }
    places = [f"{name}/{account}" for name, site in sites.items() for account in site["accounts"]]
    retentions = ["limits", "limits", "interest", "workqueue"]
    streams = {f"{place}/{name}": {"retention": rng.choice(retentions)} for place in places for name in ("X", "Y")}
    topology = {"sites": sites, "streams": streams, "links": {}, "consumers": {}}
    # An old version refuses most kinds of link, so some seeds take longer to draw one that it accepts.
    for number in itertools.count():
        if number >= 45 and topology["links"]:
            break
        origin, copy = rng.sample(sorted(streams), 2)
        link = {"from": origin, "to": copy, "consumer": rng.choice(["auto", "managed", "durable"])}
        link.update(
            mode=rng.choice(["source"] * 4 + ["mirror"]),
            filter_subjects=[f"s{number}.{n}" for n in range(rng.randint(0, 2))],
        )
        reader = ("consumers", f"{origin}/c{number % 2}", {"readers": rng.choice(places)})
        section, key, value = reader if number % 6 == 5 else ("links", f"link{number}", link)
        candidate = {**topology, section: {**topology[section], key: value}}
        try:
            Rendering(compile_topology(candidate))
            topology = candidate
        except Failure:
            pass
    return topology


def configs(declared):
    topology = compile_topology(declared)
    rendering, hosts = Rendering(topology), {name: Host(name, "127.0.0.1") for name in topology.sites}
    writer = WholeConfigs(rendering, HostFacts(hosts, Logins(topology, "secret", None, ()), str, {}))
    return {
        name: writer.config(site, hosts[name], rendering.declared_flags(site), []).text
        for name, site in topology.sites.items()
    }


def shuffled(value, rng):
    if not isinstance(value, dict):
        return value
    return {key: shuffled(value[key], rng) for key in rng.sample(list(value), len(value))}


@pytest.mark.parametrize(
    "seed", [*range(18), *(pytest.param(seed, marks=pytest.mark.matrix) for seed in range(18, 200))]
)
def test_what_compiles_loads_and_keeps_its_names(seed, tmp_path):
    rng, version = random.Random(seed), ("2.15.1", "2.14.6", "2.10.26")[seed % 3]
    declared = grown(rng, version)
    assert declared["links"]
    texts = configs(declared)
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
        # The server's search for cycles follows a random order, so one pass would prove little.
        for _attempt in range(5 if name == "hub" else 2):
            done = check_config(tmp_path / name, version)
            assert done.returncode == 0, done.stderr
    assert configs(shuffled(declared, rng)) == texts
    together = {link.name: (link.wiring, link.source) for link in compile_topology(declared).links}
    for name, settings in declared["links"].items():
        (alone,) = compile_topology({**declared, "links": {name: settings}}).links
        assert (alone.wiring, alone.source) == together[name]
