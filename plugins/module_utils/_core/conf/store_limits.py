"""Read the limits of a server's store from its settings or its config."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping
from typing import Any

from ..base import units
from .aliases import lowered

# For each kind of storage, the option of the jetstream block that limits it.
OPTIONS = {"file": "max_file_store", "memory": "max_memory_store"}


def in_settings(settings: Mapping[str, Any]) -> dict[str, int]:
    """The limits that nats_server_settings declares, in bytes, by kind of storage."""
    return _limits(settings, units.size)


def in_config(config: Mapping[str, Any]) -> dict[str, int]:
    """The limits that a parsed config declares. The server reads a quoted "5G" as 5GiB, unlike a bare 5G."""
    return _limits(config, lambda value: units.size(f"{value}iB" if isinstance(value, str) else value))


def _limits(tree: Mapping[str, Any], size_of: Callable[[Any], int]) -> dict[str, int]:
    """A negative limit leaves the choice to the server. What is no size is left for the server to refuse."""
    jetstream = lowered(lowered(tree, "server").get("jetstream"), "jetstream")
    limits = {}
    for storage, option in OPTIONS.items():
        with contextlib.suppress(ValueError):
            limits[storage] = size_of(jetstream.get(option))
    return {storage: limit for storage, limit in limits.items() if limit >= 0}
