"""Read each site's nodes before any config is rendered, and plan or refuse the changes of its members."""

from __future__ import annotations

import sys
from dataclasses import dataclass, replace

from ...module_utils._ansible.results import Result
from ...module_utils._client.dispatch import Dispatcher, JobFailure
from ...module_utils._client.site_state import SurveySite
from ...module_utils._core.base.errors import Problems
from ...module_utils._core.cluster import health, lost, membership
from ...module_utils._core.cluster.roster import Leaver, Roster, Starter
from ...module_utils._core.cluster.state import Node, SiteState, Store
from ...module_utils._core.deploy.messages import Inspection, RetiredServer
from ...module_utils._core.deploy.plan import PlanEntry
from ...module_utils._core.nats.server_tags import tags_in
from ...module_utils._core.nats.versions import OLDEST_SUPPORTED
from ...module_utils._core.topology import derived_names
from ...module_utils._core.topology.host_settings import MANAGED_SERVICES
from ...module_utils._core.topology.model import Site
from ...module_utils._workflows.leases import Identity
from ...module_utils._workflows.members import Stretch, find_lost
from .._cluster_roster import places_of, roster_of
from .._host_record import read_host
from .._roster import with_found_accounts
from .._run import Run
from .inspection import HostAnswers, host_answers

# Stands in for a host, as the source of the changes of members.
MEMBERS = " members"


@dataclass(frozen=True, repr=False)
class MemberChange:
    """One cluster's change of members, between two tasks."""

    roster: Roster
    # What the last task on the controller has asked of the hosts, and who this run is to the cluster's lease.
    last_stretch: Stretch | None = None
    identity: Identity | None = None


def survey(run: Run, dispatcher: Dispatcher) -> Result:
    answers = host_answers(run)
    sites = [site for site in run.inputs.topology.sites.values() if _is_surveyed(run, site, answers)]
    rosters = {site.name: _roster(run, site, answers) for site in sites}
    jobs = {
        site.system: SurveySite(also=tuple(one.name for one in rosters[site.name].leavers if one.is_running))
        for site in sites
        if site.system in dispatcher.endpoints and not _is_stopped(site, answers)
    }
    found = dispatcher.each(jobs)
    run.site_states = {place.site: state for place, state in found.items() if isinstance(state, SiteState)}
    has_waited = run.has_members_waiting
    run.member_changes = ()
    run.planned_members = ()
    run.has_members_waiting = False
    run.inputs = replace(run.inputs, lost={})

    problems = Problems()
    for site in (site for site in sites if _may_change_members(run, site)):
        roster = rosters[site.name]
        state = run.site_states.get(site.name)
        if _is_stopped(site, answers):
            state = SiteState(is_clustered=True)
        if state and state.is_clustered:
            _plan(run, dispatcher, roster, state, problems)
        if site.retired_nodes and not (state and (state.leader or not state.is_clustered)):
            # This pass may start the servers, or bring the system login.
            tries_again = site.system in dispatcher.endpoints and not (has_waited or run.check_mode)
            run.has_members_waiting |= tries_again
            if not tries_again:
                _warn_of_waiting(site, found.get(site.system), problems)
    run.ledger.refuse(problems)
    run.ledger.hold_to_approval(run.planned_members)
    if run.check_mode:
        run.ledger.note(MEMBERS, run.planned_members)
    return {"warnings": list(problems.warnings), "changed": bool(run.planned_members) and run.is_check_run}


def leaver_on(name: str, host: str, found: RetiredServer, service: str) -> Leaver:
    return Leaver(
        name,
        host,
        is_running=found.is_running,
        is_barred=found.is_barred,
        has_streams=found.has_streams,
        can_reload=found.is_running and service != "none",
        can_stop=service in MANAGED_SERVICES,
    )


def _is_surveyed(run: Run, site: Site, answers: HostAnswers) -> bool:
    """A single server whose client runs on its host is spared the survey, which would cost a fleet another task."""
    is_costly = site.run_on_host and len(site.hosts) == 1 and not site.retired_nodes
    return site.name in run.inputs.writable_sites and site.name not in answers.offline and not is_costly


def _may_change_members(run: Run, site: Site) -> bool:
    """A site of which this inventory lacks hosts stays as it is."""
    is_cluster = len(site.hosts) > 1 or bool(site.hosts and site.retired_nodes)
    return is_cluster and site.name not in run.inputs.unknown_patterns


def _is_stopped(site: Site, answers: HostAnswers) -> bool:
    found = [answers.inspections.get(name) for name in site.hosts]
    return bool(found) and all(inspection and not inspection.running for inspection in found)


def _plan(run: Run, dispatcher: Dispatcher, roster: Roster, state: SiteState, problems: Problems) -> None:
    if state.leader:
        for warning in health.stray_warnings(roster, state):
            problems.warn("", warning)
    if not (membership.has_work(roster, state) or roster.leaving(state)):
        return
    inputs = with_found_accounts(run.inputs, dispatcher) if state.leader else run.inputs
    roster = replace(roster, places=places_of(inputs, roster.site, dispatcher))
    given_up: list[PlanEntry] = []
    if membership.has_dead_leavers(roster, state):
        state, gone = find_lost(roster, state, dispatcher)
        lost.check(roster, state, gone, problems)
        given_up += lost.changes(roster, state, gone)
        run.inputs = replace(run.inputs, lost={**run.inputs.lost, **lost.names_by_account(gone)})
    membership.check(roster, state, problems)
    run.planned_members += (*membership.changes(roster, state), *given_up)
    if not run.check_mode and membership.has_work(roster, state):
        run.member_changes += (MemberChange(roster),)


def _warn_of_waiting(site: Site, answer: object, problems: Problems) -> None:
    if isinstance(answer, SiteState):
        why = "it has no meta leader."
    elif isinstance(answer, JobFailure):
        why = f"its system account did not answer: {answer.message}"
    else:
        why = "its servers are stopped, or there is no login for its system account."
    problems.warn(f"{site.path}.retired", f"no node of {site.name} can leave for now, since {why}")


def _roster(run: Run, site: Site, answers: HostAnswers) -> Roster:
    """Complete the topology's roster with what the hosts have found."""
    roster = roster_of(run.inputs, site)
    inspections = {name: answers.inspections[name] for name in site.hosts if name in answers.inspections}
    seen = [leaver for host in site.leaving_hosts if (leaver := _leaver(run, site, host))]
    known = {leaver.name for leaver in seen}
    starters = [
        _starter(run, site, name, found)
        for name, found in inspections.items()
        if not found.running and run.inputs.hosts[name].service != "none"
    ]
    holds_streams = any(found.accounts_with_streams for found in inspections.values())
    holds_streams |= any(leaver.has_streams for leaver in seen if leaver.host and not leaver.is_barred)
    return replace(
        roster,
        leavers=(*seen, *(leaver for leaver in roster.leavers if leaver.name not in known)),
        starters=tuple(starters),
        holds_streams=holds_streams,
    )


def _leaver(run: Run, site: Site, host: str) -> Leaver | None:
    """Return None for a host that has not answered, or whose config is not that of this site's node."""
    name = derived_names.token(host)
    if host not in run.inputs.limit:
        return Leaver(name, is_outside_the_run=True)
    found = read_host(host).outcome
    if not isinstance(found, RetiredServer) or not found.server_name:
        return None
    settings = run.inputs.retired_hosts[host]
    is_ours = found.server_name == name and found.cluster in (site.name, *site.clusters)
    if settings.owns_config and not is_ours:
        return None
    return leaver_on(found.server_name, host, found, settings.service)


def _starter(run: Run, site: Site, name: str, found: Inspection) -> Starter:
    """Its stores' limits are known only once it runs. Each move is checked against them then."""
    host = run.inputs.hosts[name]
    unknown = Store(limit=sys.maxsize)
    jetstream = host.settings.get("jetstream")
    node = Node(
        name=derived_names.token(name) if host.owns_config else "",
        version=found.version or OLDEST_SUPPORTED,
        cluster=site.cluster_of(name)[0],
        tags=tuple(tags_in(host.settings)),
        file=unknown,
        memory=unknown,
        unique_tag=str(jetstream.get("unique_tag", "")).lower() if isinstance(jetstream, dict) else "",
    )
    return Starter(name, node, has_config=found.has_config, has_streams=bool(found.accounts_with_streams))
