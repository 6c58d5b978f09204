"""A site at one moment: its nodes with their stores, its streams, and its accounts' limits."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ..nats.schema import JSON
from ..nats.server_tags import CLOSED_TAG, has_tags
from ..nats.versions import Version
from ..topology.objects import Address


@dataclass(frozen=True)
class LoadedNode:
    """One server. Each of its figures is by kind of storage, and a limit that is not known is left out."""

    name: str
    cluster: str = ""
    # Its tags in lower case, or None if they are not known.
    tags: frozenset[str] | None = None
    limits: Mapping[str, int] = field(default_factory=dict)
    used: Mapping[str, int] = field(default_factory=dict)
    # What is reserved by streams that the load does not list, such as those of other people's accounts.
    unlisted: Mapping[str, int] = field(default_factory=dict)

    def takes(self, placement: JSON) -> bool:
        """Whether a new replica of a stream with this placement may go here."""
        if self.cluster and placement.get("cluster") not in (None, "", self.cluster):
            return False
        if self.tags is None:
            return True
        return has_tags(self.tags, placement.get("tags") or ()) and CLOSED_TAG not in self.tags


@dataclass(frozen=True)
class LoadedStream:
    """One stream. `peers` are the nodes that it stays on, and `number_of_peers` is how many it is to have."""

    address: Address
    config: JSON
    number_of_peers: int
    peers: tuple[str, ...] = ()
    is_new: bool = False

    @property
    def storage(self) -> str:
        return str(self.config.get("storage", "file"))

    @property
    def size(self) -> int:
        return int(max(self.config.get("max_bytes", 0), 0))


@dataclass(frozen=True)
class SiteLoad:
    """`accounts` has the limits of each account by its name, in the form of the API's answer."""

    name: str
    version: Version
    nodes: Sequence[LoadedNode]
    streams: Sequence[LoadedStream]
    accounts: Mapping[str, JSON] = field(default_factory=dict)

    @property
    def is_single(self) -> bool:
        return len(self.nodes) == 1


def peers_of(info: JSON) -> tuple[str, ...]:
    """The nodes that a stream's info names."""
    cluster = info.get("cluster") or {}
    names = [cluster.get("leader"), *(replica["name"] for replica in cluster.get("replicas") or ())]
    return tuple(sorted(name for name in names if name))
