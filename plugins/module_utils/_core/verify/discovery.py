"""Describe the sources and mirrors that an account already has as links, with no topology to go by."""

from __future__ import annotations

import re
from collections.abc import Mapping

from ..jetstream import sources
from ..nats.schema import JSON
from ..topology.model import Link, Site, Topology, Wiring
from ..topology.objects import Address, Place
from ..topology.routes import Routes

# The names that stand for what a login does not tell: its site, and sometimes its account.
LOCAL = "local"


def origin_of(api_prefix: str, copy: Place, account: str = "", domain: str | None = None) -> Place:
    """The prefix of the origin's domain means a leaf, and any other an import, whatever its shape.

    `account` and `domain` are the origin's, if a login has shown them.
    """
    if not api_prefix:
        return copy
    named = re.fullmatch(r"\$JS\.([^.]+)\.API", api_prefix)
    if named and domain in (None, named[1]):
        return Place(f"domain {named[1]}", account or api_prefix)
    return Place(LOCAL, account if account and account != copy.account else api_prefix)


def discovered_link(name: str, origin: Address, copy: Address, source: JSON, mirror: bool = False) -> Link:
    kind = "durable" if sources.durable_of(source) else "managed"
    return Link(name, Wiring(kind, origin, copy, sources.api_prefix(source), "*", "", name), source, mirror=mirror)


def discovered(copy: Place, streams: Mapping[str, JSON], origins: Mapping[str, Place]) -> Topology:
    """`origins` holds the place behind each API prefix in use."""
    links = []
    for name, info in sorted(streams.items()):
        for source in sources.of(info["config"]):
            origin = Address(*origins[sources.api_prefix(source)], source["name"])
            links.append(
                discovered_link(name, origin, Address(*copy, name), source, bool(info["config"].get("mirror")))
            )
    accounts: dict[str, JSON] = {place.account: {} for place in (copy, *origins.values()) if place.site == LOCAL}
    sites = {LOCAL: Site(LOCAL, LOCAL, accounts, system_account="")}
    for place in (place for place in origins.values() if place.site != LOCAL):
        domain, bindings = place.site.partition(" ")[2], {place.account: copy.account}
        sites[place.site] = Site(
            place.site, place.site, {place.account: {}}, domain=domain, system_account="", hub=LOCAL, bindings=bindings
        )
    return Topology("", sites, Routes(sites), {}, {}, (), tuple(links), ())
