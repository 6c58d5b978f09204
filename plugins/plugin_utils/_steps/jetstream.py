"""Build the topology's streams, consumers and links."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from ...module_utils._ansible.changes import summary
from ...module_utils._ansible.results import Result
from ...module_utils._client.dispatch import Dispatcher
from ...module_utils._core.base.errors import Failure, listing
from ...module_utils._core.deploy.plan import PlanEntry
from ...module_utils._core.topology.objects import Place
from ...module_utils._workflows.converge import Converged, Earlier, converge
from .._cluster_roster import declared_servers, explained_by_quorum
from .._inputs import Inputs
from .._ledger import JETSTREAM
from .._roster import whole_estate
from .._run import Run


def apply(run: Run, dispatcher: Dispatcher) -> Result:
    inputs = whole_estate(run, dispatcher)
    if inputs.unknown_patterns and not inputs.writable_sites:
        raise Failure("\n".join(inputs.unknown_patterns.values()))
    ledger = run.ledger
    earlier = _earlier(run, inputs)
    done = _converge(run, inputs, dispatcher, earlier)
    unread = sorted(earlier.forecast.keys() & run.rendered.unread) if earlier.forecast else []
    ledger.note(JETSTREAM, _as_far_as_known(done.described, unread))
    ledger.fleets = inputs.topology.fleets
    run.has_built_streams = True
    run.has_unapplied_changes = run.check_mode and bool(done.described or earlier.forecast)
    run.needs_another_pass = _has_grants_to_change(run, inputs)

    offline = [f"{site} is offline, and its links stay as they are: {reason}" for site, reason in done.offline.items()]
    warnings = [*inputs.unknown_patterns.values(), *inputs.topology.warnings, *done.warnings, *offline]
    if ledger.playbook:
        # The verification that follows decides whether a deploy fails for the links that are left unfinished.
        warnings += done.unfinished
        ledger.failures += done.unfinished_restores
    else:
        ledger.failures += [*done.unfinished, *_offline_failure(inputs, done)]
    if ledger.is_planning and not ledger.shows_diffs:
        return {"warnings": warnings}
    return {**summary(done.changes), "changed": bool(done.changes or done.has_switched), "warnings": warnings}


def _earlier(run: Run, inputs: Inputs) -> Earlier:
    """Gather what the pass over the servers has found, if this run has had one."""
    # Check mode has only planned the removal of retired nodes. A deploy would have made it by now.
    leaving = [change.address for change in run.planned_members if run.check_mode]
    servers = {
        site.name: {*names, *(node.partition("/")[2] for node in leaving if node.startswith(f"{site.name}/"))}
        for site in inputs.topology.sites.values()
        if (names := declared_servers(inputs, site)) and len(names) > 1
    }
    if not run.server_pass:
        return Earlier(servers=servers)
    return Earlier(
        servers=servers,
        described=run.lowered_streams,
        forecast=run.server_pass.forecast if run.check_mode else {},
        have_run=run.server_pass.have_run,
        has_drained_retired=True,
        unseen=run.server_pass.offline.keys() & inputs.writable_sites,
    )


def _converge(run: Run, inputs: Inputs, dispatcher: Dispatcher, earlier: Earlier) -> Converged:
    """While a plan is made, a refusal is noted together with the changes that were proposed until then."""
    offline = run.server_pass.offline.keys() if run.server_pass else set()
    proposed: list[PlanEntry] = []

    def review(changes: list[PlanEntry]) -> None:
        proposed[:] = changes
        run.ledger.hold_to_approval(changes)

    try:
        return converge(
            inputs.topology,
            dispatcher,
            writable=inputs.writable_sites - offline,
            readable=inputs.readable_sites - offline,
            prune=inputs.options.get("nats_jetstream_prune", False),
            check_mode=run.check_mode,
            earlier=earlier,
            drain_timeout=inputs.verify_timeout,
            review=review,
            save_in=inputs.save_in,
        )
    except Failure as bare_failure:
        failure = explained_by_quorum(bare_failure, inputs, dispatcher)
        if not run.ledger.is_planning:
            raise failure from None
        run.ledger.note_failure(failure)
        run.ledger.is_complete = bool(proposed)
        return Converged(described=proposed)


def _has_grants_to_change(run: Run, inputs: Inputs) -> bool:
    """Tell whether a deploy has to render its configs once more, now that the streams are as declared."""
    if not run.ledger.playbook or not run.server_pass or run.check_mode:
        return False
    # A hub that was down could not tell of the fleet members that only its streams remember.
    known = run.server_pass.fleet_members
    has_found_members = any(set(names) - known.get(fleet, set()) for fleet, names in inputs.topology.fleets.items())
    return run.server_pass.has_grants_to_withdraw or has_found_members


def _offline_failure(inputs: Inputs, done: Converged) -> list[str]:
    if not done.offline or inputs.options.get("nats_verify_allow_unreachable"):
        return []
    sites = f"site{'s' if len(done.offline) > 1 else ''} {listing(done.offline)}"
    return [f"Offline: {sites}. Set nats_verify_allow_unreachable to accept that."]


def _as_far_as_known(changes: list[PlanEntry], unread: Collection[Place]) -> Iterator[PlanEntry]:
    """Replace the changes in accounts that hold streams and could not be read. Check mode took those for empty."""
    prefixes = tuple(f"{place}/" for place in unread)
    for change in changes:
        is_unread = any(address.startswith(prefixes) for address in (change.address, change.origin, change.copy))
        if not is_unread and not (unread and change.action == "mark"):
            yield change
    for place in unread:
        yield PlanEntry("unknown", "account", str(place))
