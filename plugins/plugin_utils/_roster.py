"""What only the servers know of an estate: the fleet members that this inventory lacks, and existing accounts' keys."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from ..module_utils._client.dispatch import Dispatcher
from ..module_utils._core.base.errors import Failure, Problems
from ..module_utils._core.jetstream.members import known_members
from ..module_utils._core.jetstream.snapshot import AccountSnapshot
from ..module_utils._core.planning.topology_planner import queries_to_read
from ..module_utils._core.topology.objects import Place
from ..module_utils._workflows.stored_jwts import now_at, read_resolver
from ._inputs import Inputs
from ._run import Run


def whole_estate(run: Run, dispatcher: Dispatcher) -> Inputs:
    """Return the run's inputs, completed with existing accounts' keys and with the absent members of fleets."""
    inputs = with_found_accounts(run.inputs, dispatcher)
    return with_absent_members(inputs, dispatcher, run.server_pass.fleet_members if run.server_pass else {})


def with_found_accounts(inputs: Inputs, dispatcher: Dispatcher) -> Inputs:
    """Look up the key of each account under an existing operator, and give the dispatcher a login there.

    A login that the collection issues has to name its account's key.
    """
    found = {}
    problems = Problems()
    for name, keys in inputs.logins.operators.items():
        site = inputs.topology.sites[name]
        if keys.is_ours or site.system not in dispatcher.endpoints:
            continue
        pinned = {account: settings.get("key", "") for account, settings in site.accounts.items()}
        try:
            resolver = read_resolver(dispatcher, site.system, pinned.values() if all(pinned.values()) else ())
        except Failure as failure:
            # A site that is offline is reported by the work that follows.
            if failure.fields.get("cause") != "offline":
                raise
            continue
        now = now_at(dispatcher)
        if fault := resolver.signer_fault(keys.signer.public, now):
            problems.add(f"nats_credentials.operators.{name}.signing_key", f"{fault}. Nothing was pushed.")
            continue
        for account, key in pinned.items():
            if one := resolver.find(account, key, now, f"{site.path}.accounts.{account}", problems):
                found[Place(name, account)] = one
    problems.raise_any()
    if not found:
        return inputs
    inputs = replace(inputs, found_accounts=found)
    dispatcher.endpoints = {**dispatcher.endpoints, **inputs.endpoints({place.site for place in found})}
    return inputs


def with_absent_members(inputs: Inputs, dispatcher: Dispatcher, recorded: Mapping[str, set[str]]) -> Inputs:
    """Add the fleet members that the hubs' streams remember, and the `recorded` ones from the hubs' configs."""
    topology = inputs.topology
    hubs = inputs.fleet_hubs
    if not hubs:
        return inputs
    queries = {
        place: query
        for place, query in queries_to_read(topology).items()
        if topology.sites[place.site].is_hub and place in dispatcher.endpoints
    }
    # A hub that does not answer is reported by the work that follows.
    live = {place: answer for place, answer in dispatcher.each(queries).items() if isinstance(answer, AccountSnapshot)}
    members = known_members(topology, hubs, live)
    return inputs.remembering({fleet: members[fleet] | recorded.get(fleet, set()) for fleet in hubs})
