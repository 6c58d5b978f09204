"""What a site's Helm values cannot set, because it would override the user's own values for storage and Secrets."""

from __future__ import annotations

from collections.abc import Iterator

from ..accounts.declared import account_meaning
from ..nats.schema import JSON
from ..topology.model import Site

_MIB, _GIB = 2**20, 2**30
# For each kind of storage: the account's limit on it, the chart's value for its size, and that value's default.
_STORES = {
    "memory": ("max_memory", "config.jetstream.memoryStore.maxSize", _GIB),
    "file": ("max_store", "config.jetstream.fileStore.pvc.size", 10 * _GIB),
}


def needs_memory_store(site: Site, streams: list[JSON]) -> bool:
    return any(config.get("storage") == "memory" for config in streams) or _account_limits(site, "max_memory") > 0


def storage_notes(site: Site, streams: list[JSON], is_cluster: bool) -> Iterator[str]:
    """Name each of the chart's sizes that is too small for the site's accounts or streams."""
    for storage, (limit, value, default) in _STORES.items():
        reserved = [config.get("max_bytes", 0) for config in streams if config.get("storage", "file") == storage]
        needed = max([0, *reserved]) if is_cluster else sum(size for size in reserved if size > 0)
        reason = "its streams' max_bytes do not fit"
        # A single server does not start unless it has room for all its accounts' limits. A cluster does not check.
        if not is_cluster and _account_limits(site, limit) > needed:
            needed, reason = _account_limits(site, limit), "the server does not start with its accounts' limits"
        if needed > default:
            yield f"Set {value} to at least {_quantity(needed)}. With the chart's {_quantity(default)}, {reason}."


def _account_limits(site: Site, limit: str) -> int:
    limits = (account_meaning(declared).get("jetstream") or {} for declared in site.accounts.values())
    return sum(max(one.get(limit, 0), 0) for one in limits)


def _quantity(size: int) -> str:
    """A size as Kubernetes spells it, rounded up."""
    return f"{size // _GIB}Gi" if size % _GIB == 0 else f"{-(-size // _MIB)}Mi"
