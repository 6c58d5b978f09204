"""Decide whether an older backup holds messages that its stream lost by a purge, a delete or a new life.

Such a generation may be the only copy of those messages, so it is never rotated out. When in doubt, it is kept.
"""

from __future__ import annotations

import base64
import itertools
import json
import re
from collections import deque
from collections.abc import Iterable, Mapping
from datetime import datetime, timezone
from typing import NamedTuple

from ..base import units
from ..jetstream import ownership
from ..jetstream.sequences import Sequences
from ..nats.schema import JSON
from . import backups
from .backups import Backup

DEFAULT_KEEP = 3
_ROLLUP = re.compile(rb"^Nats-Rollup: *((?i:sub|all))\r$", re.MULTILINE)
_TTL = re.compile(rb"^Nats-TTL: *(\S+)", re.MULTILINE)


class Envelope(NamedTuple):
    """A stored message without its payload. `time` is in nanoseconds, and `headers` is the raw block."""

    sequence: int
    time: int
    subject: bytes
    headers: bytes


def is_object_store(config: JSON) -> bool:
    return bool(config["name"].startswith("OBJ_") and config.get("allow_rollup_hdrs"))


def replaces_by_subject(config: JSON) -> bool:
    """Tell whether a new message can push an older one of its subject out, as in a bucket."""
    return bool(config.get("max_msgs_per_subject", -1) > 0 or config.get("allow_rollup_hdrs"))


def not_replaced(config: JSON, envelopes: Iterable[Envelope]) -> Sequences:
    """Find the messages that a stream is left with when it has stored these, which come in order."""
    limit = config.get("max_msgs_per_subject", -1)
    by_subject: dict[bytes, deque[int]] = {}
    for one in envelopes:
        rollup = _ROLLUP.search(one.headers) if config.get("allow_rollup_hdrs") else None
        if rollup and rollup[1].lower() == b"all":
            by_subject.clear()
        if rollup or one.subject not in by_subject:
            by_subject[one.subject] = deque(maxlen=limit if limit > 0 else None)
        by_subject[one.subject].append(one.sequence)
    return Sequences.of(sorted(itertools.chain.from_iterable(by_subject.values())))


def is_replacement(config: JSON, stored: JSON) -> bool:
    """Tell whether a stored message rolled its subject up with a new value, and not to purge a key or an object."""
    headers = base64.b64decode(stored.get("hdrs", ""))
    if b"Nats-Rollup:" not in headers or b"KV-Operation:" in headers:
        return False
    if not is_object_store(config):
        return True
    try:
        return not dict(json.loads(base64.b64decode(stored.get("data", "")))).get("deleted")
    except (ValueError, TypeError):
        return False


def is_other_life(old: Backup, snapshot: JSON) -> bool:
    """Tell whether the stream was recreated or put back since the old backup, other than from that very backup."""
    if old.state["last_seq"] > snapshot["state"]["last_seq"]:
        return True
    restored = ownership.restored(snapshot["info_after"])
    if restored and restored != ownership.restored({"config": old.config}):
        return restored.sha256 != old.sha256
    created = snapshot["info_after"]["created"]
    return bool(old.manifest.get("created", created) != created)


def is_ahead(other: Backup, snapshot: JSON) -> bool:
    """Tell whether a backup that another run made meanwhile reaches further into the same life of the stream."""
    is_same_life = other.manifest.get("created") == snapshot["info_after"]["created"]
    return bool(is_same_life and other.state["last_seq"] > snapshot["state"]["last_seq"])


def unexplained(old: Backup, snapshot: JSON, now: int) -> Sequences:
    """Find the old backup's messages that the snapshot lacks, less those that the streams' states account for."""
    config, live = snapshot["config"], snapshot["info_after"]["state"]
    lacking = backups.sequences_of(old).without(snapshot["sequences"])
    if not lacking or _were_consumed(old, snapshot, lacking):
        return Sequences()
    max_age = config.get("max_age", 0)
    if max_age and units.epoch_nanoseconds(old.state["last_ts"]) + max_age <= now:
        return Sequences()
    if _is_at_a_limit(config, live, now):
        return lacking.within(max(live["first_seq"], snapshot["state"]["first_seq"]), old.state["last_seq"])
    return lacking


def subjects_of_unexpired(config: JSON, envelopes: Iterable[Envelope], now: int) -> tuple[str, ...]:
    """List the subjects of those messages that are too young to have expired.

    The chunks of an object are left out, since they come and go with the message that describes the object.
    """
    subjects = {one.subject.decode(errors="replace") for one in envelopes if not _has_expired(config, one, now)}
    if is_object_store(config):
        subjects = {subject for subject in subjects if subject.split(".")[2:3] != ["C"]}
    return tuple(sorted(subjects))


def settled_deliveries(consumers: Mapping[str, JSON]) -> dict[str, int]:
    """Count, for each consumer, its deliveries that wait for no acknowledgement."""
    return {name: one["delivered"]["consumer_seq"] - one["num_ack_pending"] for name, one in consumers.items()}


def time_text(nanoseconds: int) -> str:
    seconds, fraction = divmod(nanoseconds, units.SECOND)
    return f"{datetime.fromtimestamp(seconds, timezone.utc):%Y-%m-%dT%H:%M:%S}.{fraction:09d}Z"


def _were_consumed(old: Backup, snapshot: JSON, lacking: Sequences) -> bool:
    """A purge moves a consumer's position as an acknowledgement does, but it does not count as a delivery."""
    retention = snapshot["config"]["retention"]
    if retention == "limits":
        return False
    deliveries = 0
    for name, consumer in snapshot["consumers_after"].items():
        count = consumer["delivered"]["consumer_seq"]
        earlier = old.manifest.get("settled_deliveries", {}).get(name, 0)
        deliveries += count - earlier if earlier <= count else count
    # An interest stream also drops new messages that no consumer wants, so there only the old ones are counted.
    removed = backups.removed_between(old.state, snapshot["state"])
    return deliveries >= (removed if retention == "workqueue" else min(removed, lacking.count))


def _is_at_a_limit(config: JSON, state: JSON, now: int) -> bool:
    """Tell whether a limit would by now have removed every message before the stream's first."""
    if not state["messages"]:
        return False
    max_age = config.get("max_age", 0)
    if max_age and now - units.epoch_nanoseconds(state["first_ts"]) >= max_age - max_age // 100:
        return True
    if config.get("discard") == "new":
        return False
    # A stream stays below max_bytes by up to the size of the message that it dropped last.
    room = max(2 * state["bytes"] // state["messages"], state["bytes"] // 20)
    return bool(0 < config["max_msgs"] <= state["messages"] or 0 < config["max_bytes"] <= state["bytes"] + room)


def _has_expired(config: JSON, envelope: Envelope, now: int) -> bool:
    lifetimes = [config.get("max_age", 0)]
    if config.get("allow_msg_ttl") and (found := _TTL.search(envelope.headers)):
        text = found[1].decode(errors="replace")
        try:
            lifetimes.append(int(text) * units.SECOND if text.isdecimal() else units.duration(text))
        except ValueError:
            # The server also takes "never", which outlasts max_age.
            return False
    return any(0 < lifetime <= now - envelope.time for lifetime in lifetimes)
