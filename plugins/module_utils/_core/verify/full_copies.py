"""Tell whether a copy refuses its origin's next message, and what to do about that."""

from __future__ import annotations

from ..base import units
from ..history.trail import Found, Lookup
from ..nats.copy_faults import SOURCE_HEADER_BYTES
from ..nats.schema import JSON
from .evidence import Evidence

# A source that is refused a message replaces its ephemeral consumer about every two seconds.
_RETRY_AGE = 3 * units.SECOND


def refuses_next(e: Evidence) -> bool:
    """Whether it is proved that the copy has discard: new, and no room for a message that waits for it."""
    watched = e.watched
    if not watched:
        return False
    if watched.full and (e.peeked.next_sequence or watched.lag):
        return True
    if watched.moved or not e.peeked.next_sequence:
        return False
    return e.subject_is_full or (watched.free_bytes is not None and watched.free_bytes < e.peeked.next_size)


def may_refuse_next(e: Evidence) -> bool:
    """Whether a limit of the copy could explain that it has not stored a message which was delivered to it."""
    config = (e.copy or {})["config"]
    state = (e.copy or {})["state"]
    if config.get("discard") != "new":
        return False
    has_most_messages = 0 < config.get("max_msgs", 0) <= state["messages"]
    average = state["bytes"] / max(state["messages"], 1)
    needed = max(2 * average, e.peeked.next_size + 2 * SOURCE_HEADER_BYTES)
    has_most_bytes = config.get("max_bytes", 0) > 0 and config["max_bytes"] - state["bytes"] < needed
    return bool(has_most_messages or has_most_bytes or e.subject_is_full)


def is_retrying(consumer: JSON) -> bool:
    """Whether a source's ephemeral consumer is so new that it may replace one whose message the copy refused.

    What such a consumer has delivered says nothing of what the copy has stored, whatever the copy's reason.
    """
    if consumer["config"].get("ack_policy") == "flow_control" or "ts" not in consumer:
        return False
    return units.epoch_nanoseconds(consumer["ts"]) - units.epoch_nanoseconds(consumer["created"]) < _RETRY_AGE


def subject_lookup(e: Evidence) -> Lookup | None:
    """Ask what the copy holds under the next message's subject. Return None if no limit makes that matter."""
    config = e.copy["config"] if e.copy else {}
    if not (config.get("discard_new_per_subject") and e.peeked.next_subject):
        return None
    transforms = (e.source or {}).get("subject_transforms") or ()
    if config.get("subject_transform") or any(one.get("dest") for one in transforms):
        return None
    return Lookup(config["name"], filters=(e.peeked.next_subject,), filtered_sequences=(1,), wants_count=True)


def is_subject_full(e: Evidence, found: Found) -> bool:
    """Judge the answer to `subject_lookup`. A message that the copy already holds is a duplicate, and needs no room."""
    (oldest,) = found.filtered_messages
    is_duplicate = oldest and oldest.has_id and oldest.digest == e.peeked.next_digest
    return not is_duplicate and (found.count or 0) >= (e.copy or {})["config"]["max_msgs_per_subject"] > 0


def advice(e: Evidence) -> str:
    """Tell the user how to get a full copy going again."""
    make_room = e.without_room.way_out if e.without_room else "Raise its limits."
    if not e.ends.is_mirror:
        return make_room
    anew = (
        f"{make_room} That is not enough, since a mirror can pass over what it has refused. So back it up if you "
        f"need what its origin no longer has, delete {e.ends.link.copy}, and run deploy."
    )
    if e.ends.link.standby:
        return anew
    return f"{anew} Or keep it with mode: source and allow: [recopy], which doubles what both ends hold."
