"""A failover as changes of a plan, and the consent that it may need."""

from __future__ import annotations

from collections.abc import Iterator

from ..deploy.plan import PlannedChange
from ..history.outcome import messages
from ..planning import holds
from ..topology.model import Link, Topology
from . import switching
from .switching import Pair, Promotion


def switch_changes(topology: Topology, pair: Pair) -> Iterator[PlannedChange]:
    link, former, is_promoted_now = pair.link, pair.former, holds.awaits_promotion(pair.primary)
    new, old = topology.name_of(link.origin), topology.name_of(link.copy)
    kind = "bucket" if topology.streams[link.origin].bucket else "stream"
    if is_promoted_now:
        how = f"takes over from {old}" if former else f"takes over alone, since {old} is offline or gone"
        yield PlannedChange("promote", kind, new, reasons=(how,))
    saved = switching.checkpoints(pair.primary)
    for name in pair.consumers_to_carry(topology, 0):
        start = old if former else "its checkpoint" if name in saved else "the start"
        yield PlannedChange("create", "consumer", f"{new}/{name}", reasons=(f"goes on from {start}",))
    is_mirrored = bool(former) and may_become_mirror(topology, pair)
    if is_mirrored:
        older = 0 if pair.holds_all_history or _is_equal(pair) else _older_messages(pair)
        reasons = (f"is fenced, and becomes the mirror of {new}",)
        yield PlannedChange(
            "recreate", kind, old, reasons=reasons, destroys=older, destroys_bound="up to" if older else ""
        )
    elif former and not switching.is_fenced(former):
        yield PlannedChange("fence", kind, old, reasons=(f"what it has not sent goes to {new}",))
    for other in (other for other in topology.links if not other.absent and not other.standby):
        if (other.origin == link.copy and is_mirrored) or (other.copy == link.origin and is_promoted_now):
            yield _of_link(topology, other, "repair")
        elif other.copy == link.copy and is_promoted_now:
            yield _of_link(topology, other, "suspend", "waits for the failback")
        elif other.origin == link.copy and is_promoted_now:
            yield _of_link(topology, other, "suspend", "waits until its origin is the new mirror")


def may_become_mirror(topology: Topology, pair: Pair) -> bool:
    """A former primary is deleted for that, which costs nothing only if the two ends were equal."""
    return _is_equal(pair) or has_consent(topology, pair.link)


def has_consent(topology: Topology, link: Link) -> bool:
    return "recreate" in topology.streams[link.copy].allow


def consent_wanted(topology: Topology, pair: Pair) -> str:
    link, count = pair.link, (pair.former or {})["state"]["messages"]
    older = "" if pair.holds_all_history else f" Up to {_older_messages(pair)} of them are older than any there."
    return (
        f"{link.path}: {link.copy} stays fenced, so {link.origin} has no standby. To become its mirror, it has to drop "
        f"its {messages(count)} and copy anew.{older} Consent with allow: [recreate] on "
        f"{topology.streams[link.copy].path}."
    )


def _is_equal(pair: Pair) -> bool:
    """Whether the ends were equal at the promotion, or are going to be."""
    if holds.awaits_promotion(pair.primary):
        return pair.holds_all_history and not pair.has_holes
    promotion = Promotion.of(pair.primary)
    return bool(promotion and promotion.was_equal)


def _older_messages(pair: Pair) -> int:
    old, new = (pair.former or {})["state"], (pair.primary or {})["state"]
    return int(min(new["first_seq"] - old["first_seq"], old["messages"]))


def _of_link(topology: Topology, link: Link, action: str, *reasons: str) -> PlannedChange:
    origin, copy = topology.name_of(link.origin), topology.name_of(link.copy)
    return PlannedChange(action, "link", link.name, origin=origin, copy=copy, reasons=reasons)
