"""Each stream's config as it is now, and as it will be once a plan has run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ..jetstream import sources
from ..jetstream.snapshot import AccountSnapshot
from ..nats.schema import JSON
from ..topology.objects import Address, Place, Stream


class StreamOutcomes:
    """A stream for which nothing has been noted stays as it is."""

    def __init__(self, live: Mapping[Place, AccountSnapshot]) -> None:
        self._live = live
        self._configs: dict[Address, JSON | None] = {}
        self._is_new: dict[Address, bool] = {}
        # By copy, the origins of its links.
        self.linked_origins: dict[Address, Sequence[Address]] = {}

    def note(self, address: Address, config: JSON, is_new: bool) -> None:
        self._configs[address] = config
        self._is_new[address] = is_new

    def note_absence(self, address: Address) -> None:
        self._configs[address] = None
        self._is_new[address] = False

    def is_new(self, address: Address) -> bool:
        """Whether the plan creates the stream, for the first time or in place of an old one."""
        return self._is_new.get(address, False)

    def config_now(self, address: Address) -> JSON | None:
        info = self._live[address.place].streams.get(address.name) if address.place in self._live else None
        return info["config"] if info else None

    def config_after(self, address: Address) -> JSON | None:
        if address in self._configs:
            return self._configs[address]
        return self.config_now(address)

    def origins_of(self, stream: Stream) -> Sequence[Address]:
        """List the origins of a copy's links. For a copy without links, list its origins in its own account."""
        if linked := self.linked_origins.get(stream.address):
            return linked
        local = (one for one in sources.of(self.config_after(stream.address) or {}) if not sources.api_prefix(one))
        return [stream.address._replace(name=source["name"]) for source in local]
