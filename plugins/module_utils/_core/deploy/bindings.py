"""Name the servers that a plan is made for, so that a plan from another estate approves nothing here."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ..topology.host_settings import Host
from ..topology.model import Topology
from .plan import PlanEntry

# A URL's scheme and login, which say nothing about where its server is. The login is also a secret.
_BEFORE_THE_ADDRESS = re.compile(r"^(\w+://)?(.*@)?")
# A change of these kinds has a host as its address.
_OF_A_HOST = ("server", "setting", "leaf")


class SiteServers(NamedTuple):
    """A site's hosts in the inventory, and the address and port of each of its servers."""

    hosts: tuple[str, ...]
    addresses: tuple[str, ...]


def servers_of(topology: Topology, hosts: Mapping[str, Host]) -> dict[str, SiteServers]:
    found = {}
    for site in topology.sites.values():
        addresses = [_BEFORE_THE_ADDRESS.sub("", url) for url in site.servers]
        addresses += [hosts[name].at(hosts[name].port) for name in site.hosts]
        if addresses:
            found[site.name] = SiteServers(tuple(site.hosts), tuple(sorted(addresses)))
    return found


def changed_servers(changes: Iterable[PlanEntry], sites: Mapping[str, SiteServers]) -> dict[str, tuple[str, ...]]:
    """Return the addresses of the sites that these changes touch. Any other site may move without voiding a plan."""
    site_of_host = {host: name for name, site in sites.items() for host in site.hosts}
    touched = set()
    for change in changes:
        if change.kind in _OF_A_HOST:
            touched.add(site_of_host.get(change.address, ""))
        else:
            places = (change.origin, change.copy) if change.kind == "link" else (change.address,)
            touched.update(place.partition("/")[0] for place in places)
    return {name: sites[name].addresses for name in sorted(touched) if name in sites}
