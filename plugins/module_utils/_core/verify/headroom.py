"""Warn of a backlog that nears one of its origin's limits, while there is still time."""

from __future__ import annotations

from collections.abc import Iterator

from ..base import units
from .evidence import Evidence

_NEAR = 0.75


def headroom_warnings(e: Evidence, behind: int | None) -> Iterator[str]:
    """Limits drop the oldest message first, so the backlog is all that is stored from the first unread one on."""
    count, since = _backlog(e) if behind != 0 else (0, 0)
    if not (e.origin and e.ends.origin_account and count):
        return
    config, state = e.origin["config"], e.origin["state"]
    then = "publishers are refused" if config["discard"] == "new" else "unread messages are dropped"
    size = state["bytes"] * count // state["messages"]
    if count >= _NEAR * config["max_msgs"] > 0:
        room = max(config["max_msgs"] - count, 0)
        yield f"The backlog nears the max_msgs of {e.ends.link.origin}: after {room} more messages, {then}."
    if size >= _NEAR * config["max_bytes"] > 0:
        kibibytes = max(config["max_bytes"] - size, 0) // 1024
        yield f"The backlog nears the max_bytes of {e.ends.link.origin}: after about {kibibytes:,} KiB more, {then}."
    if since and (age := e.ends.origin_account.now - since) >= _NEAR * config["max_age"] > 0:
        left = units.duration_text(max(config["max_age"] - age, 0) // units.SECOND * units.SECOND)
        yield f"The backlog nears the max_age of {e.ends.link.origin}: its oldest message is dropped in {left}."


def _backlog(e: Evidence) -> tuple[int, int]:
    """How many messages it has, and the time of the first if that is known."""
    state = e.origin["state"] if e.origin else {}
    if not state.get("messages"):
        return 0, 0
    if e.watched and e.watched.position is not None and e.peeked.next_sequence:
        span = max(state["last_seq"] - e.peeked.next_sequence + 1, 1)
        return min(span, state["messages"]), e.peeked.next_time
    # Of a copy that cannot be asked, its durable still tells.
    count = min(e.consumer["num_pending"] + e.consumer["num_ack_pending"], state["messages"]) if e.consumer else 0
    return count, units.epoch_nanoseconds(state["first_ts"]) if count == state["messages"] else 0
