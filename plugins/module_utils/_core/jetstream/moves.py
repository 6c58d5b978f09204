"""Move a copy to other servers with its sources taken off, since a copy that moves while it reads loses messages.

Meanwhile a mark holds the sources, so that a run which is cut short leaves all that the next one needs.
"""

from __future__ import annotations

from ..base import codec
from ..nats.schema import JSON
from . import ownership, sources


def needs_detaching(info: JSON, after: JSON) -> bool:
    """A mirror moves safely as it is, and a stream that is only pinned to its present cluster does not move."""
    before, cluster = info["config"], info.get("cluster") or {}
    old, new = (config.get("placement") or {} for config in (before, after))
    stays = new.get("cluster") in (None, "", cluster.get("name")) and new.get("tags") in (None, [], old.get("tags"))
    return bool(before.get("sources") and cluster.get("name") and not stays)


def halfway(before: JSON, after: JSON) -> JSON | None:
    """The config to send first, if both placement and num_replicas change. The server takes only one at a time.

    The stream moves while it has fewer replicas, since only one of the two placements may have room for more.
    """
    if not after.get("placement") or after["placement"] == before.get("placement") or not scales(before, after):
        return None
    held_back = "num_replicas" if after["num_replicas"] > before["num_replicas"] else "placement"
    config = {**after, held_back: before.get(held_back)}
    return {key: value for key, value in config.items() if value is not None}


def scales(before: JSON, after: JSON) -> bool:
    return bool(before.get("num_replicas") != after.get("num_replicas"))


def is_under_way(info: JSON) -> bool:
    """Whether the cluster is still changing the stream's peers."""
    cluster = info.get("cluster") or {}
    return bool(cluster.get("desired")) or len(cluster.get("replicas") or ()) >= info["config"]["num_replicas"]


def is_cut_short(info: JSON) -> bool:
    return ownership.MOVING in ownership.metadata(info)


def detached(config: JSON) -> JSON:
    kept = {key: config.get(key) for key in ("sources", "subjects")}
    return ownership.with_marks(sources.with_only(config, []), {ownership.MOVING: codec.packed(kept)})


def as_if_attached(info: JSON) -> JSON:
    """A stream's info as a plan has to see it."""
    if not is_cut_short(info):
        return info
    kept = codec.unpacked(ownership.metadata(info)[ownership.MOVING])
    return {**info, "config": {key: value for key, value in {**info["config"], **kept}.items() if value is not None}}


def has_arrived(info: JSON) -> bool:
    """Whether it has a leader in its cluster, and its old replicas are gone."""
    cluster, wanted = info.get("cluster") or {}, (info["config"].get("placement") or {}).get("cluster")
    is_whole = len(cluster.get("replicas") or ()) + 1 == info["config"]["num_replicas"]
    return bool(
        cluster.get("leader") and is_whole and not cluster.get("desired") and wanted in (None, "", cluster["name"])
    )
