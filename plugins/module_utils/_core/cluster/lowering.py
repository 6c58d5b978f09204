"""Refuse to lower a stream's replicas while the server could keep the one on a node that the topology lacks."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from ..base.errors import Problems, listing
from ..jetstream.snapshot import AccountSnapshot
from ..topology.model import Topology
from ..topology.objects import Place
from .state import peer_id


def check(
    topology: Topology,
    live: Mapping[Place, AccountSnapshot],
    servers: Mapping[str, Collection[str]],
    problems: Problems,
) -> None:
    """`servers` has, by site, the servers that may keep a replica. The server itself chooses which replicas stay."""
    for address, stream in topology.streams.items():
        info = live[address.place].streams.get(address.name) if address.place in live else None
        wanted = stream.config.get("num_replicas")
        if not (info and wanted and stream.managed and address.site in servers) or stream.absent:
            continue
        if wanted >= info["config"]["num_replicas"]:
            continue
        cluster = info.get("cluster") or {}
        ids = {replica["peer"]: replica["name"] for replica in cluster.get("replicas") or ()}
        if leader := cluster.get("leader"):
            ids[peer_id(leader)] = leader
        allowed = {*servers[address.site], *map(peer_id, servers[address.site])}
        if strays := sorted(name for one, name in ids.items() if one not in allowed):
            problems.add(stream.path_of("num_replicas"), refusal(address.site, strays))


def refusal(site: str, strays: list[str]) -> str:
    names = listing(strays)
    return (
        f"with fewer replicas, the server might keep the one on {names}, which is not among the hosts of {site}. Add "
        "it to the site's hosts, or to its retired, and run deploy."
    )
