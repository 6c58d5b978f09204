"""What lies beside a snapshot, and whether a server can take it. The manifest is a stored format."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass

from ..jetstream import compare
from ..nats.schema import JSON
from ..nats.versions import OWN_ARCHIVES, Version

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
