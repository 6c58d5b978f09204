"""The streams that a plan has to leave alone, because a restore or a failover is at work on them."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

from ..jetstream import ownership
from ..jetstream.snapshot import AccountSnapshot
from ..nats.schema import JSON
from ..topology.model import Link, Topology
from ..topology.objects import Address, Place

# The last word in the mark of a standby between its last message as a mirror and its first as a primary.
OPENING = "opening"


def streams_on_hold(topology: Topology, live: Mapping[Place, AccountSnapshot]) -> dict[Address, str]:
    """Each with what to tell the user. A failover speaks for itself."""
    info = partial(_info, live)
    holds = {
        address: f"{address} is shut since its restore was cut short. Run the restore again."
        for address in topology.streams
        if ownership.RESTORING in ownership.metadata(info(address))
    }
    for link in (link for link in topology.present_links if link.standby):
        if awaits_promotion(info(link.origin)) or (
            not info(link.origin) and is_former_primary(link, None, info(link.copy))
        ):
            holds.setdefault(link.origin, "")
        if is_former_primary(link, info(link.origin), info(link.copy)):
            holds.setdefault(link.copy, "")
    return holds


def spent_marks(topology: Topology, live: Mapping[Place, AccountSnapshot]) -> dict[Address, dict[str, str]]:
    """A primary whose standby mirrors it is neither fenced nor newly promoted."""
    return {
        link.origin: {ownership.FENCED: "", ownership.PROMOTED: ""}
        for link in topology.present_links
        if link.standby and (_info(live, link.copy) or {"config": {}})["config"].get("mirror")
    }


def awaits_promotion(primary: JSON | None) -> bool:
    """Whether the declared primary is still a mirror, or has stopped being one and is not open yet."""
    return bool(
        primary
        and (
            primary["config"].get("mirror") or ownership.metadata(primary).get(ownership.PROMOTED, "").endswith(OPENING)
        )
    )


def is_former_primary(link: Link, primary: JSON | None, standby: JSON | None) -> bool:
    """Whether the declared standby is no mirror, and shares a past with the other end or holds all there is."""
    if not standby or standby["config"].get("mirror"):
        return False
    if not primary or awaits_promotion(primary):
        return True
    return took_over(primary, link.copy) or took_over(standby, link.origin)


def took_over(info: JSON, other: Address) -> bool:
    """Whether this stream was the other's mirror, and was promoted, by a deploy or by hand."""
    return ownership.PROMOTED in ownership.metadata(info) or other in ownership.links(info)


def _info(live: Mapping[Place, AccountSnapshot], address: Address) -> JSON | None:
    return live[address.place].streams.get(address.name) if address.place in live else None
