"""Bring each standby link to its declared primary.

Every step is decided from the two streams as they are, so a run that is cut short is completed by the next.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial

from .._client.dispatch import JobFailure
from .._core.base.errors import Failure, Problems
from .._core.jetstream.snapshot import AccountQuery, AccountSnapshot
from .._core.planning import holds, terms
from .._core.recovery import switch_changes, switching
from .._core.recovery.stakes import Stakes
from .._core.recovery.switching import Pair
from .._core.topology.model import Link
from .._core.topology.objects import Address
from .demotion import create_missing_mirror, demote
from .measuring import measure
from .promotion import promote
from .run_plan import do
from .switch_run import SwitchRun


def fail_over(run: SwitchRun, check_mode: bool) -> None:
    """Switch the links that need it, and note in `run.result` what was done."""
    problems = Problems()
    pairs = _pairs_needing_work(run, [link for link in run.topology.present_links if link.standby], problems)
    if pairs and not check_mode:
        run.leases.take([end for pair in pairs for end in _ends_to_change(run, pair)], "a failover")
        pairs = _pairs_needing_work(run, [pair.link for pair in pairs], problems)
    for pair in pairs:
        _plan(run, pair, problems, check_mode)
    if run.result.changes:
        run.review(run.result.changes)
    if check_mode:
        problems.raise_any()
    else:
        _switch(run, pairs, problems)


def _switch(run: SwitchRun, pairs: list[Pair], problems: Problems) -> None:
    """Fence, promote and demote. Each step is done for all links before the next step begins.

    That ends the most urgent state first: two open primaries, then no primary, then no standby. A link that fails stops
    no other link.
    """
    failures: dict[str, Failure] = {}
    at_promotion: dict[str, Stakes | None] = {}

    def for_each(work: Callable[[SwitchRun, Pair], None]) -> None:
        for pair in pairs:
            if pair.link.path in failures:
                continue
            try:
                work(run, run.again(pair))
            except Failure as failure:
                failures[pair.link.path] = failure

    for_each(_fence_if_replaced)
    problems.raise_any()
    for_each(partial(_promote_if_due, at_promotion))
    for_each(partial(_demote_if_due, at_promotion))
    if failures:
        fields = next(iter(failures.values())).fields
        raise Failure("\n".join(map(str, failures.values())), **{**fields, "changed": True})


def _fence_if_replaced(run: SwitchRun, pair: Pair) -> None:
    """Fence an old primary whose standby has already stopped mirroring it.

    A primary whose standby still mirrors it is fenced later, once that standby has caught up.
    """
    if pair.former and not switching.is_fenced(pair.former) and not (pair.primary or {})["config"].get("mirror"):
        do(run.dispatcher, pair.link.copy.place, switching.fence(pair.link, pair.former))


def _promote_if_due(at_promotion: dict[str, Stakes | None], run: SwitchRun, pair: Pair) -> None:
    if holds.awaits_promotion(pair.primary):
        at_promotion[pair.link.path] = promote(run, pair)


def _demote_if_due(at_promotion: dict[str, Stakes | None], run: SwitchRun, pair: Pair) -> None:
    if pair.former:
        demote(run, pair, at_promotion.get(pair.link.path))
    elif pair.missing_mirror and pair.link.copy.site in run.writable:
        create_missing_mirror(run, pair)


def _plan(run: SwitchRun, pair: Pair, problems: Problems, check_mode: bool) -> None:
    """Add the changes that switching this pair takes to the result, and any reason against the switch to `problems`."""
    topology = run.topology
    link = pair.link
    try:
        stakes = measure(run.dispatcher, link) if pair.former else None
    except Failure as failure:
        problems.add(link.path, str(failure))
        return
    run.result.changes += switch_changes.switch_changes(topology, pair, stakes)
    run.result.streams |= {topology.name_of(end) for end in (link.origin, link.copy)}
    if not stakes:
        return
    is_mirror = (pair.primary or {})["config"].get("mirror")
    if is_mirror and (refusal := switch_changes.refusal_to_switch(topology, pair, stakes)):
        problems.add(f"{link.path}.primary", refusal)
    elif check_mode and not switch_changes.may_become_mirror(topology, pair, stakes):
        run.result.unfinished.append(switch_changes.consent_wanted(topology, pair, stakes))


def _ends_to_change(run: SwitchRun, pair: Pair) -> list[Address]:
    link = pair.link
    return [link.origin, link.copy] if pair.old and link.copy.site in run.writable else [link.origin]


def _pairs_needing_work(run: SwitchRun, links: Iterable[Link], problems: Problems) -> list[Pair]:
    """Read both ends of each link, and return the pairs that need work and may be switched.

    A refusal is added to `problems`. A primary that cannot be asked is left to the plan that follows, which reports it.
    """
    pairs = []
    for link in links:
        if link.origin.site not in run.writable:
            continue
        new = _ask(run, link.origin)
        old = _ask(run, link.copy)
        if not isinstance(new, AccountSnapshot):
            continue
        pair = Pair(link, new, old if isinstance(old, AccountSnapshot) else None)
        if not pair.needs_work:
            continue
        if refusal := terms.refusal(link, (pair.primary, pair.other)):
            problems.add(f"{link.path}.term", refusal)
        elif refusal := pair.refusal or _why_it_cannot_be_fenced(run, pair, old):
            problems.add(f"{link.path}.primary", refusal)
        else:
            pairs.append(pair)
    return pairs


def _why_it_cannot_be_fenced(run: SwitchRun, pair: Pair, answer: AccountSnapshot | JobFailure | None) -> str:
    old = pair.link.copy
    if not pair.old and not (isinstance(answer, JobFailure) and answer.offline):
        said = answer.message if isinstance(answer, JobFailure) else "it is outside this run, or has no login."
        return f"{old} may still take publishes, and cannot be fenced: {said} Mend that, or stop its servers."
    if pair.former and old.site not in run.writable:
        return f"{old} has to be fenced first. Run this with site {old.site}."
    return ""


def _ask(run: SwitchRun, address: Address) -> AccountSnapshot | JobFailure | None:
    if not run.dispatcher.can_ask(address.place):
        return None
    query = AccountQuery((address.name,), consumers=(address.name,), with_work=True)
    answer: AccountSnapshot | JobFailure = run.dispatcher.each({address.place: query})[address.place]
    return answer
