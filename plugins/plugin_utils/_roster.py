"""Who else exists: the fleet members that this inventory lacks, and that their hubs know."""

from __future__ import annotations

from collections.abc import Mapping

from ..module_utils._client.dispatch import Dispatcher
from ..module_utils._core.jetstream.members import known_members
from ..module_utils._core.jetstream.snapshot import AccountSnapshot
from ..module_utils._core.planning.topology_planner import queries_to_read
from ._inputs import Inputs


def with_absent_members(inputs: Inputs, dispatcher: Dispatcher, recorded: Mapping[str, set[str]]) -> Inputs:
    """Every playbook that talks to servers starts from this. `recorded` are the members in the hubs' configs."""
    topology, hubs = inputs.topology, inputs.fleet_hubs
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
