"""Read a fleet's members off the marks that their links have left on hubs."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from ..topology.model import Topology
from ..topology.objects import Place
from . import ownership
from .snapshot import AccountSnapshot


def known_members(
    topology: Topology, hubs: Mapping[str, str], live: Mapping[Place, AccountSnapshot]
) -> dict[str, set[str]]:
    """`hubs` names each fleet's hub. Only it and the hubs above it count: another site could make members up."""
    trusted = {fleet: topology.routes.ancestry(hub) for fleet, hub in hubs.items()}
    members: dict[str, set[str]] = {fleet: set() for fleet in hubs}
    for place, state in live.items():
        for fleet, member in _marked(state, {topology.name, *topology.former_names}):
            if place.site in trusted.get(fleet, ()) and re.fullmatch(r"[\w-]+", member):
                members[fleet].add(member)
    return members


def _marked(live: AccountSnapshot, owners: set[str]) -> Iterator[tuple[str, str]]:
    for info in live.streams.values():
        if ownership.metadata(info).get(ownership.OWNER) in owners:
            links = ownership.links(info).items()
            yield from ((mark.fleet, origin.site) for origin, mark in links if mark.owner in ("", *owners))
            yield from ((fleet, name) for fleet, names in ownership.members(info).items() for name in names)
    for info in (info for consumers in live.consumers.values() for info in consumers.values()):
        metadata = ownership.metadata(info)
        if metadata.get(ownership.OWNER) in owners and (copy := ownership.address(metadata.get(ownership.COPY, ""))):
            yield metadata.get(ownership.FLEET, ""), copy.site
