"""What lies beside a snapshot, and whether a server can take it. The manifest is a stored format."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass

from ..jetstream import compare
from ..jetstream.sequences import Sequences
from ..nats.schema import JSON
from ..nats.versions import OWN_ARCHIVES, Version, removes_acknowledged_during_snapshots

FORMAT = 1
# The first two are the files of `nats stream backup`.
DATA, DESCRIPTION, MANIFEST = "stream.tar.s2", "backup.json", "leafwright.json"
ARCHIVE_MAGIC = b"NATSARC"


@dataclass(frozen=True)
class Backup:
    directory: str
    config: JSON
    state: JSON
    sha256: str
    # Whether the file is in the format that came with 2.15, and whether a manifest vouches for its checksum.
    is_archive: bool
    is_checked: bool
    manifest: JSON


def fingerprint(info: JSON, consumers: Mapping[str, JSON]) -> str:
    """It stays the same for as long as a new snapshot would hold nothing new."""
    state = [info["state"].get(key) for key in ("first_seq", "last_seq", "messages", "bytes")]
    durables = {
        name: [
            compare.normal(one["config"]),
            one["delivered"]["consumer_seq"],
            one["ack_floor"]["stream_seq"],
            one["num_ack_pending"],
        ]
        for name, one in consumers.items()
        if one["config"].get("durable_name")
    }
    content = json.dumps([info["created"], compare.normal(info["config"]), state, durables], sort_keys=True)
    return hashlib.sha256(content.encode()).hexdigest()


def is_current(backup: Backup, info: JSON, consumers: Mapping[str, JSON]) -> bool:
    """Tell whether a new backup would hold nothing new."""
    # A snapshot may lack a consumer with fewer replicas than its stream, and an older manifest does not make up for it.
    replicas = info["config"]["num_replicas"]
    may_lack_one = any(0 < one["config"].get("num_replicas", 0) < replicas for one in consumers.values())
    if may_lack_one and "consumers" not in backup.manifest:
        return False
    return backup.manifest.get("fingerprint") == fingerprint(info, consumers)


def positions(consumers: Mapping[str, JSON]) -> JSON:
    """Describe each durable consumer for the manifest, so that a restore can create one that the snapshot lacks."""
    return {
        name: {
            "config": one["config"],
            "delivered": one["delivered"]["stream_seq"],
            "ack_floor": one["ack_floor"]["stream_seq"],
        }
        for name, one in consumers.items()
        if one["config"].get("durable_name")
    }


def sequences_text(sequences: Sequences) -> str:
    return " ".join(f"{first}-{last}" for first, last in sequences.ranges)


def sequences_of(backup: Backup) -> Sequences:
    """List a backup's messages. If its manifest does not, every sequence from its first to its last counts."""
    if "sequences" not in backup.manifest:
        state = backup.state
        return Sequences.between(state["first_seq"], state["last_seq"]) if state["messages"] else Sequences()
    ranges = (text.split("-") for text in backup.manifest["sequences"].split())
    return Sequences(tuple((int(first), int(last)) for first, last in ranges))


def removed_between(earlier: JSON, later: JSON) -> int:
    """Count the messages that a stream has removed between two of its states."""
    return int(earlier["messages"] + later["last_seq"] - earlier["last_seq"] - later["messages"])


def may_have_left_acknowledged(snapshot: JSON, version: Version) -> bool:
    """Tell whether the server may have failed to remove messages that were acknowledged during this snapshot."""
    if snapshot["config"]["retention"] == "limits" or removes_acknowledged_during_snapshots(version):
        return False
    before, state = snapshot["consumers_before"], snapshot["info_after"]["state"]
    for name, consumer in snapshot["consumers_after"].items():
        floor = consumer["ack_floor"]["stream_seq"]
        has_moved = name not in before or before[name]["ack_floor"]["stream_seq"] < floor
        if has_moved and state["messages"] and state["first_seq"] <= floor:
            return True
    return False


def cannot_write(stream: str, directory: str, error: OSError) -> str:
    return (
        f"the backup of {stream} could not be written to {directory}: {error.strerror or error}. Check the room and "
        "the permissions there. Earlier backups stay as they are."
    )


def snapshot_fault(info: JSON, version: Version) -> str:
    if info["config"]["storage"] == "memory" and version < OWN_ARCHIVES:
        return f"a memory stream can be backed up from nats-server {OWN_ARCHIVES.floor}, but its server runs {version}"
    return ""


def restore_fault(backup: Backup, name: str, version: Version) -> str:
    made_by = backup.manifest.get("server_version")
    if backup.is_archive and version < OWN_ARCHIVES:
        return (
            f"the backup was made by nats-server {made_by or f'{OWN_ARCHIVES.floor} or later'}, and {version} cannot "
            "read it. Upgrade the server first."
        )
    if backup.config["name"] != name and version < OWN_ARCHIVES:
        return (
            f"the backup is of stream {backup.config['name']}, and only from {OWN_ARCHIVES.floor} does a server "
            "restore it under another name. Keep the name, or upgrade."
        )
    return ""
