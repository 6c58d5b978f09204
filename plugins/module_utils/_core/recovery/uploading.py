"""Decide under which config a backup is uploaded, and which of its consumers have to be created afterwards."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator, Mapping

from ..jetstream import closing, ownership
from ..jetstream.snapshot import AccountSnapshot
from ..nats import quotas
from ..nats.schema import JSON
from ..nats.versions import OWN_ARCHIVES
from . import fillers
from .backups import Backup
from .carrying import Carried

# A server refuses stored messages that are over these limits, and wants room for max_bytes on top of the upload.
_NO_LIMITS = {"max_msgs": -1, "max_bytes": -1, "max_msg_size": -1, "discard_new_per_subject": False}
_CAN_BE_PADDED = {"sealed": False, "deny_purge": False, "no_ack": False}


def upload_config(config: JSON, backup: Backup, account: AccountSnapshot, old_state: JSON) -> JSON:
    """The config of a stream while it is filled: it takes no publishes, has room for all, and is marked as unfinished.

    `config` is the one that the stream gets afterwards, and `account` has the account's limits.
    """
    roomy = {**config, **_NO_LIMITS, **_CAN_BE_PADDED}
    if quotas.requires_max_bytes(account.account):
        needed = _most_bytes(backup)
        wanted = needed + fillers.batch_bytes(config["name"])
        allowed = quotas.most_for_one_stream(account.account, config)
        roomy["max_bytes"] = allowed if needed <= allowed < wanted and allowed else wanted
    mark = json.dumps({**old_state, "upload": backup.sha256})
    return ownership.with_marks(closing.shut(roomy), {ownership.RESTORING: mark, ownership.RESTORED: ""})


def room_faults(config: JSON, backup: Backup, account: AccountSnapshot) -> Iterator[str]:
    """Why the account cannot take the upload, even without the stream that it replaces. `account` has all streams."""
    name = config["name"]
    reserved = upload_config(config, backup, account, {})["max_bytes"]
    needed = max(reserved, backup.state["bytes"])
    if reserved > 0 and account.version < OWN_ARCHIVES:
        needed += backup.state["bytes"]
    if 0 < quotas.most_for_one_stream(account.account, config) < reserved:
        yield f"the upload needs {reserved} bytes, and the account allows one stream less. Raise that limit first."
    others = {other: info["config"] for other, info in account.streams.items() if other != name}
    if quotas.lacks_room(account.account, others, {**config, "max_bytes": needed}, account.version):
        yield f"the upload needs {needed} bytes, and the account's limit leaves less. Raise that limit first."


def consumers_to_create(backup: Backup, restored: Collection[str]) -> dict[str, Carried]:
    """The consumers that the manifest lists and the snapshot lacked. Each goes on after what it had acknowledged."""
    listed: Mapping[str, JSON] = backup.manifest.get("consumers", {})
    return {name: Carried(_position(one), one["config"]) for name, one in listed.items() if name not in restored}


def _most_bytes(backup: Backup) -> int:
    """A tar also holds what arrived while it was written. Unless its manifest lists sequences, its size omits that."""
    if backup.is_archive or "sequences" in backup.manifest:
        return int(backup.state["bytes"])
    return int(max(backup.state["bytes"], backup.config.get("max_bytes", -1)))


def _position(consumer: JSON) -> int:
    if consumer["config"].get("ack_policy") == "none":
        return int(consumer["delivered"])
    return int(max(consumer["ack_floor"], consumer["config"].get("opt_start_seq", 1) - 1))
