"""Choose feature flags: they follow the oldest server that reads from a site."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from ..nats import versions
from ..nats.versions import ACK_FC_FLAG, REPLY_FLAG, Version
from ..topology.model import Topology, Wiring


@dataclass(frozen=True)
class ServerVersion:
    """What is known of one server.

    `version` is what it will run, and `running` what it runs now, if it runs. `flags` are those in force, or None
    where nobody could ask.
    """

    name: str
    version: Version | None
    running: Version | None = None
    flags: Mapping[str, bool] | None = field(default_factory=dict)


ServerVersions = Mapping[str, tuple[ServerVersion, ...]]


def declared_nodes(topology: Topology) -> ServerVersions:
    """The estate as its sites' `version` keys describe it."""
    return {name: (ServerVersion(f"site {name}", site.version),) for name, site in topology.sites.items()}


def oldest(nodes: Iterable[ServerVersion]) -> ServerVersion | None:
    return min((node for node in nodes if node.version), key=lambda node: node.version or (), default=None)


class Flags:
    def __init__(self, topology: Topology, links: Iterable[Wiring], nodes: ServerVersions) -> None:
        self._sites, self._nodes = topology.sites, nodes
        self._readers: dict[str, set[str]] = defaultdict(set)
        for link in links:
            self._readers[link.origin.site].add(link.target.site)
        # Whether a choice waits for a restart in this run, so that another pass can go further.
        self.held_back = False

    def reading_nodes(self, site: str) -> list[ServerVersion]:
        """A site's own nodes count, since any of them may hold a copy."""
        return [node for name in sorted({site, *self._readers[site]}) for node in self._nodes[name]]

    def of(self, site: str, node: ServerVersion) -> dict[str, bool]:
        """The `feature_flags` block of one server; empty if it would refuse one."""
        if not node.version or node.version < versions.FEATURE_FLAGS:
            return {}
        chosen, own, now = self._sites[site].subject_format, self._nodes[site], node.flags or {}
        if chosen == "v1" or (chosen == "auto" and node.version < versions.V2_BY_DEFAULT):
            return {ACK_FC_FLAG: False}
        safe = self._all_reach(self.reading_nodes(site), versions.READS_V2)
        if chosen == "auto" and safe:
            safe = self._all_reach(own, versions.V2_BY_DEFAULT)
        flags = {ACK_FC_FLAG: now.get(ACK_FC_FLAG, False) if safe is None else safe}
        if chosen == "v2" and node.version >= versions.REPLY_V2:
            ready = self._all_reach(own, versions.REPLY_V2)
            if ready or (ready is None and now.get(REPLY_FLAG)):
                flags[REPLY_FLAG] = True
        return flags

    def narrows_replies(self, site: str, before: bool) -> bool:
        """The narrow grant matches nothing without the flag, so it comes after the flag and goes before it."""
        nodes = self._nodes[site]
        if any(node.flags is None for node in nodes):
            return before
        if not all(self.of(site, node).get(REPLY_FLAG) for node in nodes):
            return False
        in_force = all(not node.running or (node.flags or {}).get(REPLY_FLAG) for node in nodes)
        self.held_back |= not in_force
        return in_force

    def _all_reach(self, nodes: Iterable[ServerVersion], floor: Version) -> bool | None:
        """None if that depends on a version that is not known."""
        every = list(nodes)
        if any(node.version and node.version < floor for node in every):
            return False
        if any(node.running and node.running < floor for node in every):
            self.held_back = True
            return False
        return True if all(node.version for node in every) else None
