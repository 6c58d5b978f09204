"""An account's JetStream limits, and whether its streams will fit them."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from ..base import units
from .reservations import Claim, Reservations
from .schema import JSON
from .versions import Version

# The keys of a stream that decide what it takes of its account's limits.
CLAIMS = ("storage", "max_bytes", "num_replicas")
_TOTALS = ("max_memory", "max_storage", "max_streams")
# What the API's limits call each kind of storage.
_API_NAMES = {"file": "storage", "memory": "memory"}
_MAKE_ROOM = "Lower max_bytes, or raise the account's limit"
_SHRINK_FIRST = "Give the account that much until the stream has shrunk, and lower its limit afterwards"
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
    claim = _claim(account, config)
    return int(max(_limits(account, claim.tier).get(f"{_API_NAMES[claim.storage]}_max_stream_bytes", 0), 0))


def limit_of(account: JSON, storage: str, tier: str = "") -> int | None:
    """How many bytes of this kind of storage the account's streams may take, or None if there is no limit."""
    limit = _limits(account, tier).get(f"max_{_API_NAMES[storage]}", -1)
    return int(limit) if limit >= 0 else None


def promised(account: JSON, storage: str) -> int:
    """The bytes that a single server sets aside for the account: its limit, or the sum of its tiers' limits."""
    return sum(limit_of(account, storage, tier) or 0 for tier in account.get("tiers") or ("",))


def reservations(account: JSON, configs: Mapping[str, JSON], version: Version) -> dict[tuple[str, str], Reservations]:
    """What these streams reserve of the account, by tier and kind of storage. `configs` is by the stream's name."""
    found: dict[tuple[str, str], Reservations] = {}
    for name, config in configs.items():
        claim = _claim(account, config)
        found.setdefault((claim.tier, claim.storage), Reservations(version)).put(name, claim)
    return found


def lacks_room(account: JSON, others: Mapping[str, JSON], config: JSON, version: Version) -> bool:
    """Whether a new stream's max_bytes is more than the account has left, after what its other streams reserve."""
    claim = _claim(account, config)
    reserved = reservations(account, others, version).get((claim.tier, claim.storage), Reservations(version))
    limit = limit_of(account, claim.storage, claim.tier)
    return limit is not None and reserved.needed_for(claim, None) > limit


def faults(
    account: JSON, before: Mapping[str, JSON], after: Mapping[str, JSON], version: Version
) -> Iterator[tuple[str, str]]:
    """Yield each new or changed stream that the server would refuse, with the reason.

    `before` and `after` hold the configs of all of the account's streams by name. A stream that is deleted and created
    again is not in `before`.
    """
    tiers = account.get("tiers")
    old_claims = {name: _claim(account, config) for name, config in before.items()}
    changes = {name: old_claims.get(name) for name, config in after.items() if config != before.get(name)}
    shares = reservations(account, after, version)
    crowded: dict[str, str] = {}
    for (tier, storage), share in shares.items():
        if (limit := limit_of(account, storage, tier)) is not None:
            for name, needed in share.refused(changes, limit).items():
                crowded[name] = _lack_of_room(_claim(account, after[name]), changes[name], limit, needed, share.total)
    for name, old in changes.items():
        claim = _claim(account, after[name])
        limits = _limits(account, claim.tier)
        most = most_for_one_stream(account, after[name])
        count = sum(len(share) for (tier, _storage), share in shares.items() if tier == claim.tier)
        # The server lets a stream scale down into a missing tier, and then refuses its updates and new consumers.
        if tiers and claim.tier not in tiers:
            yield name, f"the account has limits only for {', '.join(sorted(tiers))}. Change num_replicas"
        elif limits.get("max_bytes_required") and not claim.size:
            yield name, "the account requires max_bytes of each stream. Add it"
        elif 0 < most < claim.size:
            allowed = f"{units.rounded_size_text(most)} of {claim.storage} storage"
            yield name, f"the account allows one stream {allowed}. {_MAKE_ROOM}"
        elif name in crowded:
            yield name, crowded[name]
        elif not old and 0 < limits.get("max_streams", 0) < count:
            yield name, f"the account allows {limits['max_streams']} streams. Raise its limit"


def _lack_of_room(claim: Claim, old: Claim | None, limit: int, needed: int, total: int) -> str:
    """Say why a stream does not fit. `needed` is the server's own count, which can differ from the true `total`."""
    size = units.rounded_size_text
    tier = f", in its tier {claim.tier}," if claim.tier else ""
    figures = f"the account{tier} has {size(limit)} of {claim.storage} storage, and its streams would reserve"
    if total > limit:
        return f"{figures} {size(total)}, which is {size(total - limit)} too much. {_MAKE_ROOM}"
    if total == limit and not old and not claim.size:
        return f"{figures} all of it, which leaves no room for this request. {_MAKE_ROOM}"
    fix = _SHRINK_FIRST if old and claim.size < old.size else _MAKE_ROOM
    return f"{figures} {size(total)}. But for this request, this version of nats-server counts {size(needed)}. {fix}"


def _limits(account: JSON, tier: str) -> JSON:
    limits: JSON = (account["tiers"].get(tier, {}) if tier else account).get("limits") or {}
    return limits


def _claim(account: JSON, config: JSON) -> Claim:
    """A tier's limits are for one replica, so a stream in a tier counts once."""
    replicas = config.get("num_replicas") or 1
    storage = config.get("storage", "file")
    size = max(config.get("max_bytes", 0), 0)
    return Claim(f"R{replicas}", storage, size, 1) if account.get("tiers") else Claim("", storage, size, replicas)
