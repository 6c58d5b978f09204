"""How full stores, disks and accounts are, and whether that is why a copy refuses its next message."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from ..base.units import rounded_size_text
from ..cluster.state import SiteState
from ..nats import versions
from ..nats.copy_faults import SOURCE_HEADER_BYTES
from ..nats.schema import JSON
from ..nats.versions import Version
from ..topology.objects import Place

DEFAULT_WARNING_PERCENT = 80
# Each kind of storage, with the word that the API's answers have for it.
_KINDS = {"file": "storage", "memory": "memory"}
_WAYS_OUT = {
    "server": "Raise jetstream.max_{storage}_store in its nats_server_settings, or lower its streams' limits.",
    "account": "Raise the account's jetstream limits, or lower its streams' limits.",
    "disk": "Free some space. A server whose disk has been full needs a restart too.",
}


class Usage(NamedTuple):
    """One entry of the report's `storage`. `kind` is server, disk or account, and a `limit` of None is no limit."""

    site: str
    kind: str
    name: str
    storage: str
    used: int
    reserved: int
    limit: int | None
    # For an account with tiers, such as R3. Its figures are then for one replica.
    tier: str = ""

    @property
    def label(self) -> str:
        if self.kind == "disk":
            return f"the disk of {self.name}"
        owner = f"account {self.site}/{self.name}" if self.kind == "account" else f"server {self.name}"
        return f"the {self.storage} storage of {owner}" + (f" in tier {self.tier}" if self.tier else "")

    @property
    def way_out(self) -> str:
        return _WAYS_OUT[self.kind].format(storage=self.storage)

    def describe(self) -> str:
        return f"{rounded_size_text(self.used)} of {rounded_size_text(self.limit or 0)}"


def of_servers(site: str, state: SiteState) -> Iterator[Usage]:
    for node in state.nodes.values():
        for storage in _KINDS:
            store = node.store(storage)
            yield Usage(site, "server", node.name, storage, store.used, store.reserved, max(store.limit, 0))


def of_disk(site: str, host: str, used: int, free: int) -> Usage:
    """The limit leaves out the blocks that a file system keeps for root, since the server cannot have those."""
    return Usage(site, "disk", host, "file", used, 0, used + free)


def of_account(place: Place, info: JSON, version: Version) -> Iterator[Usage]:
    """Read an account's info. Its usage counts every replica, while a tier's limit is for one."""
    for tier, part in sorted((info.get("tiers") or {"": info}).items()):
        if "limits" not in part:
            continue
        replicas = int(tier[1:]) if tier[1:].isdigit() else 1
        for storage, key in _KINDS.items():
            used = part.get(key, 0) // replicas
            reserved = part.get(f"reserved_{key}", 0)
            limit = _limit(part["limits"], key, version)
            yield Usage(place.site, "account", place.account, storage, used, reserved, limit, tier)


def _limit(limits: JSON, key: str, version: Version) -> int | None:
    in_force = [limits[f"max_{key}"]] if limits.get(f"max_{key}", -1) >= 0 else []
    if version < versions.STREAM_LIMIT_IS_FOR_ONE_STREAM and limits.get(f"{key}_max_stream_bytes", -1) > 0:
        in_force.append(limits[f"{key}_max_stream_bytes"])
    return min(in_force, default=None)


def warning(usage: Usage, percent: int) -> str:
    """Warn of a limit of which at least this share is used. The text is empty for any other."""
    if not usage.limit or usage.used * 100 < usage.limit * percent:
        return ""
    label = usage.label[0].upper() + usage.label[1:]
    then = "Once it is full, publishers are refused, and copies can lose messages."
    return f"{label} is {usage.used * 100 // usage.limit}% full ({usage.describe()}). {then} {usage.way_out}"


def without_room(usages: list[Usage], copy: Place, info: JSON, message_size: int) -> Usage | None:
    """Find the account or the store that has no room for a copy's next message. `info` is the copy's."""
    config = info["config"]
    cluster = info.get("cluster") or {}
    nodes = {cluster.get("leader"), *(replica["name"] for replica in cluster.get("replicas") or ())}
    servers = {usage.name for usage in usages if (usage.site, usage.kind) == (copy.site, "server")}
    replicas = config.get("num_replicas") or 1
    for usage in usages:
        if (usage.site, usage.storage) != (copy.site, config["storage"]) or usage.limit is None:
            continue
        if usage.kind == "account":
            applies = usage.name == copy.account and usage.tier in ("", f"R{replicas}")
        else:
            applies = usage.name in nodes or len(servers) == 1
        copies = replicas if usage.kind == "account" and not usage.tier else 1
        if applies and usage.used + (message_size + SOURCE_HEADER_BYTES) * copies > usage.limit:
            return usage
    return None
