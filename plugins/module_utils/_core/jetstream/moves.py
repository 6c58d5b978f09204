"""Move a copy to other servers with its sources taken off, since a copy that moves while it reads loses messages.

Meanwhile a mark holds the sources, so that a run which is cut short leaves all that the next one needs.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator

from ..base import codec, units
from ..nats.schema import JSON
from ..nats.versions import EMPTY_REPLICAS_WAIT, Version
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


def is_placed_anew(info: JSON, after: JSON) -> bool:
    return bool((info.get("cluster") or {}).get("name")) and info["config"].get("placement") != after.get("placement")


def costs_of_detaching(config: JSON, interest_origins: Collection[str]) -> Iterator[tuple[str, str]]:
    """Yield each consent that taking off a copy's sources needs, with what it costs.

    A source without a durable of ours has nothing at its origin that outlasts the move.
    """
    names = {source["name"] for source in config["sources"] if not sources.durable_of(source)}
    detaches = "detaches this copy's sources while it moves"
    if names.intersection(interest_origins):
        cost = f"{detaches}, and without consumer: durable an interest origin drops what arrives meanwhile"
        yield "message_loss", cost
    if names and config["retention"] != "limits":
        yield "recopy", f"{detaches}. It drops what has been read, so without consumer: durable they may start over"


def risk(info: JSON, after: JSON, version: Version) -> str:
    """Warn of a new placement with which an older server can lose the stream. It is empty for any other change."""
    if not (after.get("placement") and is_placed_anew(info, after)):
        return ""
    has_one_replica = 1 in (info["config"]["num_replicas"], after["num_replicas"])
    return risk_to_only_replica(version) if has_one_replica and info["state"]["messages"] else ""


def risk_to_only_replica(version: Version) -> str:
    if version >= EMPTY_REPLICAS_WAIT:
        return ""
    return (
        f"before {EMPTY_REPLICAS_WAIT.floor}, a busy server can lose a stream's messages while it moves its only "
        f"replica, and this one runs {version}. Run backup first, or upgrade. A playbook saves the stream "
        "by itself while nats_backup_dir is set."
    )


def loss(before: JSON, after: JSON) -> str:
    """Say what a stream has lost in a move, from its infos before and after. It is empty if it has lost nothing.

    A server can drop the old replica before the new one has its messages. The stream's numbering then starts over, so
    either its last sequence has gone back, or publishers have filled the old sequences with new messages.
    """
    old, new = before["state"], after["state"]
    if new["last_seq"] < old["last_seq"]:
        now = f"now ends at {new['last_seq']}"
    elif _has_reused_sequences(old, new):
        now = f"now has a newer message at sequence {new['first_seq']}"
    else:
        return ""
    return (
        f"the server has lost messages while it moved this stream. It held {old['messages']} up to sequence "
        f"{old['last_seq']}, and {now}. Stop its publishers, and restore it from a backup."
    )


def _has_reused_sequences(old: JSON, new: JSON) -> bool:
    if not (old["messages"] and new["messages"]) or new["first_seq"] > old["last_seq"]:
        return False
    # A clock that was set back leaves the first message with a later time than the last.
    newest_before = max(units.epoch_nanoseconds(old["first_ts"]), units.epoch_nanoseconds(old["last_ts"]))
    return units.epoch_nanoseconds(new["first_ts"]) > newest_before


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
