"""Judge all hosts' proposals before any host writes, and note what the hosts have done in a rollout."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from ...module_utils._ansible.results import Result
from ...module_utils._client.cluster_health import Health
from ...module_utils._client.dispatch import Dispatcher, JobFailure
from ...module_utils._core.base.errors import Problems, listing
from ...module_utils._core.cluster import restarts
from ...module_utils._core.deploy import approval, consent, rollout_rules
from ...module_utils._core.deploy.app_changes import AppChanges
from ...module_utils._core.deploy.messages import Proposal
from ...module_utils._core.deploy.plan import PlanEntry
from ...module_utils._core.deploy.planned_configs import refuse_v2_over_v1_grants
from ...module_utils._core.deploy.server_changes import ConfigDescriber, is_first_config, of_server
from ...module_utils._core.targets.whole_config import server_name
from ...module_utils._core.topology.model import Topology
from .._cluster_roster import places_known, roster_of
from .._host_record import Clearance, read_host, update_host
from .._run import Run
from .app_rollout import AppRollout
from .server_plan import note_stored_twice, staged_configs

# A healthy cluster under load shows a lagging replica now and then, so it gets a little time to look fit.
_SETTLING_SECONDS = 10
_ROLLOUT_STEPS = ("reload", "reconnect", "restart", "start_again", "roll")


def review(run: Run, dispatcher: Dispatcher) -> Result:
    """Clear each host for what it proposes, or refuse the whole rollout."""
    ledger = run.ledger
    problems = Problems()
    topology = run.inputs.remembering(run.rendered.fleet_members).topology
    clearances = _clear_hosts(run, topology, dispatcher, problems)
    clearances = _with_apps(run, topology, dispatcher, clearances, problems)
    clearances = _with_costs_of_rolls(run, clearances, problems)
    if not ledger.is_planning:
        proposed = [change for name, clearance in clearances.items() for change in _changes(name, clearance)]
        ledger.check_blank_approval(proposed, problems)
    refuse_v2_over_v1_grants(staged_configs(run), problems)
    note_stored_twice(run)
    if not problems or ledger.is_planning:
        _check_health(run, dispatcher, clearances, problems)
    ledger.refuse(problems)

    for name, clearance in clearances.items():
        update_host(name, clearance=clearance, rollout=tuple(clearances))
        if run.check_mode:
            ledger.note(name, _changes(name, clearance))
    _set_due(run, clearances)
    _forget_idle_sites(run, topology, clearances)
    return {"warnings": list(problems.warnings)}


def note_rollout(run: Run) -> None:
    """Note what the hosts have done in a step. A host whose server refused its reload is due for a restart now."""
    clearances = {}
    for name in run.rendered.changing_hosts:
        record = read_host(name)
        if record.is_overtaken:
            run.overtaken_host = name
        if clearance := record.clearance:
            clearances[name] = clearance
            if clearance.is_done:
                run.ledger.note(name, _changes(name, clearance))
                update_host(name, clearance=replace(clearance, is_done=False))
    _set_due(run, clearances)


def conclude(run: Run) -> Result:
    """End a pass over the servers, and decide whether another has to follow."""
    run.overtaken_passes = rollout_rules.count_overtaken_passes(run.overtaken_host, run.overtaken_passes)
    waits = run.rendered.waits_for_a_start or run.has_members_waiting
    run.needs_another_pass = bool(run.overtaken_host or waits) and not run.check_mode
    return {}


def _clear_hosts(run: Run, topology: Topology, dispatcher: Dispatcher, problems: Problems) -> dict[str, Clearance]:
    rendered = run.rendered
    approved = run.ledger.approved
    describer = ConfigDescriber(topology, rendered.links)
    clearances = {}
    for site in topology.sites.values():
        for name in (name for name in site.hosts if name in rendered.changing_hosts):
            proposal = read_host(name).outcome
            if not isinstance(proposal, Proposal):
                problems.add(name, proposal.message if isinstance(proposal, JobFailure) else "it was not checked.")
                continue
            host = run.inputs.hosts[name]
            endpoint = dispatcher.endpoints.get(site.system)
            cluster = consent.cluster_to_wait_for(site, name, run.inputs.hosts)
            consent.check(site, host, proposal, bool(cluster), bool(endpoint), problems)
            if approved and not approval.covers_server(approved, name, proposal.action):
                problems.add(name, f"the approved plan has no {proposal.action} of this server. Make a new plan.")
            described = describer.describe(site.name, name, proposal.changes, joins=site.name in rendered.configured)
            clearances[name] = Clearance(
                proposal=proposal,
                described=tuple(described),
                system=site.system,
                endpoint=endpoint,
                on_host=site.run_on_host,
                cluster=cluster,
                may_restart=rollout_rules.may_fall_back(host, approved, run.ledger.has_blank_approval),
                has_gateways=bool(site.clusters),
            )
    return clearances


def _with_apps(
    run: Run, topology: Topology, dispatcher: Dispatcher, clearances: dict[str, Clearance], problems: Problems
) -> dict[str, Clearance]:
    """Describe each host's change of apps, and refuse one that would cut their clients off."""
    changes = {}
    for name, clearance in clearances.items():
        site, differences = topology.sites[clearance.system.site], clearance.proposal.changes
        # A node that joins a cluster brings no app that the cluster lacks.
        if not site.has_operator and not (is_first_config(differences) and site.name in run.rendered.configured):
            apps = AppChanges(topology, run.inputs.logins.apps, site.name, run.rendered.records[name], differences)
            changes[name] = apps, clearance.described
    reviewed = AppRollout(run.inputs, dispatcher, run.rendered.running_nodes).review(changes, problems)
    return {name: replace(one, described=tuple(reviewed.get(name, one.described))) for name, one in clearances.items()}


def _set_due(run: Run, clearances: Mapping[str, Clearance]) -> None:
    hosts_by_step: dict[str, list[str]] = defaultdict(list)
    for name, clearance in clearances.items():
        for step in clearance.steps:
            hosts_by_step[step].append(name)
    for step in _ROLLOUT_STEPS:
        run.set_due(step, hosts_by_step[step])


def _forget_idle_sites(run: Run, topology: Topology, clearances: Mapping[str, Clearance]) -> None:
    """Drop the forecast of each site whose hosts have turned out to have nothing to do."""
    rendered = run.rendered
    busy = [one for one in clearances.values() if one.proposal.action != "none" or one.proposal.reconnect]
    refused = set(rendered.changing_hosts) - clearances.keys()
    changing_sites = {
        *(clearance.system.site for clearance in busy),
        *(site.name for site in topology.sites.values() if refused.intersection(site.hosts)),
        *rendered.pending_jwts,
    }
    run.server_pass = replace(
        rendered,
        forecast={place: live for place, live in rendered.forecast.items() if place.site in changing_sites},
        waits_for_a_start=rendered.waits_for_a_start and bool(busy),
    )


def _changes(name: str, clearance: Clearance) -> list[PlanEntry]:
    changes = list(of_server(name, clearance.proposal))
    if clearance.destroys:
        changes[0] = replace(changes[0], destroys=clearance.destroys, destroys_bound="about")
    return [*clearance.described, *changes]


def _with_costs_of_rolls(run: Run, clearances: dict[str, Clearance], problems: Problems) -> dict[str, Clearance]:
    """Warn of what each roll empties, and count that toward the restart of the first host in the roll."""
    for site in (run.inputs.topology.sites[name] for name in run.site_states):
        rolled = [name for name in site.hosts if name in clearances and "roll" in clearances[name].steps]
        if not rolled:
            continue
        state = run.site_states[site.name]
        roster = roster_of(run.inputs, site, places_known(run.inputs, site))
        # What lies on a node that leaves moves before the roll. A hand-written config's node could be any.
        nodes = {
            *(server_name(run.inputs.hosts[name]) for name in rolled),
            *(one.name for one in roster.leaving(state)),
        }
        emptied = restarts.emptied(roster, state, state.nodes if roster.declared is None else nodes)
        if emptied.warning:
            problems.warn("", emptied.warning)
            clearances = {**clearances, rolled[0]: replace(clearances[rolled[0]], destroys=emptied.messages)}
    return clearances


def _check_health(run: Run, dispatcher: Dispatcher, clearances: Mapping[str, Clearance], problems: Problems) -> None:
    """Refuse to roll a degraded cluster.

    A node that gets its first config in this run is not missing. It starts before the roll, which waits for it. A
    cluster that a node is about to leave is judged only by the roll itself.
    """
    inputs = run.inputs
    shrinking = {change.address.partition("/")[0] for change in run.planned_members if change.action == "leave"}
    joining = {
        server_name(inputs.hosts[name])
        for name, clearance in clearances.items()
        if is_first_config(clearance.proposal.changes)
    }
    rolled = {}
    for clearance in clearances.values():
        if "roll" in clearance.steps and clearance.endpoint and clearance.system.site not in shrinking:
            servers = tuple(name for name in clearance.cluster if name not in joining)
            rolled[clearance.system] = Health(servers, _SETTLING_SECONDS, clearance.has_gateways)
    for place, faults in dispatcher.each(rolled).items():
        if faults:
            said = faults.message if isinstance(faults, JobFailure) else listing(faults)
            problems.add(
                inputs.topology.sites[place.site].path,
                f"the cluster is degraded, so it is not rolled: {said}. Repair it first, or accept an outage with "
                "nats_server_rolling: false.",
            )
