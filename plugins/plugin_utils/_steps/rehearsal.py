"""Write the loopback inventory of a rehearsal, load its links, and take it down."""

from __future__ import annotations

import asyncio
import glob
import os
import random
import re
import secrets
import shutil
import socket
import sys
from collections.abc import Iterator
from typing import Any

import yaml

from ...module_utils._ansible.results import Result
from ...module_utils._core.base.errors import Failure, Problems, suggest
from ...module_utils._core.grants.compiler import compile_topology
from ...module_utils._core.nats.schema import JSON, VERSION
from ...module_utils._core.rehearsal import stand_ins
from ...module_utils._core.topology.model import Site
from ...module_utils._host import files
from ...module_utils._host.services import end_server
from ...module_utils._workflows.rehearse import load_links
from .._inputs import Inputs
from .._real_inventory import RealInventory
from .._variables import VariablesDumper, structured

LOOPBACK = "127.0.0.1"
# Below the range that the kernel hands to outgoing connections, which could take a port before its server starts.
DEFAULT_PORTS = "30000-32767"
_DOWNLOAD = ("nats_install_base_url", "nats_install_checksums", "nats_install_cache_dir")
# The declared max_bytes of all streams are reserved at once, and may well exceed this machine.
_UNLIMITED = 2**60


def create(
    directory: str, real: RealInventory, declared: Any, versions: JSON, server_dir: str, port_range: str
) -> Result:
    """Write an inventory in which a server on loopback stands in for each host of the real one."""
    declared = structured(real.first_value("nats_topology") if declared is None else declared, "nats_topology")
    if declared is None:
        raise Failure("nats_topology is not among that inventory's variables. Give it as the option topology.")
    topology = compile_topology(declared, real.match, None, lambda host: str(real.value(host, "nats_site_name") or ""))
    problems = Problems()
    ports = _free_ports(_ports_in(port_range))
    hosts = {}
    lines = []
    for site in topology.sites.values():
        if not (site.hosts or site.servers or site.retired):
            problems.add(f"{site.path}.hosts", "the inventory has none of these hosts.")
        for name in stand_ins.hosts_of(site, topology):
            version = _version(name, site, real, versions, problems)
            hosts[name] = _host(_home(directory, name), version, server_dir, ports)
            if site.fleet:
                hosts[name]["nats_site_name"] = site.name
            if version and server_dir and not os.path.isfile(hosts[name]["nats_server_binary"]):
                problems.add("server_dir", f"there is no {server_dir}/{version}/nats-server. Put that release there.")
            lines.append(f"{site.name}: {name} runs {version} on {LOOPBACK}:{hosts[name]['nats_server_port']}")
    for fleet, members in topology.fleets.items():
        if not members:
            problems.add(f"sites.{fleet}.each", "the inventory has none of these hosts.")
    known = {"default", *hosts, *topology.sites, *topology.fleets}
    for key in versions.keys() - known:
        problems.add(f"versions.{key}", f"this is neither a site nor a host.{suggest(key, known)}")
    problems.raise_any()
    download = {} if server_dir else {name: real.first_value(name) for name in _DOWNLOAD}
    variables = {
        **{name: value for name, value in download.items() if value},
        "nats_install_from": "controller",
        "nats_topology": stand_ins.stand_in(declared, topology),
        "nats_secret": secrets.token_hex(32),
        "nats_verify_allow_progressing": False,
        "nats_verify_report": os.path.join(directory, "report.json"),
    }
    destroy(directory)
    text = yaml.dump({"all": {"hosts": hosts, "vars": variables}}, Dumper=VariablesDumper, sort_keys=False)
    files.write(_inventory_file(directory), text.encode())
    return {"changed": True, "lines": lines}


def load(inputs: Inputs, directory: str, skipped: list[str]) -> Result:
    """Publish through every link. Refuse if any server is not one of this rehearsal's."""
    elsewhere = [site.name for site in inputs.topology.sites.values() if site.servers]
    for name, host in inputs.hosts.items():
        if host.address != LOOPBACK or host.data_dir != f"{_home(directory, name)}/data":
            elsewhere.append(name)
    if elsewhere:
        raise Failure(f"{elsewhere[0]} is no part of the rehearsal in {directory}, so nothing was published.")
    loads = asyncio.run(load_links(inputs.topology, inputs.endpoints(inputs.topology.sites), skipped))
    lines = [
        f"{link.name}: {link.origin} -> {link.copy} copied {one.count} messages, {one.count * one.size / 1e6:.1f} MB, "
        f"published to {one.subject}"
        for one in loads
        for link in one.links
    ]
    return {"changed": bool(loads), "lines": sorted(set(lines))}


def destroy(directory: str) -> Result:
    """Stop the rehearsal's servers, and delete their files and the inventory."""
    homes = glob.glob(_home(glob.escape(directory), "*"))
    for home in homes:
        end_server(f"{home}/nats.conf", f"{home}/nats.pid")
        shutil.rmtree(home)
    existed = os.path.exists(_inventory_file(directory))
    files.remove(_inventory_file(directory))
    return {"changed": existed or bool(homes)}


def _version(host: str, site: Site, real: RealInventory, versions: JSON, problems: Problems) -> str:
    """Choose a stand-in's version: from `versions`, else the real host's nats_install_version, else the site's."""
    named = (versions.get(key) for key in (host, site.name, site.fleet, "default"))
    given = next(filter(None, named), None) or real.value(host, "nats_install_version") or site.version
    if not given:
        problems.add(f"versions.{site.fleet or site.name}", "name this site's version, or set versions.default.")
        return ""
    before = len(problems)
    version = VERSION.read(given if isinstance(given, float) else str(given), f"the version of {host}", problems)
    return str(version) if len(problems) == before else ""


def _host(home: str, version: str, server_dir: str, ports: Iterator[int]) -> JSON:
    """Return the variables of one stand-in. All are set on the host, where they win over those of any group."""
    installed = {"nats_install_version": version, "nats_install_dir": home, "nats_install_link": f"{home}/nats-server"}
    return {
        "ansible_connection": "local",
        "ansible_host": LOOPBACK,
        "ansible_become": False,
        "ansible_pipelining": True,
        "ansible_python_interpreter": sys.executable,
        **({"nats_server_binary": f"{server_dir}/{version}/nats-server"} if server_dir else installed),
        "nats_server_service": "process",
        "nats_server_address": LOOPBACK,
        "nats_server_bind": LOOPBACK,
        **{f"nats_server_{kind}port": next(ports) for kind in ("", "leaf_", "cluster_", "websocket_", "monitor_")},
        "nats_server_config_file": f"{home}/nats.conf",
        "nats_server_data_dir": f"{home}/data",
        "nats_server_pid_file": f"{home}/nats.pid",
        "nats_server_settings": {
            "lame_duck_grace_period": "1s",
            "jetstream": {"max_file_store": _UNLIMITED, "max_memory_store": _UNLIMITED},
        },
    }


def _ports_in(text: str) -> range:
    found = re.fullmatch(r" *([0-9]{1,5}) *- *([0-9]{1,5}) *", text)
    if not found or not 0 < int(found[1]) <= int(found[2]) <= 65535:
        raise Failure(f"ports: '{text}' is not a range of ports. Write the first and the last, like {DEFAULT_PORTS}.")
    return range(int(found[1]), int(found[2]) + 1)


def _free_ports(ports: range) -> Iterator[int]:
    # A random start keeps two rehearsals apart, whose servers have not started yet.
    start = random.randrange(len(ports))
    for port in (*ports[start:], *ports[:start]):
        with socket.socket() as probe:
            try:
                probe.bind((LOOPBACK, port))
            except OSError:
                continue
        yield port
    raise Failure(f"ports: too few of {ports[0]}-{ports[-1]} are free, since each host takes five. Widen the range.")


def _inventory_file(directory: str) -> str:
    return os.path.join(directory, "inventory", "rehearsal.yml")


def _home(directory: str, host: str) -> str:
    return os.path.join(directory, "rehearsed-hosts", host.replace("/", "_"))
