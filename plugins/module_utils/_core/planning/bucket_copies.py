"""Keep the copy of a bucket from outliving the entries of its origin.

The server copies no expiry: each stream drops its messages by its own limits. So a new mirror is given the limits of
its origin. Any other copy may hold something that a new limit would delete, and is only warned of.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from ..base import units
from ..jetstream.snapshot import AccountSnapshot
from ..nats import versions
from ..nats.schema import JSON
from ..topology.model import Link, Topology
from ..topology.objects import Address, Place, Stream

# A bucket's ttl and history, and whether single keys and expiry markers have a lifetime of their own.
_INHERITED = ("max_age", "max_msgs_per_subject", "allow_msg_ttl")


class BucketCopies:
    """Tells what the copies of buckets inherit, and which of them differ. `live` holds the accounts that answered."""

    def __init__(self, topology: Topology, live: Mapping[Place, AccountSnapshot]) -> None:
        self._topology = topology
        self._live = live

    def inherited(self, address: Address) -> JSON:
        """The settings that a stream takes from its origin. They are empty unless the stream is about to be created."""
        stream = self._topology.streams.get(address)
        if not stream or not stream.inherits_from or self._live_config(address):
            return {}
        origin = self._planned_config(stream.inherits_from)
        settings = {key: origin[key] for key in _INHERITED if origin.get(key) and key not in stream.config}
        if not self._knows_key_lifetimes(address):
            settings.pop("allow_msg_ttl", None)
        return {key: value for key, value in settings.items() if value != stream.defaults.get(key, -1)}

    def warnings(self) -> list[str]:
        """Name each copy whose entries do not expire with those of its origin. A fleet's members share one warning."""
        found: list[str] = []
        for link in self._topology.present_links:
            origin = self._topology.streams[link.origin]
            copy = self._topology.streams[link.copy]
            is_known = link.copy.place in self._live and (copy.managed or self._live_config(link.copy))
            if origin.is_bucket_to_clients and copy.is_bucket_to_clients and is_known:
                found += self._warnings_of(link, origin, copy)
        return list(dict.fromkeys(found))

    def _warnings_of(self, link: Link, origin: Stream, copy: Stream) -> Iterator[str]:
        theirs = self._planned_config(link.origin)
        own = self._planned_config(link.copy)
        origin_ttl = theirs.get("max_age", 0)
        own_ttl = own.get("max_age", 0)
        path = copy.path_of("max_age")
        is_origin_seen = self._live_config(link.origin) or (origin.managed and link.origin.place in self._live)
        if origin_ttl and not 0 < own_ttl <= origin_ttl:
            consent = ", with allow: [truncate] if this copy holds older ones" if self._live_config(link.copy) else ""
            yield (
                f"{path}: {origin.path} keeps an entry {_for(origin_ttl)}, but this copy keeps it {_for(own_ttl)}, so "
                f"its clients read entries that have expired. Set this to {units.duration_text(origin_ttl)}{consent}."
            )
        elif is_origin_seen and own_ttl != origin_ttl and copy.managed and "max_age" not in copy.config:
            yield (
                f"{path}: {origin.path} keeps an entry {_for(origin_ttl)}, but this copy keeps it only "
                f"{_for(own_ttl)}, so its clients miss entries. Set this to {units.duration_text(origin_ttl)} to keep "
                f"them as long, or to {units.duration_text(own_ttl)} if that is meant."
            )
        elif not is_origin_seen and self._cannot_inherit(origin, copy):
            yield (
                f"{path}: {origin.path} cannot be read, so this new mirror does not take its ttl and history. Declare "
                "them on one of the two."
            )
        if theirs.get("allow_msg_ttl") and not own.get("allow_msg_ttl"):
            yield (
                f"{copy.path}: in {origin.path}, single keys and expiry markers have a lifetime of their own, which "
                f"this copy ignores. {self._way_to_key_lifetimes(link, copy)}"
            )

    def _cannot_inherit(self, origin: Stream, copy: Stream) -> bool:
        """Whether a new mirror finds no ttl to take, because only the servers of someone else know it."""
        is_declared = "max_age" in origin.config or "max_age" in copy.config
        is_new_mirror = copy.inherits_from and not self._live_config(copy.address)
        return bool(is_new_mirror and not is_declared and not origin.managed and origin.address.place not in self._live)

    def _way_to_key_lifetimes(self, link: Link, copy: Stream) -> str:
        if not self._knows_key_lifetimes(link.copy):
            return f"Upgrade its server to {versions.MESSAGE_LIFETIMES.floor} or later."
        setting = "extra: {allow_msg_ttl: true}" if copy.bucket else "allow_msg_ttl: true"
        consent = ", with allow: [truncate] if it holds any keys" if self._live_config(link.copy) else ""
        return f"Give it {setting}{consent}."

    def _knows_key_lifetimes(self, address: Address) -> bool:
        return address.place not in self._live or self._live[address.place].version >= versions.MESSAGE_LIFETIMES

    def _planned_config(self, address: Address) -> JSON:
        """A stream's config once the plan has run. If it cannot be read, only the declared keys are known."""
        stream = self._topology.streams[address]
        live = self._live_config(address)
        if live:
            return {**live, **stream.config} if stream.managed else live
        return {**stream.defaults, **self.inherited(address), **stream.config}

    def _live_config(self, address: Address) -> JSON:
        info = self._live[address.place].streams.get(address.name) if address.place in self._live else None
        return dict(info["config"]) if info else {}


def _for(ttl: int) -> str:
    return f"for {units.duration_text(ttl)}" if ttl else "for good"
