"""A failover as changes of a plan, with its costs and the consent that it may need."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from ..deploy.plan import PlanEntry
from ..history.outcome import messages
from ..jetstream.losses import Loss
from ..jetstream.warrants import RECREATE, Consent, HeldElsewhere, Warrant
from ..planning import holds
from ..topology.model import Link, Topology
from . import carrying, switching
from .carrying import Carried
from .stakes import Stakes
from .switching import Pair, Promotion


def switch_changes(topology: Topology, pair: Pair, stakes: Stakes | None) -> Iterator[PlanEntry]:
    """The plan's lines for one standby link. There are `stakes` whenever the old primary is there."""
    link, former, is_promoted_now = pair.link, pair.former, holds.awaits_promotion(pair.primary)
    new, old = topology.name_of(link.origin), topology.name_of(link.copy)
    kind = _kind(topology, link)
    if is_promoted_now:
        how = f"takes over from {old}" if former else f"takes over alone, since {old} is offline or gone"
        note = f"keeps {messages(stakes.surplus.count)} that {old} no longer has" if stakes and stakes.surplus else ""
        yield PlanEntry("promote", kind, new, reasons=(how,), note=note)
    if stakes and has_consent(topology, link):
        yield from pushed_out_by_tail(topology, link, stakes)
    saved = carrying.checkpoints(pair.primary)
    last_carried = _last_carried(pair, stakes)
    again = redeliveries(topology, pair, last_carried)
    for name in pair.consumers_to_carry(topology, last_carried):
        start = old if former else "its checkpoint" if name in saved else "the start"
        note = f"gets {again[name]} again" if name in again else ""
        action = "recreate" if name in pair.new_consumers else "create"
        yield PlanEntry(action, "consumer", f"{new}/{name}", reasons=(f"goes on from {start}",), note=note)
    is_mirrored = bool(stakes and may_become_mirror(topology, pair, stakes))
    if stakes and is_mirrored:
        yield _demotion(topology, pair, stakes)
    elif former and not switching.is_fenced(former):
        yield _fence(topology, link)
    elif pair.missing_mirror or (
        is_promoted_now and pair.old and not pair.other and topology.streams[link.copy].managed
    ):
        yield PlanEntry("create", kind, old, reasons=(f"becomes the mirror of {new}",))
    for other in (other for other in topology.links if not other.absent and not other.standby):
        if (other.origin == link.copy and is_mirrored) or (other.copy == link.origin and is_promoted_now):
            yield _of_link(topology, other, "repair")
        elif other.copy == link.copy and is_promoted_now:
            yield _of_link(topology, other, "suspend", "waits for the failback")
        elif other.origin == link.copy and is_promoted_now:
            yield _of_link(topology, other, "suspend", "waits until its origin is the new mirror")


def pushed_out_by_tail(topology: Topology, link: Link, stakes: Stakes) -> Iterator[PlanEntry]:
    """The line for the new primary's newer messages that the tail pushes out, if there are any."""
    lost = stakes.newer_pushed_out
    if lost.messages:
        yield PlanEntry(
            "update",
            _kind(topology, link),
            topology.name_of(link.origin),
            reasons=(f"drops newer messages for those that {topology.name_of(link.copy)} had not sent",),
            destroys=lost.messages,
            destroys_bound=lost.bound,
            needs_consent=True,
        )


def with_final_demotion(topology: Topology, pair: Pair, stakes: Stakes, changes: list[PlanEntry]) -> list[PlanEntry]:
    """The plan's lines, with the count that was measured behind the fence in place of the forecast."""
    return _with_line_for_old_primary(changes, _demotion(topology, pair, stakes))


def with_fence_for_demotion(topology: Topology, pair: Pair, changes: list[PlanEntry]) -> list[PlanEntry]:
    """The plan's lines, once it has turned out that the old primary stays."""
    fence = _fence(topology, pair.link)
    return [fence if (one.action, one.address) == ("recreate", fence.address) else one for one in changes]


def _with_line_for_old_primary(changes: list[PlanEntry], line: PlanEntry) -> list[PlanEntry]:
    def is_about_it(change: PlanEntry) -> bool:
        return change.address == line.address and change.action in ("fence", "recreate")

    if not any(map(is_about_it, changes)):
        return [*changes, line]
    return [line if is_about_it(change) else change for change in changes]


def _fence(topology: Topology, link: Link) -> PlanEntry:
    reasons = (f"what it has not sent goes to {topology.name_of(link.origin)}",)
    return PlanEntry("fence", _kind(topology, link), topology.name_of(link.copy), reasons=reasons)


def _demotion(topology: Topology, pair: Pair, stakes: Stakes) -> PlanEntry:
    """The line for deleting the old primary, and making it anew as a mirror."""
    link = pair.link
    reasons = (f"is fenced, and becomes the mirror of {topology.name_of(link.origin)}",)
    return PlanEntry(
        "recreate",
        _kind(topology, link),
        topology.name_of(link.copy),
        reasons=reasons,
        destroys=stakes.loss.messages,
        destroys_bound=stakes.loss.bound,
        life=pair.former["created"] if pair.former else None,
    )


def redeliveries(topology: Topology, pair: Pair, up_to: int) -> dict[str, Loss]:
    """The consumers that get messages again which they have acknowledged at the old primary, with how many."""
    if not pair.former:
        return {}
    infos = pair.old_consumers
    positions = {name: one.position for name, one in pair.consumers_to_carry(topology, up_to).items()}
    if pair.is_planned_promotion:
        for name in sorted(infos.keys() & pair.new_consumers.keys() - positions.keys()):
            positions[name] = carrying.position_of(pair.new_consumers[name], pair.primary or {})
    counts = {name: carrying.redelivered(infos[name], pair.former, position) for name, position in positions.items()}
    return {name: count for name, count in counts.items() if count.messages}


def redelivery_warnings(topology: Topology, pair: Pair, up_to: int) -> list[str]:
    return [
        f"Consumer {name} gets {count} again at {pair.link.origin} that it had acknowledged at {pair.link.copy}. It "
        "goes on from the first message that it still needs, and a consumer cannot skip later ones."
        for name, count in redeliveries(topology, pair, up_to).items()
    ]


def consumer_warnings(pair: Pair, to_carry: Mapping[str, Carried]) -> list[str]:
    """Name the consumers that a promotion replaces at the new primary, and those that it leaves behind."""
    link = pair.link
    warnings = []
    for name, carried in to_carry.items():
        existing = pair.new_consumers.get(name)
        if existing and not carrying.is_carried_and_unread(existing):
            warnings.append(
                f"{link.origin} had its own consumer {name}, which would have skipped messages that the consumer at "
                f"{link.copy} still needs. It is created anew, and goes on after sequence {carried.position}. Its "
                "clients may have to subscribe again."
            )
    for name in carrying.long_lived_ephemerals(pair.old_consumers):
        warnings.append(f"Consumer {name} of {link.copy} has no durable_name, so it is not carried to {link.origin}.")
    return warnings


def may_become_mirror(topology: Topology, pair: Pair, stakes: Stakes) -> bool:
    """A forecast of `warrant_to_delete`, for a tail that has yet to be published."""
    return has_consent(topology, pair.link) or (_is_a_planned_switch(pair) and not stakes.loss.messages)


def warrant_to_delete(topology: Topology, pair: Pair, stakes: Stakes) -> Warrant | None:
    """The proof or the consent under which the fenced old primary may be deleted, if there is either."""
    if stakes.tail.unsent:
        return None
    old = stakes.old.info
    if _is_a_planned_switch(pair) and stakes.is_proved:
        return HeldElsewhere(str(pair.link.origin), old["created"], old["state"]["last_seq"])
    return Consent(RECREATE, old["created"]) if has_consent(topology, pair.link) else None


def has_consent(topology: Topology, link: Link) -> bool:
    return "recreate" in topology.streams[link.copy].allow


def refusal_to_switch(topology: Topology, pair: Pair, stakes: Stakes) -> str:
    """Why a mirror may not take over from a primary that is up, or an empty text."""
    link, held = pair.link, stakes.old.sequences.count
    if stakes.without_room.messages:
        return (
            f"{link.origin} discards new messages, and has no room for {stakes.without_room} of {link.copy}. Keep "
            f"{link.copy} the primary, and raise the limits of {link.origin} first."
        )
    if not stakes.loss.messages or has_consent(topology, link):
        return ""
    which = f" (sequences {stakes.lacking})" if stakes.lacking else ""
    return (
        f"a switch would delete {stakes.loss}{which} of the {held} in {link.copy}, since {link.origin} does not hold "
        f"them. To keep them, give {link.origin} the same limits, delete it, and deploy with {link.copy} as the "
        f"primary, which copies everything again. Or consent with allow: [recreate] on "
        f"{topology.streams[link.copy].path}."
    )


def may_publish_tail(topology: Topology, link: Link, stakes: Stakes) -> bool:
    """A tail that pushes newer messages out of the new primary waits for the consent to the rejoin."""
    return not stakes.newer_pushed_out.messages or has_consent(topology, link)


def cost_of_tail(link: Link, stakes: Stakes) -> str:
    """What the tail costs the new primary, or an empty text."""
    if not stakes.newer_pushed_out.messages:
        return ""
    return (
        f"Its {messages(len(stakes.tail.unsent))} that {link.origin} never got push {stakes.newer_pushed_out} out of "
        f"{link.origin} that are newer, under that stream's limits."
    )


def consent_wanted(topology: Topology, pair: Pair, stakes: Stakes) -> str:
    link = pair.link
    if stakes.loss.messages:
        cost = f"That loses {stakes.loss} which {link.origin} does not hold."
    else:
        cost = f"{link.origin} {'gets' if stakes.tail.unsent else 'holds'} all of them."
    if pushed_out := cost_of_tail(link, stakes):
        cost += f" {pushed_out} To keep those, raise the limits first."
    return (
        f"{link.path}: {link.copy} stays fenced, so {link.origin} has no standby. To become its mirror, it has to drop "
        f"its {messages(stakes.old.sequences.count)} and copy anew. {cost} Consent with allow: [recreate] on "
        f"{topology.streams[link.copy].path}."
    )


def tail_refused(pair: Pair, stakes: Stakes, refusal: str) -> str:
    link = pair.link
    return (
        f"{link.path}: {link.copy} stays fenced, since it holds {messages(len(stakes.tail.unsent))} that {link.origin} "
        f"has not taken: {refusal.rstrip('.') or 'they could not be read'}. Change the limits or settings of "
        f"{link.origin} so that it takes them, and run this again."
    )


def _is_a_planned_switch(pair: Pair) -> bool:
    """Whether the old primary was fenced before the new one opened. Otherwise, both have had clients at once."""
    promotion = Promotion.of(pair.primary)
    return holds.awaits_promotion(pair.primary) or bool(promotion and promotion.was_equal)


def _last_carried(pair: Pair, stakes: Stakes | None) -> int:
    """A forecast of the last sequence that a carried consumer can keep as its position."""
    if not stakes:
        return pair.last_seq
    if holds.awaits_promotion(pair.primary) and stakes.parted_at == pair.last_seq:
        return int(stakes.old.info["state"]["last_seq"])
    return stakes.parted_at


def _kind(topology: Topology, link: Link) -> str:
    return "bucket" if topology.streams[link.origin].bucket else "stream"


def _of_link(topology: Topology, link: Link, action: str, *reasons: str) -> PlanEntry:
    origin, copy = topology.name_of(link.origin), topology.name_of(link.copy)
    return PlanEntry(action, "link", link.name, origin=origin, copy=copy, reasons=reasons)
