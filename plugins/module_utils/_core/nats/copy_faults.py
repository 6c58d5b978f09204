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
_LIFT_THE_LIMIT = "Remove the limit, or use discard: old if the copy may drop its oldest messages"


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
    """Say how a mirror, or an older source, may pass over a message that is too large for its stream."""
    if not can_be_too_large(origin, copy):
        return ""
    waits = version >= versions.SOURCES_WAIT_AT_A_REFUSED_MESSAGE
    if not copy.get("mirror") and not waits:
        return (
            f"a message of {name} can be over this stream's max_msg_size. On {version}, the source may then pass over "
            f"it and store the next ones twice. Keep this limit {SOURCE_HEADER_BYTES} bytes above the origin's, or "
            f"upgrade to {versions.SOURCES_WAIT_AT_A_REFUSED_MESSAGE}."
        )
    # On those newer servers, a replicated mirror stores a message of any size.
    if copy.get("mirror") and not (waits and _is_replicated(copy)):
        return (
            f"a message of {name} can be over this mirror's max_msg_size, and nats-server may then pass over it. "
            f"Remove this limit, or give {name} a max_msg_size that is no higher."
        )
    return ""


def start_fault(source: JSON, version: Version) -> str:
    """Say how an older server can pass over the first message of a source that is attached at a sequence."""
    if version >= versions.SOURCES_KEEP_THEIR_START or source.get("opt_start_seq", 1) <= 1:
        return ""
    return (
        f"on {version}, its source passes over message {source['opt_start_seq']} if it reconnects before that has "
        "arrived. Restart neither end until then, and run verify afterwards."
    )


def can_be_too_large(origin: JSON, copy: JSON) -> bool:
    """Whether the origin takes messages that are over the copy's max_msg_size."""
    limit = copy.get("max_msg_size", -1)
    header = 0 if copy.get("mirror") else SOURCE_HEADER_BYTES
    return bool(limit > 0 and not 0 < origin.get("max_msg_size", -1) <= limit - header)


def drops_what_is_copied(origin: JSON) -> bool:
    """Whether an origin drops a message once it is acknowledged, as workqueue and interest streams do."""
    return bool(origin.get("retention", "limits") != "limits")


def refusing_limits(origin: JSON, copy: JSON) -> list[str]:
    """List the limits at which a copy with discard: new refuses messages that its origin still takes."""
    return [key for key in _discard_new_limits(copy) if not _origin_fills_first(origin, copy, key)]


def full_mirror_fault(name: str, origin: JSON, mirror: JSON) -> str:
    """Say how a mirror with discard: new can fill up before its origin does. A full mirror passes over messages."""
    limits = refusing_limits(origin, mirror)
    if not mirror.get("mirror") or not limits:
        return ""
    key = limits[0]
    refuses = f"with discard: new, this mirror refuses messages at its {key} while {name} still takes them."
    if drops_what_is_copied(origin):
        return (
            f"{refuses} nats-server then acknowledges those messages without storing them, and the origin drops them. "
            f"{_LIFT_THE_LIMIT}."
        )
    same_rule = "discard_new_per_subject" if key == "max_msgs_per_subject" else "discard: new"
    return (
        f"{refuses} nats-server can then pass over those messages, and store later ones twice. Use discard: old, or "
        f"give {name} {same_rule} and a {key} that is no higher, and keep messages here no longer than there."
    )


def full_source_fault(name: str, origin: JSON, copy: JSON, version: Version, has_durable: bool) -> str:
    """Say how a source can pass over the messages that its stream refuses. `name` is that of the copy.

    A source that is refused a message asks for it again every two seconds. If it reads through a durable, each request
    is a race: should the origin deliver before it answers, the source takes the position after that delivery for its
    own. On a workqueue or interest origin, the server makes a durable where the link has none.
    """
    is_for_good = drops_what_is_copied(origin)
    if limits := refusing_limits(origin, copy):
        refuses = f"with discard: new, {name} refuses messages at its {limits[0]}"
        lift = _LIFT_THE_LIMIT
    elif can_be_too_large(origin, copy) and version >= versions.SOURCES_WAIT_AT_A_REFUSED_MESSAGE:
        refuses = f"{name} refuses messages over its max_msg_size"
        lift = f"Keep that limit {SOURCE_HEADER_BYTES} bytes above the origin's"
    else:
        return ""
    if is_for_good:
        return f"{refuses}. While it does, the source can pass over some, which the origin then drops. {lift}."
    if has_durable:
        return (
            f"{refuses}. While it does, a source with a durable can pass over some. {lift}. Or give the link "
            "consumer: ephemeral."
        )
    if version < versions.SOURCES_WAIT_AT_A_REFUSED_MESSAGE:
        return (
            f"{refuses}. On {version}, the source can then pass over them, or store later ones twice. {lift}. Or "
            f"upgrade to {versions.SOURCES_WAIT_AT_A_REFUSED_MESSAGE}."
        )
    return ""


def may_pass_over(origin: JSON, copy: JSON, version: Version, has_durable: bool) -> bool:
    """Whether a copy has any setting with which it refuses messages and can then pass over them."""
    if copy.get("mirror"):
        return bool(full_mirror_fault("", origin, copy) or size_fault("", origin, copy, version))
    return bool(full_source_fault("", origin, copy, version, has_durable) or size_fault("", origin, copy, version))


def is_renumbered(stored_at: int, origin_times: Mapping[int, int], sequence: int) -> bool:
    """Tell whether a mirror holds a later message of its origin under this sequence, as a full mirror may.

    A mirror keeps each message's time, which is `stored_at`. `origin_times` has the origin's times, by sequence.
    """
    later = [time for number, time in origin_times.items() if number > sequence]
    return bool(later) and stored_at != origin_times.get(sequence) and stored_at >= min(later)


def _discard_new_limits(config: JSON) -> list[str]:
    """List the limits at which a stream refuses new messages instead of dropping old ones."""
    if config.get("discard") != "new":
        return []
    keys = ["max_msgs", "max_bytes"]
    if config.get("discard_new_per_subject"):
        keys.append("max_msgs_per_subject")
    return [key for key in keys if config.get(key, -1) > 0]


def _origin_fills_first(origin: JSON, copy: JSON, key: str) -> bool:
    """Whether the origin refuses its publishers at this limit before the copy has to refuse the origin."""
    if key not in _discard_new_limits(origin) or origin[key] > copy[key] or drops_what_is_copied(origin):
        return False
    # What the origin drops makes room there, and none in a copy that keeps it for longer.
    for other in ("max_age", "max_msgs_per_subject"):
        if origin.get(other, 0) > 0 and not 0 < copy.get(other, 0) <= origin[other]:
            return False
    if copy.get("mirror"):
        return True
    # A source's header takes room too, and so do the messages of other sources.
    return key != "max_bytes" and len(copy.get("sources") or ()) <= 1


def _is_replicated(config: JSON) -> bool:
    return bool(config.get("num_replicas", 1) > 1)
