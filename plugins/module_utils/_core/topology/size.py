"""The limit on a topology's size. It is measured without expanding anything, so that a refusal comes at once."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from ..base.errors import Failure
from ..nats.schema import JSON
from ..nats.subject_table import DISCOVERY
from .apps import VERBS

MOST_VALUES = 2_000_000
# What is nested deeper is refused by whoever reads it.
_DEEPEST = 100


def _parts(value: Any) -> Collection[Any] | None:
    if isinstance(value, (dict, Mapping)):
        return value.values()
    return value if isinstance(value, (list, tuple)) else None


def of(value: Any, parts_of: Callable[[Any], Collection[Any] | None] = _parts) -> int:
    """How many values this holds, with each use of a YAML anchor counted. Counting stops beyond the limit."""
    # Each container is kept beside its count, so that no other can take its id.
    counted: dict[int, tuple[Any, int]] = {}

    def count(item: Any, depth: int) -> int:
        parts = parts_of(item)
        if parts is None or depth > _DEEPEST:
            return 1
        if id(item) not in counted:
            counted[id(item)] = item, 1
            total = 1
            for part in parts:
                total += 1 if isinstance(part, (str, int)) else count(part, depth + 1)
                if total > MOST_VALUES:
                    break
            counted[id(item)] = item, total
        return counted[id(item)][1]

    return count(value, 0)


def added_by_expansion(given: JSON, fleets: Mapping[str, Sequence[str]]) -> int:
    """The values that come on top when an entry stands for each member of a fleet, or a link for each of its copies."""

    def site(address: str) -> str:
        return address.partition("/")[0]

    def members(address: str) -> int:
        return len(fleets.get(site(address), (address,)))

    added = 0
    for section in ("streams", "buckets", "consumers"):
        for address, settings in given.get(section, {}).items():
            if members(address) > 1:
                added += of(settings) * (members(address) - 1)
            # A fleet that reads its own stream does so on each member alone.
            accounts = (*settings.get("readers", ()), *settings.get("writers", ()))
            added += members(address) * sum(members(one) for one in accounts if site(one) != site(address))
    for service in given.get("services", {}).values():
        callers = sum(members(one) for one in service.get("callers", ()) if site(one) != site(service["at"]))
        subjects = len(service["subjects"]) + (len(DISCOVERY) if service.get("discoverable") else 0)
        added += members(service["at"]) * callers * subjects
    for app in given.get("apps", {}).values():
        used = (entry["name"] for verb in VERBS for entry in app.get(verb, ()))
        places = (given.get("services", {}).get(name, {}).get("at", name) for name in used)
        elsewhere = sum(members(one) for one in places if site(one) != site(app["in"]))
        added += of(app) * (members(app["in"]) - 1) + members(app["in"]) * elsewhere
    for link in given.get("links", {}).values():
        singles = sum(max(members(link["from"]), members(copy)) for copy in link["to"])
        if singles > 1:
            added += of({**link, "to": ""}) * (singles - 1)
    return added


def require_within(values: int, path: str) -> None:
    if values > MOST_VALUES:
        message = (
            f"this holds more than {MOST_VALUES:,} values, with YAML anchors and fleets expanded. "
            "Look for anchors that repeat each other, or split it into several topologies."
        )
        raise Failure(f"{path}: {message}", problems=[{"path": path, "message": message}])
