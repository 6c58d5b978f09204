"""The second half of a failover: publish the old primary's tail, delete it, and create it anew as a mirror."""

from __future__ import annotations

from .._core.base import codec
from .._core.base.errors import Failure, listing
from .._core.history.outcome import messages
from .._core.jetstream import ownership, work
from .._core.jetstream.ownership import Handover, Replacement
from .._core.jetstream.snapshot import queries_by_name
from .._core.jetstream.warrants import HeldElsewhere, Warrant
from .._core.nats.schema import JSON
from .._core.planning.plan import Step
from .._core.recovery import carrying, detaching, switch_changes, switching
from .._core.recovery.stakes import Stakes
from .._core.recovery.switching import Pair, Promotion
from .._core.topology.objects import Address
from .checkpoint import save_checkpoints
from .measuring import measure
from .run_plan import do
from .standings import standings_of
from .steps import detach_copies, purge_fillers, read, remove_stream
from .switch_run import SwitchRun
from .tail import publish_tail


def demote(run: SwitchRun, pair: Pair, at_promotion: Stakes | None) -> None:
    """Replace the fenced old primary by a mirror of the new primary, or report what has to happen first.

    `at_promotion` is how the two ends compared when this run promoted the new primary. What it proves still counts,
    even if the new primary's limits have dropped some of those messages since. The old primary's limits would have
    dropped them too.
    """
    link = pair.link
    topology = run.topology
    if at_promotion and not at_promotion.tail.unsent:
        stakes = at_promotion
        refusal = ""
    else:
        stakes, refusal = _hand_over_the_rest(run, pair)
    if stakes.tail.has_dealt_with_some:
        run.result.warnings.append(f"{link.copy} had messages that {link.origin} never got. {stakes.tail}")
    pair = run.again(pair)
    warrant = switch_changes.warrant_to_delete(topology, pair, stakes)
    copies = [other.copy for other in topology.present_links if other.origin == link.copy]
    if not switch_changes.may_publish_tail(topology, link, stakes):
        # The plan that follows may raise the new primary's limits.
        run.result.has_refused_tail = True
        _leave_fenced(run, pair, switch_changes.consent_wanted(topology, pair, stakes))
    elif stakes.tail.unsent:
        run.result.has_refused_tail = True
        _leave_fenced(run, pair, switch_changes.tail_refused(pair, stakes, refusal))
    elif not warrant:
        _leave_fenced(run, pair, switch_changes.consent_wanted(topology, pair, stakes))
    elif outside := sorted({copy.site for copy in copies} - set(run.writable)):
        reason = f"{link.copy} stays fenced, since its copies have to be moved first. Run this with {listing(outside)}."
        _leave_fenced(run, pair, reason)
    else:
        _announce(run, pair, stakes)
        _replace_with_mirror(run, pair, stakes, warrant)


def create_missing_mirror(run: SwitchRun, pair: Pair) -> None:
    """Create the mirror for a run that ended after it had deleted the old primary."""
    noted = codec.unpacked(pair.missing_mirror["config"])
    _create_mirror(run, pair, switching.with_declared_limits(run.topology, pair.link, noted))
    _save_first_checkpoint(run, pair)


def _hand_over_the_rest(run: SwitchRun, pair: Pair) -> tuple[Stakes, str]:
    """Give the new primary the consumers and messages that it lacks.

    Returns how the two ends compare afterwards, and the server's words if it has refused a message.
    """
    link = pair.link
    dispatcher = run.dispatcher
    if not (pair.former or {})["config"].get("deny_purge"):
        # The empty messages of an earlier restore can come back when a server crashes, and are no part of a tail.
        purge_fillers(dispatcher, link.copy, link.copy.name)
    stakes = measure(dispatcher, link)
    if not Promotion.of(pair.primary):
        # The new primary was promoted by hand. Only its old link's mark shows that, and the next plan removes that
        # mark.
        marks = {ownership.PROMOTED: str(Promotion(stakes.parted_at, "alone"))}
        do(dispatcher, link.origin.place, detaching.update(str(link.origin), (pair.primary or {})["config"], marks))
    # These are the consumers that no checkpoint and no declaration knew of.
    run.result.warnings += switch_changes.redelivery_warnings(run.topology, pair, stakes.parted_at)
    carried = pair.consumers_to_carry(run.topology, stakes.parted_at)
    do(dispatcher, link.origin.place, *carrying.carry(link.origin, (pair.primary or {})["config"], carried))
    if not switch_changes.may_publish_tail(run.topology, link, stakes):
        return stakes, ""
    if cost := switch_changes.cost_of_tail(link, stakes):
        _warn_of_loss(run, f"{link.copy} rejoins. {cost}")
    if stakes.tail.unsure:
        run.result.warnings.append(
            f"A run was killed while it published the tail of {link.copy}, and {link.origin} no longer shows how far "
            f"it came. Up to {messages(stakes.tail.unsure)} may be stored a second time."
        )
    refusal = publish_tail(dispatcher, link, stakes)
    if stakes.tail.unsent:
        stakes = measure(dispatcher, link)
    return stakes, refusal


def _leave_fenced(run: SwitchRun, pair: Pair, reason: str) -> None:
    run.result.unfinished.append(reason)
    run.result.changes[:] = switch_changes.with_fence_for_demotion(run.topology, pair, run.result.changes)


def _announce(run: SwitchRun, pair: Pair, stakes: Stakes) -> None:
    """Have the final count of lost messages reviewed, and tell the user, before anything is deleted.

    The count in the plan was only a forecast.
    """
    link = pair.link
    run.result.changes[:] = switch_changes.with_final_demotion(run.topology, pair, stakes, run.result.changes)
    run.review(run.result.changes)
    if stakes.loss.messages:
        _warn_of_loss(run, f"Deleting {link.copy} loses {stakes.loss} that {link.origin} does not hold.")


def _warn_of_loss(run: SwitchRun, loss: str) -> None:
    """Name a loss before it happens, and again among the run's warnings."""
    run.dispatcher.say(loss)
    run.result.warnings.append(loss)


def _replace_with_mirror(run: SwitchRun, pair: Pair, stakes: Stakes, warrant: Warrant) -> None:
    """Save the old primary, detach its copies, delete it, and create the mirror in its place."""
    link = pair.link
    dispatcher = run.dispatcher
    former = pair.former or {}
    saved = run.way_back.save(link.copy, former["config"])
    promotion = Promotion.of(pair.primary)
    is_aligned = promotion and promotion.state == "aligned"
    replacement = Replacement.same_numbers() if is_aligned else Replacement(stakes.parted_at, stakes.parted_at + 1)
    detach_copies(run.topology, link.copy, replacement, dispatcher)
    marks = _positions_of_sources(run, link.copy) if stakes.has_tail else {}
    config = switching.as_mirror(link, former, marks)
    run.leases.note(link.copy, {"kind": work.MIRROR, "config": codec.packed(config)})
    holder = read(dispatcher, link.origin).streams.get(link.origin.name)
    if not holder or holder["created"] != stakes.new.info["created"]:
        raise Failure(f"{link.path}: {link.origin} was deleted during the switch, so {link.copy} is kept, fenced.")
    remove_stream(dispatcher, link.copy, warrant)
    try:
        _create_mirror(run, pair, config)
    except Failure as failure:
        raise run.way_back.after_failure(failure, {link.copy: saved}) from None
    run.way_back.keep(link.copy, saved, is_held_elsewhere=isinstance(warrant, HeldElsewhere))
    _save_first_checkpoint(run, pair)


def _create_mirror(run: SwitchRun, pair: Pair, config: JSON) -> None:
    link = pair.link
    if link.wiring.consumer not in pair.new_consumers:
        do(run.dispatcher, link.origin.place, *switching.durable_for(link))
    do(run.dispatcher, link.copy.place, Step(f"stream {link.copy}", f"STREAM.CREATE.{link.copy.name}", config))
    run.leases.finish(link.copy)


def _save_first_checkpoint(run: SwitchRun, pair: Pair) -> None:
    """Save the new primary's consumers at the new standby, which would otherwise know none of them.

    The switch is complete by now, so a failure is only a warning.
    """
    link = pair.link
    try:
        queries = queries_by_name([link.origin, link.copy], with_consumers=True)
        live = {place: run.dispatcher.one(place, query) for place, query in queries.items()}
        list(save_checkpoints(live, [link], run.dispatcher, check_mode=False))
    except Failure as failure:
        run.result.warnings.append(f"{link.copy} has no checkpoint of the consumers of {link.origin} yet: {failure}")


def _positions_of_sources(run: SwitchRun, former: Address) -> dict[str, str]:
    """Return marks that record how far each source of the old primary had come.

    The messages of a tail lose the header that tells a source's position. So the marks keep those positions until the
    failback.
    """
    links = [link for link in run.topology.links if link.copy == former and link.suspended]
    marks = {}
    for standing in standings_of(run.topology, links, run.dispatcher, traced=False, copies_only=True):
        if standing.position:
            handover = Handover(standing.ends.own_source, standing.position, 0, Replacement.same_numbers())
            marks[f"{ownership.HANDOVER}{standing.ends.link.origin}"] = str(handover)
    return marks
