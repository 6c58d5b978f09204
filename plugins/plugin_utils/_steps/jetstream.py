"""The nats_jetstream role's work."""

from __future__ import annotations

from ...module_utils._ansible.changes import summary
from ...module_utils._ansible.results import Result
from ...module_utils._client.dispatch import Dispatcher
from ...module_utils._core.base.errors import Failure, listing
from ...module_utils._workflows.converge import Earlier, converge
from .. import _run_state as run_state
from .._inputs import Inputs
from .server_plan import PLANNED


def apply(inputs: Inputs, dispatcher: Dispatcher, check_mode: bool) -> Result:
    planned = PLANNED.get()
    if inputs.unknown_patterns and not inputs.writable_sites:
        raise Failure("\n".join(inputs.unknown_patterns.values()))
    unseen = set(planned.offline) if planned else set()
    prune = inputs.options.get("nats_jetstream_prune", False)
    forecast = planned.forecast if planned and check_mode else {}
    earlier = Earlier(forecast, planned.have_run if planned else (), has_drained_retired=bool(planned))
    writable, readable = inputs.writable_sites - unseen, inputs.readable_sites - unseen
    done = converge(inputs.topology, dispatcher, writable, readable, prune, check_mode, earlier, inputs.verify_timeout)
    run_state.HAS_UNAPPLIED_CHANGES.put(check_mode and bool(done.changes or forecast))
    offline = [f"{site} is offline, and its links stay as they are: {reason}" for site, reason in done.offline.items()]
    # A hub that was down could not tell the server role of the members that only its streams remember.
    known = planned.fleet_members if planned else {}
    has_found_members = any(set(members) - known.get(fleet, set()) for fleet, members in inputs.topology.fleets.items())
    result = {
        **summary(done.changes),
        "warnings": [
            *inputs.unknown_patterns.values(),
            *inputs.topology.warnings,
            *done.warnings,
            *offline,
            *done.unfinished,
        ],
        "again": bool(planned and (planned.grants_to_withdraw or has_found_members) and not check_mode),
    }
    if done.offline and not inputs.options.get("nats_verify_allow_unreachable"):
        result["verdict"] = f"Offline: {listing(done.offline)}. Set nats_verify_allow_unreachable to accept that."
    if done.unfinished:
        result["verdict"] = "\n".join([*done.unfinished, result.get("verdict", "")]).strip()
    return result
