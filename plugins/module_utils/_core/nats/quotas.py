"""An account's JetStream limits, and whether its streams will fit them."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from ..base import units
from .schema import JSON

# The keys of a stream that decide what it takes of its account's limits.
CLAIMS = ("storage", "max_bytes", "num_replicas")
_TOTALS = ("max_memory", "max_storage", "max_streams")
# Each limit as the API names it, with its spellings in a config.
SPELLINGS = {
    "max_memory": ("max_memory", "max_mem", "mem", "memory"),
    "max_storage": ("max_store", "max_file", "max_disk", "store", "disk"),
    "max_streams": ("max_streams", "streams"),
    "memory_max_stream_bytes": ("mem_max_stream_bytes", "memory_max_stream_bytes"),
    "storage_max_stream_bytes": ("disk_max_stream_bytes", "store_max_stream_bytes"),
}


def declared(block: Any) -> JSON:
    """An account's `jetstream` block in the form of the API's answer. What cannot be read here limits nothing."""
    if not isinstance(block, Mapping):
        return {}
    given = {str(key).lower(): value for key, value in block.items()}
    limits: JSON = {"max_bytes_required": given.get("max_bytes_required") is True}
    for name, spellings in SPELLINGS.items():
        for key in given.keys() & spellings:
            with contextlib.suppress(ValueError):
                limits[name] = units.size(given[key])
    return {"limits": limits}


def is_limited(account: JSON) -> bool:
    """Whether an account limits what its streams take together."""
    limits = account.get("limits") or {}
    return bool(account.get("tiers")) or any(limits.get(key, -1) > 0 for key in _TOTALS)


def has_room_for_streams(account: JSON, more: int) -> bool:
    """Whether the account may create this many more streams. Under tiered limits, each tier has to allow that."""
    parts = (account.get("tiers") or {"": account}).values()
    return not any(0 < (part.get("limits") or {}).get("max_streams", 0) < part["streams"] + more for part in parts)


def requires_max_bytes(account: JSON) -> bool:
    parts = (account.get("tiers") or {"": account}).values()
    return any((part.get("limits") or {}).get("max_bytes_required") for part in parts)


def most_for_one_stream(account: JSON, config: JSON) -> int:
    """The highest max_bytes that the account allows this stream, or 0 if it has no such limit."""
    tiers = account.get("tiers")
    tier, storage, _size = _claim(config, bool(tiers))
    limits = (tiers.get(tier, {}) if tiers else account).get("limits") or {}
    return int(max(limits.get(f"{storage}_max_stream_bytes", 0), 0))


def lacks_room(account: JSON, others: Mapping[str, JSON], config: JSON) -> bool:
    """Whether a stream's max_bytes is more than the account has left, after what its other streams reserve."""
    tiers = account.get("tiers")
    tier, storage, size = _claim(config, bool(tiers))
    claims = (_claim(other, bool(tiers)) for other in others.values())
    reserved = sum(claim[2] for claim in claims if claim[:2] == (tier, storage))
    limits = (tiers.get(tier, {}) if tiers else account).get("limits") or {}
    return bool(0 < limits.get(f"max_{storage}", -1) < reserved + size)


def faults(account: JSON, before: Mapping[str, JSON], after: Mapping[str, JSON]) -> Iterator[tuple[str, str]]:
    """Each stream that does not fit, with the reason. `before` and `after` hold the configs of all streams by name."""
    tiers = account.get("tiers")
    reserved: dict[tuple[str, str], int] = {}
    counts: dict[str, int] = {}
    for config in after.values():
        tier, storage, size = _claim(config, bool(tiers))
        reserved[tier, storage] = reserved.get((tier, storage), 0) + size
        counts[tier] = counts.get(tier, 0) + 1
    for name, config in after.items():
        tier, storage, size = _claim(config, bool(tiers))
        if name in before:
            old_tier, old_storage, old_size = _claim(before[name], bool(tiers))
            if (old_tier, old_storage) == (tier, storage) and (0 < size <= old_size or size == old_size):
                continue
        if tiers and tier not in tiers:
            yield name, f"the account has limits only for {', '.join(sorted(tiers))}. Change num_replicas"
            continue
        limits = (tiers[tier] if tiers else account).get("limits") or {}
        room, each = limits.get(f"max_{storage}", -1), limits.get(f"{storage}_max_stream_bytes", -1)
        kind, fix = config.get("storage", "file"), "Lower max_bytes, or raise the account's limit"
        if limits.get("max_bytes_required") and not size:
            yield name, "the account requires max_bytes of each stream. Add it"
        elif 0 < each < config.get("max_bytes", 0):
            yield name, f"the account allows one stream {each} bytes of {kind} storage. {fix}"
        elif room == 0 or 0 < room < reserved[tier, storage]:
            wanted = reserved[tier, storage]
            yield name, f"the account has {room} bytes of {kind} storage, and its streams would reserve {wanted}. {fix}"
        elif name not in before and 0 < limits.get("max_streams", 0) < counts[tier]:
            yield name, f"the account allows {limits['max_streams']} streams. Raise its limit"


def _claim(config: JSON, is_tiered: bool) -> tuple[str, str, int]:
    """The tier, the kind of storage and the bytes that a stream reserves. A tier's limits are for one replica."""
    replicas, size = config.get("num_replicas") or 1, max(config.get("max_bytes", 0), 0)
    storage = "memory" if config.get("storage") == "memory" else "storage"
    return (f"R{replicas}", storage, size) if is_tiered else ("", storage, size * replicas)
