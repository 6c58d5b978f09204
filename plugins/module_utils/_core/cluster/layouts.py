"""Warn of layouts that cannot survive the failure that they are meant for."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from ..topology.model import Link, Topology
from ..topology.objects import Address
from .state import majority


def warnings(topology: Topology, hand_written: Collection[str]) -> Iterator[str]:
    """A hand-written site may have more servers than its `hosts`, so its nodes are not counted."""
    for site in topology.sites.values():
        if len(site.hosts) == 2 and site.name not in hand_written:
            yield (
                f"{site.path}: a cluster of two nodes has no quorum once either stops, so it fails more often than "
                "one server. Add a third host."
            )
    for stream in topology.streams.values():
        if stream.config.get("num_replicas") == 2 and stream.managed and not stream.absent:
            yield (
                f"{stream.path_of('num_replicas')}: a stream with two replicas takes no messages once either of its "
                "nodes stops. Use 3."
            )
    for link in topology.present_links:
        if link.standby and link.origin.site == link.copy.site and link.origin.site not in hand_written:
            yield from _of_standby(topology, link)


def _of_standby(topology: Topology, link: Link) -> Iterator[str]:
    """The clusters of a supercluster share one meta group, and a failover needs its leader."""
    site = topology.sites[link.origin.site]
    primary = _cluster_of(topology, link.origin)
    if primary not in site.clusters or primary == _cluster_of(topology, link.copy):
        return
    left = len(site.hosts) - len(site.clusters[primary])
    if left < majority(len(site.hosts)):
        yield (
            f"{link.path}: without cluster {primary}, {left} of the {len(site.hosts)} nodes of {site.name} are left, "
            "which is no quorum. The standby then cannot be promoted. Add a third cluster, or keep the standby on a "
            "site of its own."
        )


def _cluster_of(topology: Topology, address: Address) -> str:
    return str((topology.streams[address].config.get("placement") or {}).get("cluster", ""))
