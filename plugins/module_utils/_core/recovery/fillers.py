"""The room that fillers take: the empty messages that move a stream's sequence on, or make it remember an id."""

from __future__ import annotations

from collections.abc import Iterable

from ..nats.schema import JSON
from ..topology import derived_names

# How many fillers are stored before they are purged again.
BATCH = 1000
# The most that the server stores for a filler besides its subject and its id: the record, a header and a counter.
_BYTES_EACH = 100


def batch_bytes(stream: str) -> int:
    return BATCH * _bytes_of_one(stream)


def with_room_for_ids(config: JSON, ids: Iterable[str]) -> JSON:
    """The config under which a filler for each of these ids pushes no other message out."""
    max_bytes = -1
    if config.get("max_bytes", 0) > 0:
        max_bytes = config["max_bytes"] + sum(_bytes_of_one(config["name"]) + len(one.encode()) for one in ids)
    return {**config, "max_msgs": -1, "max_bytes": max_bytes, "discard_new_per_subject": False}


def next_batch(info: JSON, lacking: int) -> int:
    """Count the fillers that the stream can take at once without dropping a message. There may be room for none."""
    config = info["config"]
    if config["max_bytes"] <= 0:
        return min(lacking, BATCH)
    room = max(config["max_bytes"] - info["state"]["bytes"], 0)
    return int(min(lacking, BATCH, room // _bytes_of_one(config["name"])))


def _bytes_of_one(stream: str) -> int:
    return _BYTES_EACH + len(derived_names.idle_subject(stream).encode())
