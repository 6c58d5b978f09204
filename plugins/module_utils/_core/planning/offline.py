"""What can be said against a topology's streams and consumers without asking a server."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from ..base.errors import Problems
from ..jetstream.snapshot import AccountSnapshot
from ..nats.versions import NEWEST_RELEASE
from ..topology.model import Topology
from ..topology.objects import Place, Stream
from .bucket_copies import BucketCopies
from .plan import JetStreamPlan
from .topology_planner import TopologyPlanner


def check_replicas(topology: Topology, hand_written: Collection[str], problems: Problems) -> None:
    """A hand-written site may have more servers than its `hosts`, so it is not checked."""
    for stream in topology.streams.values():
        site = topology.sites[stream.address.site]
        if site.name in hand_written or not site.hosts or stream.absent:
            continue
        cluster = (stream.config.get("placement") or {}).get("cluster")
        largest = max(site.clusters.values(), key=len, default=site.hosts)
        where = f"cluster {cluster}" if cluster in site.clusters else f"site {site.name}"
        if (size := len(site.clusters.get(cluster or "", largest))) < stream.config.get("num_replicas", 1):
            problems.add(f"{stream.path}.num_replicas", f"{where} has too few hosts. Use at most {size}.")


def plan_for_empty_servers(topology: Topology) -> JetStreamPlan:
    """Each site is taken to be a cluster that runs its declared version, or else the newest release."""
    empty = {
        Place(site.name, account): AccountSnapshot(site.version or NEWEST_RELEASE, clustered=True, domain=site.domain)
        for site in topology.sites.values()
        if not site.retired
        for account in site.accounts
    }
    streams = {address: _as_first_created(stream) for address, stream in topology.streams.items()}
    plan = TopologyPlanner(replace(topology, streams=streams), empty, topology.sites).plan
    plan.warnings += BucketCopies(topology, empty).warnings()
    return plan


def _as_first_created(stream: Stream) -> Stream:
    """Someone else has created an unmanaged stream, and a stream is sealed only later."""
    return replace(stream, managed=True, config={key: one for key, one in stream.config.items() if key != "sealed"})
