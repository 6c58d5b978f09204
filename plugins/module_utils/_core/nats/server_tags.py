"""A server's tags, by which streams are placed."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import Any

# The server places nothing on a node with this tag.
CLOSED_TAG = "!jetstream"


def tags_in(config: Mapping[str, Any]) -> list[str]:
    """Read the tags from a config's top level. The server takes one tag or a list, and keeps them in lower case."""
    written = next((value for key, value in config.items() if str(key).lower() == "server_tags"), None) or []
    return [str(tag).strip().lower() for tag in (written if isinstance(written, list) else [written])]


def has_tags(node_tags: Collection[str], placement_tags: Iterable[str]) -> bool:
    """Tell whether a node fits a placement. A tag of the placement that begins with `!` is one to avoid."""
    tags = (tag.lower() for tag in placement_tags)
    return all(tag[1:] not in node_tags if tag.startswith("!") else tag in node_tags for tag in tags)
