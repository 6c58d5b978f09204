"""The cleanup playbook's work."""

from __future__ import annotations

from dataclasses import replace

from ...module_utils._ansible.changes import summary
from ...module_utils._ansible.results import Result, published
from ...module_utils._client.dispatch import Dispatcher
from ...module_utils._core.base.errors import Problems
from ...module_utils._core.jetstream.snapshot import AccountSnapshot
from ...module_utils._core.planning.orphans import Claim, removal, suspects
from ...module_utils._core.topology.objects import Place
from ...module_utils._workflows.converge import read_accounts
from ...module_utils._workflows.run_plan import carry_out
from .._inputs import Inputs


def cleanup(inputs: Inputs, dispatcher: Dispatcher, check_mode: bool) -> Result:
    topology = inputs.topology
    live, failures, _without_login = read_accounts(topology, dispatcher, inputs.readable_sites, prune=True)
    problems = Problems()
    for place, failure in failures.items():
        if not failure.offline or not topology.may_be_offline(place.site):
            problems.add(str(place), failure.message)
    problems.raise_any()
    by_domain = {state.domain: place.site for place, state in live.items() if state.domain}
    wanted = {(link.origin, link.wiring.consumer) for link in topology.links if not link.absent}
    found = []
    for place in sorted(place for place in live if place.site in inputs.writable_sites):

        def copies_of(claim: Claim, here: Place = place) -> AccountSnapshot | None:
            # Only a server without a domain names none, and then it can only be this one or an unknown leaf.
            alone = here.site if not live[here].domain else ""
            return live.get(
                Place(claim.site or by_domain.get(claim.domain or "", "" if claim.domain else alone), claim.account)
            )

        for suspect in suspects(place, live[place], copies_of):
            if (suspect.stream, suspect.name) in wanted:
                suspect = replace(suspect, is_orphan=False, reason="Its link is still in the topology.")
            found.append(suspect)
    orphans = [suspect for suspect in found if suspect.is_orphan]
    deletes = inputs.options.get("nats_cleanup_delete", False)
    plan = removal(orphans if deletes else [])
    if not check_mode:
        carry_out(plan, dispatcher)
    fate = "orphan" if check_mode or not deletes else "deleted"
    lines = [
        f"{fate if s.is_orphan else 'kept':7}  {s.stream}/{s.name} holds back {s.held_back} messages. {s.reason}"
        for s in found
    ]
    advice = ["Pass -e nats_cleanup_delete=true to delete the orphans."] if orphans and not deletes else []
    stats = {"orphans": [orphan.as_report() for orphan in orphans], "deleted": fate == "deleted"}
    return {
        **summary(plan.changes),
        "lines": lines + advice or ["Every sourcing durable is in use."],
        "warnings": [f"{place} was not asked: {failure.message}" for place, failure in failures.items()],
        **published("nats_cleanup", stats),
    }
