"""From a declared topology to every site's config text."""

from __future__ import annotations

from functools import partial
from typing import Any

from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.compiler import compile_topology
from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.rendering import Rendering
from ansible_collections.leafwright.nats.plugins.module_utils._core.targets.target import HostFacts
from ansible_collections.leafwright.nats.plugins.module_utils._core.targets.whole_config import WholeConfigs
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.host_settings import Host
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.logins import Logins

from .measuring import compare, interleaved, timed


def topology(links: int) -> dict[str, Any]:
    """Links of all three kinds, in every direction among ten accounts of a hub and two leaves."""
    sites: dict[str, Any] = {"hub": {"hosts": "hub", "accounts": [f"A{n}" for n in range(10)]}}
    for leaf in ("one", "two"):
        sites[leaf] = {"hosts": leaf, "accounts": "L", "leaf_of": {"site": "hub", "accounts": {"L": "A0"}}}
    places = [*(f"hub/A{n}" for n in range(10)), "one/L", "two/L"]
    streams, declared = {}, {}
    for n in range(links):
        origin, copy = f"{places[n % 12]}/O{n}", f"{places[(n + 1 + n // 12 % 11) % 12]}/C{n}"
        kind = ("ephemeral", "managed", "durable")[n // 7 % 3]
        streams[origin] = {"subjects": [f"s{n}.>"], "retention": "limits" if kind == "ephemeral" else "workqueue"}
        streams[copy] = {"max_age": "30d"}
        declared[f"link{n}"] = {"from": origin, "to": copy, "consumer": kind}
    return {"sites": sites, "streams": streams, "links": declared}


def configs(declared: dict[str, Any]) -> list[str]:
    compiled = compile_topology(declared)
    hosts = {name: Host(name, "127.0.0.1") for name in compiled.sites}
    writer = WholeConfigs(Rendering(compiled), HostFacts(hosts, Logins(compiled, "secret", None, ()), str, {}))
    return [writer.config(site, hosts[name], {}, []).text for name, site in compiled.sites.items()]


def main() -> None:
    cases = {f"{count:,} links": partial(timed, partial(configs, topology(count))) for count in (1_000, 10_000)}
    small, large = interleaved(cases, 5).values()
    compare("seconds for 1,000", small.seconds, 1)
    compare("10,000 against 1,000", large.seconds / small.seconds, 12)
