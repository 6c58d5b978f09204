"""The controller's part of a rollout: judge all hosts' proposals before any writes, then call the steps that apply."""

from __future__ import annotations

from dataclasses import dataclass, replace

from ...module_utils._ansible.results import Result
from ...module_utils._client.cluster_health import Health
from ...module_utils._client.dispatch import Dispatcher, JobFailure
from ...module_utils._core.base.errors import Failure, Problems, listing
from ...module_utils._core.deploy import approval, consent
from ...module_utils._core.deploy.messages import Proposal
from ...module_utils._core.deploy.plan import PlanEntry
from ...module_utils._core.deploy.planned_configs import refuse_v2_over_v1_grants
from ...module_utils._core.deploy.server_changes import ConfigDescriber, is_first_config, of_server
from ...module_utils._core.nats.endpoint import Endpoint
from ...module_utils._core.targets.whole_config import server_name
from ...module_utils._core.topology.objects import Place
from .. import _run_state as run_state
from .._inputs import Inputs
from .._ledger import Ledger
from .._planned import PLANNED
from . import accounts
from .server_plan import note_stored_twice, staged_configs

# A healthy cluster under load shows a lagging replica now and then, so it gets a little time to look fit.
_SETTLING_SECONDS = 10
# Each plan that is overtaken means that another run got through, so this many runs may meet at one host.
_MOST_PLANS = 10


@dataclass(frozen=True)
class Clearance:
    """What one host has been cleared to do."""

    proposal: Proposal
    # What changes in its config.
    described: tuple[PlanEntry, ...]
    # The system account, and whether its client runs on the host.
    system: Place
    endpoint: Endpoint | None
    on_host: bool
    # The servers to wait for, if it restarts in a roll.
    cluster: tuple[str, ...]
    # False if it may not fall back on a restart, when its server refuses a reload.
    may_restart: bool
    has_gateways: bool = False
    is_done: bool = False

    @property
    def steps(self) -> tuple[str, ...]:
        return consent.steps_of(self.proposal, bool(self.cluster))


APPROVED_CHANGE: run_state.Slot[Clearance] = run_state.Slot("approved change")


def review(inputs: Inputs, dispatcher: Dispatcher, ledger: Ledger, check_mode: bool) -> Result:
    planned, problems, approvals = PLANNED.require(), Problems(), {}
    topology = inputs.remembering(planned.fleet_members).topology
    describer = ConfigDescriber(topology, planned.links)
    for site in topology.sites.values():
        for name in (name for name in site.hosts if name in planned.hosts):
            proposal, host = run_state.OUTCOME.of(name).get(), inputs.hosts[name]
            if not isinstance(proposal, Proposal):
                problems.add(name, proposal.message if isinstance(proposal, JobFailure) else "it was not checked.")
                continue
            endpoint = dispatcher.endpoints.get(site.system)
            cluster = consent.cluster_to_wait_for(site, name, inputs.hosts)
            consent.check(site, host, proposal, bool(cluster), bool(endpoint), problems)
            if ledger.approved and not approval.covers_server(ledger.approved, name, proposal.action):
                problems.add(name, f"the approved plan has no {proposal.action} of this server. Make a new plan.")
            may_restart = (
                not host.lacks_restart_command
                and host.allow_restart
                and not ledger.has_blank_approval
                and (not ledger.approved or approval.covers_server(ledger.approved, name, "restart"))
            )
            described = describer.describe(site.name, name, proposal.changes, joins=site.name in planned.configured)
            approvals[name] = Clearance(
                proposal,
                tuple(described),
                site.system,
                endpoint,
                site.run_on_host,
                cluster,
                may_restart,
                bool(site.clusters),
            )
    if not ledger.is_planning:
        proposed = [change for name, one in approvals.items() for change in _changes(name, one)]
        ledger.check_blank_approval(proposed, problems)
    refuse_v2_over_v1_grants(staged_configs(), problems)
    note_stored_twice(ledger)
    if not problems or ledger.is_planning:
        _check_health(inputs, dispatcher, approvals, problems)
    ledger.refuse(problems)

    for name, approved in approvals.items():
        APPROVED_CHANGE.of(name).put(approved)
        if check_mode:
            _note(ledger, name, approved)
    run_state.HOSTS_AT_WORK.put(frozenset(approvals))
    busy = [one for one in approvals.values() if one.proposal.action != "none" or one.proposal.reconnect]
    busy_sites = {one.system.site for one in busy} | {
        site.name for site in topology.sites.values() if set(site.hosts) & set(planned.hosts) - approvals.keys()
    }
    busy_sites.update(accounts.PENDING.require())
    forecast = {place: live for place, live in planned.forecast.items() if place.site in busy_sites}
    PLANNED.put(replace(planned, forecast=forecast, needs_another_pass=planned.needs_another_pass and bool(busy)))
    following = _step_after("", list(approvals.values())) if not ledger.is_planning or ledger.shows_diffs else ""
    return {"next": accounts.first(following or ledger.end_of_role), "warnings": list(problems.warnings)}


def conclude(step: str, ledger: Ledger, check_mode: bool) -> Result:
    """Note what the hosts have done in this step, and say what follows it."""
    approvals = {name: APPROVED_CHANGE.of(name).require() for name in sorted(run_state.HOSTS_AT_WORK.require())}
    for name, approved in approvals.items():
        if approved.is_done:
            _note(ledger, name, approved)
            APPROVED_CHANGE.of(name).put(replace(approved, is_done=False))
    overtaken = run_state.OVERTAKEN_HOST.get()
    following = _step_after(step, list(approvals.values()))
    # Restarts wait for the next plan if a host still lacks its grants.
    if following and not (overtaken and following != "reconnect"):
        return {"next": following}
    plans = (run_state.OVERTAKEN_PLANS.get() or 0) + 1 if overtaken else 0
    run_state.OVERTAKEN_HOST.drop()
    run_state.OVERTAKEN_PLANS.put(plans)
    if plans >= _MOST_PLANS:
        raise Failure(
            f"{overtaken}: its config changed under {plans} plans in a row. Stop what writes it, and run again."
        )
    plans_again = (overtaken or PLANNED.require().needs_another_pass) and not check_mode
    return {"next": "servers" if plans_again else ledger.end_of_role}


def _step_after(step: str, approvals: list[Clearance]) -> str:
    later = consent.STEPS[consent.STEPS.index(step) + 1 :] if step else consent.STEPS
    return next((one for one in later if any(one in approved.steps for approved in approvals)), "")


def _note(ledger: Ledger, name: str, approved: Clearance) -> None:
    ledger.note(name, _changes(name, approved))


def _changes(name: str, approved: Clearance) -> list[PlanEntry]:
    return [*approved.described, *of_server(name, approved.proposal)]


def _check_health(inputs: Inputs, dispatcher: Dispatcher, approvals: dict[str, Clearance], problems: Problems) -> None:
    """A node that gets its first config in this run is not missing. It starts before the roll, which waits for it."""
    joining = {
        server_name(inputs.hosts[name]) for name, one in approvals.items() if is_first_config(one.proposal.changes)
    }
    rolled = {
        one.system: Health(
            tuple(name for name in one.cluster if name not in joining), _SETTLING_SECONDS, one.has_gateways
        )
        for one in approvals.values()
        if "roll" in one.steps and one.endpoint
    }
    for place, faults in dispatcher.each(rolled).items():
        if faults:
            said = faults.message if isinstance(faults, JobFailure) else listing(faults)
            problems.add(
                inputs.topology.sites[place.site].path,
                f"the cluster is degraded, so it is not rolled: {said}. Repair it first, or accept an outage with "
                "nats_server_rolling: false.",
            )
