"""Read a fleet's members off the marks that their links have left on hubs."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from ..objects import Place
from ..topology.model import Topology
from ..topology.routes import Routes
from . import marks
from .live import Live


def known_members(topology: Topology, hubs: Mapping[str, str], live: Mapping[Place, Live]) -> dict[str, set[str]]:
    """`hubs` names each fleet's hub. Only it and the hubs above it count: another site could make members up."""
    routes = Routes(topology.sites)
    trusted = {fleet: routes.ancestry(hub) for fleet, hub in hubs.items()}
    members: dict[str, set[str]] = {fleet: set() for fleet in hubs}
    for place, state in live.items():
        for fleet, member in _marked(state, {topology.name, *topology.former_names}):
            if place.site in trusted.get(fleet, ()) and re.fullmatch(r"[\w-]+", member):
                members[fleet].add(member)
    return members


def _marked(live: Live, owners: set[str]) -> Iterator[tuple[str, str]]:
    for info in live.streams.values():
        if marks.metadata(info).get(marks.OWNER) in owners:
            links = marks.links(info).items()
            yield from ((mark.fleet, origin.site) for origin, mark in links if mark.owner in ("", *owners))
            yield from ((fleet, name) for fleet, names in marks.members(info).items() for name in names)
    for info in (info for consumers in live.consumers.values() for info in consumers.values()):
        metadata = marks.metadata(info)
        if metadata.get(marks.OWNER) in owners and (copy := marks.address(metadata.get(marks.COPY, ""))):
            yield metadata.get(marks.FLEET, ""), copy.site
