"""Copies that the server accepts, but that stall or give clients wrong answers."""

from __future__ import annotations

from collections.abc import Mapping

from ..base import units
from . import versions
from .schema import JSON
from .versions import Version

# The most that a source's header adds to a message, with names and subjects of ordinary lengths.
SOURCE_HEADER_BYTES = 256
# The inactive_threshold of the consumer that the server makes for a source or a mirror.
_SOURCE_IDLE_TIME = 10 * units.SECOND
# The settings with which an origin stores messages that carry a Nats-Rollup header.
_ROLLS_UP = ("allow_rollup_hdrs", "allow_msg_schedules", "subject_delete_marker_ttl")


def direct_get_fault(mirror: JSON, origin: JSON) -> str:
    """Inside one account, the server has a mirror answer a share of its origin's direct gets, whatever it holds."""
    if mirror.get("external") or not origin.get("allow_direct"):
        return ""
    transforms = mirror.get("subject_transforms") or [{"src": mirror.get("filter_subject")}]
    whole = {">", *origin["subjects"]} if len(origin.get("subjects") or ()) == 1 else {">"}
    if any(one.get("dest") not in (None, "", one.get("src")) for one in transforms):
        difference = "under other subjects"
    elif not any((one.get("src") or ">") in whole for one in transforms):
        difference = "only in part"
    elif mirror.get("opt_start_seq", 0) > 1 or mirror.get("opt_start_time"):
        difference = "only from its start position on"
    else:
        return ""
    return (
        f"in one account, a mirror answers some of the direct gets for {mirror['name']}. This one holds its messages "
        f"{difference}, so clients of the origin would not find them."
    )


def header_fault(name: str, origin: JSON, copy: JSON, version: Version) -> str:
    """An older copy refuses a header that its own settings do not allow, and stays at that message for good."""
    if version >= versions.COPIES_TAKE_ANY_HEADER:
        return ""
    stalls = f"which stall a copy on {version}. Upgrade the copy's server to {versions.COPIES_TAKE_ANY_HEADER.floor}"
    if origin.get("allow_msg_schedules") and version >= versions.MESSAGE_SCHEDULES:
        return f"{name} accepts scheduled messages, {stalls}."
    if any(map(origin.get, _ROLLS_UP)) and not copy.get("allow_rollup_hdrs"):
        return (
            f"{name} accepts rollups, such as the purge of a key, {stalls}, or give the copy allow_rollup_hdrs: true, "
            "with which a rollup deletes the copy's earlier messages too."
        )
    return ""


def consumer_limit_fault(origin: JSON) -> str:
    """Why the origin refuses the ephemeral consumer that the server makes for a source or a mirror."""
    limits = origin.get("consumer_limits") or {}
    if limits.get("max_ack_pending", 0) > 0:
        return "the server's consumer for a copy acknowledges nothing, so max_ack_pending shuts it out (error 10082)"
    if 0 < limits.get("inactive_threshold", 0) < _SOURCE_IDLE_TIME:
        needed = units.duration_text(_SOURCE_IDLE_TIME)
        return f"the server's consumer for a copy needs an inactive_threshold of at least {needed} (error 10153)"
    return ""


def size_fault(name: str, origin: JSON, copy: JSON, version: Version) -> str:
    """An older source may pass over a message that is too large for its stream, and then go back to just after it."""
    limit = copy.get("max_msg_size", -1)
    if version >= versions.SOURCES_WAIT_AT_A_REFUSED_MESSAGE or copy.get("mirror") or limit <= 0:
        return ""
    if 0 < origin.get("max_msg_size", -1) <= limit - SOURCE_HEADER_BYTES:
        return ""
    return (
        f"a message of {name} can be over this stream's max_msg_size. On {version}, the source may then pass over it "
        f"and store the next ones twice. Keep this limit {SOURCE_HEADER_BYTES} bytes above the origin's, or upgrade to "
        f"{versions.SOURCES_WAIT_AT_A_REFUSED_MESSAGE}."
    )


def full_mirror_fault(name: str, origin: JSON, mirror: JSON) -> str:
    """Say how a mirror with discard: new can fill up before its origin does. A full mirror passes over messages."""
    if not mirror.get("mirror") or mirror.get("discard") != "new":
        return ""
    limits = ["max_msgs", "max_bytes"]
    if mirror.get("discard_new_per_subject"):
        limits.append("max_msgs_per_subject")
    for key in limits:
        limit = mirror.get(key, -1)
        origin_fills_first = origin.get("discard") == "new" and 0 < origin.get(key, -1) <= limit
        if limit > 0 and not origin_fills_first:
            return (
                f"with discard: new, this mirror refuses messages at its {key} while {name} still takes them. "
                "nats-server can then pass over those messages, and store later ones twice. Use discard: old, or "
                f"give {name} discard: new and a {key} that is no higher."
            )
    return ""


def is_renumbered(stored_at: int, origin_times: Mapping[int, int], sequence: int) -> bool:
    """Tell whether a mirror holds a later message of its origin under this sequence, as a full mirror may.

    A mirror keeps each message's time, which is `stored_at`. `origin_times` has the origin's times, by sequence.
    """
    later = [time for number, time in origin_times.items() if number > sequence]
    return bool(later) and stored_at != origin_times.get(sequence) and stored_at >= min(later)
