"""The metadata that marks streams, sources and consumers as a topology's. This is a stored format."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from ..objects import Address
from ..shapes import JSON

OWNER = "leafwright.topology"
# On an origin: the other sites and fleets that copy it, so that it is not pruned while one of them is out of reach.
FEEDS = "leafwright.feeds"
# On a link's durable: the copy that reads it, and that copy's fleet.
COPY = "leafwright.copy"
FLEET = "leafwright.fleet"
# On a copy, followed by the origin's address.
LINK = "leafwright.link."
HANDOVER = "leafwright.handover."


class LinkMark(NamedTuple):
    """Which source is a link's. `fleet` is the origin's."""

    fingerprint: str
    name: str
    fleet: str = ""

    def __str__(self) -> str:
        return " ".join(self).strip()


class Handover(NamedTuple):
    """A source that was detached for its durable to take over: its position, and the copy's last sequence, before."""

    source: JSON
    position: int
    last_seq: int

    def __str__(self) -> str:
        return json.dumps(self._asdict(), sort_keys=True)


def metadata(info: Mapping[str, Any] | None) -> dict[str, str]:
    return dict((info or {}).get("config", {}).get("metadata") or {})


def address(text: str) -> Address | None:
    return Address(*text.split("/")) if text.count("/") == 2 else None


def links(info: Mapping[str, Any] | None) -> dict[Address, LinkMark]:
    found = _by_origin(info, LINK)
    return {origin: LinkMark(*[*value.split(" "), ""][:3]) for origin, value in found.items()}


def handovers(info: Mapping[str, Any] | None) -> dict[Address, Handover]:
    return {origin: Handover(**json.loads(value)) for origin, value in _by_origin(info, HANDOVER).items()}


def managed_copy(consumer: Mapping[str, Any]) -> Address | None:
    """The copy that a server made this durable for, with its domain in place of a site."""
    found = metadata(consumer)
    kind = "mirror" if "_nats.mirror.stream" in found else "src"
    copy = Address(*(found.get(f"_nats.{kind}.{key}", "") for key in ("domain", "acc", "stream")))
    return copy if copy.name else None


def is_managed_for(consumer: Mapping[str, Any], copy: Address, domain: str) -> bool:
    return managed_copy(consumer) == copy._replace(site=domain)


def _by_origin(info: Mapping[str, Any] | None, prefix: str) -> dict[Address, str]:
    pairs = ((address(key[len(prefix) :]), value) for key, value in metadata(info).items() if key.startswith(prefix))
    return {origin: value for origin, value in pairs if origin}
