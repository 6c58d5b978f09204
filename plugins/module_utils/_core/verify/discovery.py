"""Describe the sources and mirrors that an account already has as links, with no topology to go by."""

from __future__ import annotations

import re
from collections.abc import Mapping

from ..jetstream import sources
from ..objects import Address, Place
from ..shapes import JSON
from ..topology.model import Link, Site, Topology, Wiring

# The names that stand for what a login does not tell: its site, and sometimes its account.
LOCAL = "local"


def origin_of(api_prefix: str, copy: Place, account: str = "") -> Place:
    """A domain's prefix suggests a leaf, and any other an import. `account` is the origin's, if it is known."""
    if not api_prefix:
        return copy
    if domain := re.fullmatch(r"\$JS\.([^.]+)\.API", api_prefix):
        return Place(f"domain {domain[1]}", account or api_prefix)
    return Place(LOCAL, account if account and account != copy.account else api_prefix)


def discovered(copy: Place, streams: Mapping[str, JSON], origins: Mapping[str, Place]) -> Topology:
    """`origins` holds the place behind each API prefix in use."""
    links = []
    for name, info in sorted(streams.items()):
        for source in sources.of(info["config"]):
            prefix = sources.api_prefix(source)
            kind = "durable" if sources.durable_of(source) else "managed"
            wiring = Wiring(
                kind, Address(*origins[prefix], source["name"]), Address(*copy, name), prefix, "*", "", name
            )
            links.append(Link(name, wiring, source, mirror=bool(info["config"].get("mirror"))))
    accounts: dict[str, JSON] = {place.account: {} for place in (copy, *origins.values()) if place.site == LOCAL}
    sites = {LOCAL: Site(LOCAL, LOCAL, accounts, system_account="")}
    for place in (place for place in origins.values() if place.site != LOCAL):
        domain, bindings = place.site.partition(" ")[2], {place.account: copy.account}
        sites[place.site] = Site(
            place.site, place.site, {place.account: {}}, domain=domain, system_account="", hub=LOCAL, bindings=bindings
        )
    return Topology("", sites, {}, {}, (), tuple(links), ())
