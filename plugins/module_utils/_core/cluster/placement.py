"""Which nodes can take a replica of a stream, by the rules with which the server places one."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from ..base import units
from ..base.errors import listing
from ..nats.server_tags import has_tags
from .state import Group, Node


def cluster_of(stream: Group, nodes: Mapping[str, Node]) -> str:
    return next(nodes[name].cluster for name in stream.held)


def tags_of(stream: Group) -> set[str]:
    return {tag.lower() for tag in (stream.config.get("placement") or {}).get("tags") or ()}


def takers(stream: Group, cluster: str, keepers: Collection[Node], nodes: Iterable[Node]) -> list[Node]:
    """List the nodes that could take one more replica, beside the `keepers` that go on holding theirs.

    A node has to have room for the stream's messages too. The server looks only at max_bytes, and could fill a store.
    """
    needed = max(stream.max_bytes, stream.size)
    return [node for node in _allowed(stream, cluster, keepers, nodes) if node.store(stream.storage).room >= needed]


def servers_choices(stream: Group, cluster: str, keepers: Collection[Node], nodes: Iterable[Node]) -> list[Node]:
    """List the nodes among which the server chooses."""
    allowed = _allowed(stream, cluster, keepers, nodes)
    return [node for node in allowed if node.store(stream.storage).room >= stream.max_bytes]


def _allowed(stream: Group, cluster: str, keepers: Collection[Node], nodes: Iterable[Node]) -> list[Node]:
    tags = tags_of(stream)
    return [
        node
        for node in nodes
        if node.cluster == cluster and not node.is_closed and has_tags(node.tags, tags)
        if node.name not in {*stream.nodes, *(keeper.name for keeper in keepers)}
        if _is_in_a_zone_of_its_own(node, keepers, tags)
    ]


def _is_in_a_zone_of_its_own(node: Node, keepers: Collection[Node], placement_tags: Collection[str]) -> bool:
    """With `unique_tag`, no two replicas share such a tag, unless the stream's placement names one."""
    prefix = node.unique_tag
    if not prefix or any(tag.startswith(prefix) for tag in placement_tags):
        return True
    zone = next((tag for tag in node.tags if tag.startswith(prefix)), None)
    return zone is not None and not any(zone in keeper.tags for keeper in keepers)


def with_replicas(node: Node, stream: Group, more: int) -> Node:
    """Return the node as it will be with one more replica of this stream, or with one less."""
    store = node.store(stream.storage)
    filled = store._replace(reserved=store.reserved + more * stream.max_bytes, used=store.used + more * stream.size)
    return replace(node, memory=filled) if stream.storage == "memory" else replace(node, file=filled)


def why_none_takes(stream: Group, cluster: str, keepers: Collection[Node], nodes: Collection[Node]) -> str:
    """Say why no node can take one more replica, and what would help."""
    if crowded := _allowed(stream, cluster, keepers, nodes):
        needed = units.rounded_size_text(max(stream.max_bytes, stream.size))
        most = units.rounded_size_text(max(node.store(stream.storage).room for node in crowded))
        return (
            f"it needs {needed} of {stream.storage} storage, and no other node has more than {most} left. Add a "
            "host, or first raise the stores' limits"
        )
    in_cluster = [node for node in nodes if node.cluster == cluster]
    if len(in_cluster) <= len(keepers):
        return f"cluster {cluster} would have only {len(in_cluster)} nodes. Add a host, or lower its num_replicas"
    if tags := tags_of(stream):
        return (
            f"no other node is open to it and has the tags {listing(sorted(tags))}. Add a host with these tags, or "
            "first deploy another placement"
        )
    return "each other node is closed to placement, or shares its unique_tag with a replica. Add a host"
