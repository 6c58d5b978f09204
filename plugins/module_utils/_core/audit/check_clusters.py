"""The check for a JetStream cluster that has only one server."""

from __future__ import annotations

from collections.abc import Iterator

from .findings import Finding, finding
from .network import Network
from .outline import Outline


def check_cluster(network: Network, config: Outline) -> Iterator[Finding]:
    """Other servers may route to one that names only itself, so this is no more than a warning."""
    if not config.routes_to_itself:
        return
    # A server that names no cluster can be given the name on its command line.
    others = (other for other in network.configs.values() if other is not config and other.cluster_port)
    if any(not other.cluster or not config.cluster or other.cluster == config.cluster for other in others):
        return
    message = (
        "This server's routes name only itself, and no other config that was read is in its cluster. JetStream in a "
        "cluster needs at least two servers to elect a leader. On one alone, every request fails with error 10008."
    )
    fix = "For a single server, delete the cluster block. Otherwise list the other servers under routes."
    yield finding("cluster_of_one", config.routes_to_itself, "", message, fix)
