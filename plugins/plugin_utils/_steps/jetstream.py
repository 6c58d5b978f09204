"""The nats_jetstream role's work."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from ...module_utils._ansible.changes import summary
from ...module_utils._ansible.results import Result
from ...module_utils._client.dispatch import Dispatcher
from ...module_utils._core.base.errors import Failure, listing
from ...module_utils._core.deploy.plan import PlanEntry
from ...module_utils._core.topology.objects import Place
from ...module_utils._workflows.converge import Converged, Earlier, converge
from .. import _run_state as run_state
from .._inputs import Inputs
from .._ledger import JETSTREAM, Ledger
from .._planned import PLANNED


def apply(inputs: Inputs, dispatcher: Dispatcher, ledger: Ledger, check_mode: bool) -> Result:
    planned, topology = PLANNED.get(), inputs.topology
    if inputs.unknown_patterns and not inputs.writable_sites:
        raise Failure("\n".join(inputs.unknown_patterns.values()))
    unseen = set(planned.offline) if planned else set()
    prune = inputs.options.get("nats_jetstream_prune", False)
    forecast = planned.forecast if planned and check_mode else {}
    earlier = Earlier(forecast, planned.have_run if planned else (), bool(planned), unseen & inputs.writable_sites)
    writable, readable = inputs.writable_sites - unseen, inputs.readable_sites - unseen
    proposed: list[PlanEntry] = []

    def review(changes: list[PlanEntry]) -> None:
        proposed[:] = changes
        ledger.hold_to_approval(changes)

    try:
        done = converge(
            topology,
            dispatcher,
            writable,
            readable,
            prune,
            check_mode,
            earlier,
            inputs.verify_timeout,
            review,
            inputs.save_in,
        )
    except Failure as failure:
        if not ledger.is_planning:
            raise
        ledger.note_failure(failure)
        ledger.is_complete = bool(proposed)
        done = Converged(described=proposed)
    unread = sorted(place for place in forecast if planned and place in planned.unread)
    ledger.note(JETSTREAM, _as_far_as_known(done.described, unread))
    ledger.fleets = topology.fleets
    run_state.HAS_UNAPPLIED_CHANGES.put(check_mode and bool(done.described or forecast))

    failures = list(done.unfinished)
    if done.offline and not inputs.options.get("nats_verify_allow_unreachable"):
        sites = f"site{'s' if len(done.offline) > 1 else ''} {listing(done.offline)}"
        failures.append(f"Offline: {sites}. Set nats_verify_allow_unreachable to accept that.")
    offline = [f"{site} is offline, and its links stay as they are: {reason}" for site, reason in done.offline.items()]
    warnings = [*inputs.unknown_patterns.values(), *topology.warnings, *done.warnings, *offline]
    if ledger.playbook:
        # The verification that follows decides whether a deploy fails.
        warnings += done.unfinished
        failures = done.unfinished_restores
    ledger.failure = "\n".join(filter(None, dict.fromkeys([*ledger.failure.split("\n"), *failures])))

    # A hub that was down could not tell the server role of the members that only its streams remember.
    known = planned.fleet_members if planned else {}
    has_found_members = any(set(members) - known.get(fleet, set()) for fleet, members in topology.fleets.items())
    regrants = ledger.playbook and planned and (planned.grants_to_withdraw or has_found_members) and not check_mode
    shown = {**summary(done.changes), "changed": bool(done.changes or done.has_switched)}
    shown = shown if not ledger.is_planning or ledger.shows_diffs else {}
    return {**shown, "warnings": warnings, "next": "servers" if regrants else ledger.end_of_role}


def _as_far_as_known(changes: list[PlanEntry], unread: Collection[Place]) -> Iterator[PlanEntry]:
    """Check mode takes an account that cannot be read for an empty one, which is known to be wrong for these."""
    prefixes = tuple(f"{place}/" for place in unread)
    for change in changes:
        is_unread = any(address.startswith(prefixes) for address in (change.address, change.origin, change.copy))
        if not is_unread and not (unread and change.action == "mark"):
            yield change
    for place in unread:
        yield PlanEntry("unknown", "account", str(place))
