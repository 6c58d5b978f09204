"""Render every host's config from the topology, the hosts' inspections and the live streams."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace

from ...module_utils._ansible.results import Result
from ...module_utils._client.connection import public_key
from ...module_utils._client.dispatch import Dispatcher, JobFailure
from ...module_utils._core.base.errors import Failure, Problems, listing
from ...module_utils._core.deploy.kept_logins import digests_in, kept_on_previous, refuse_half_changed_logins
from ...module_utils._core.deploy.messages import Proposal
from ...module_utils._core.deploy.operator_rules import routes_that_wait
from ...module_utils._core.deploy.planned_configs import RenderedConfig, stored_twice
from ...module_utils._core.deploy.planner import ServerPlanner, as_deployed
from ...module_utils._core.grants.flags import ServerVersions
from ...module_utils._core.grants.rendering import Rendering
from ...module_utils._core.grants.retained import retained_links
from ...module_utils._core.jetstream.snapshot import AccountSnapshot
from ...module_utils._core.nats.versions import OLDEST_SUPPORTED
from ...module_utils._core.planning.offline import check_replicas
from ...module_utils._core.planning.plan import JetStreamPlan
from ...module_utils._core.planning.topology_planner import TopologyPlanner
from ...module_utils._core.targets import record
from ...module_utils._core.targets.target import HostConfig, HostFacts
from ...module_utils._core.topology.objects import Place
from ...module_utils._host import tls_files
from ...module_utils._workflows.converge import read_accounts
from ...module_utils._workflows.retirement import Retired, retire_links
from ...module_utils._workflows.standings import find_standings
from .._host_record import read_host, update_host
from .._inputs import client_files
from .._roster import with_absent_members, with_found_accounts
from .._run import Run, ServerPass
from .accounts import OperatorSites
from .app_rollout import AppRollout
from .capacity import CapacityCheck, with_live_limits
from .inspection import host_answers

# Stands in for a host, as the source of the changes at retired sites.
_RETIREMENT = " retirement"


def render(run: Run, dispatcher: Dispatcher) -> Result:
    """Render the configs, and refuse whatever would fail later. A host whose config may change is due to stage it."""
    return _Renderer(run, dispatcher).render()


def staged_configs(run: Run) -> dict[str, RenderedConfig]:
    """Return the rendered configs, with the outline of each spliced config whose host has staged it."""
    configs = dict(run.rendered.configs)
    for name, config in configs.items():
        if not config.text and isinstance(proposal := read_host(name).outcome, Proposal):
            configs[name] = replace(config, spliced=proposal.spliced)
    return configs


def note_stored_twice(run: Run) -> None:
    """Warn of copies that would store messages twice. This replaces the warnings of an earlier look, which saw less."""
    run.ledger.config_warnings = stored_twice(run.inputs.topology, staged_configs(run), run.inputs.logins)


class _Renderer:
    """One pass. It begins by reading all that the hosts, the resolvers and the accounts have to say."""

    def __init__(self, run: Run, dispatcher: Dispatcher) -> None:
        self._run = run
        self._dispatcher = dispatcher
        self._problems = Problems()
        inputs = with_found_accounts(run.inputs, dispatcher)
        answers = host_answers(run)
        self._inspections = answers.inspections
        self._offline = answers.offline
        self._operator_sites = OperatorSites(inputs, dispatcher, self._inspections, self._offline, self._problems)
        for name, lines in self._operator_sites.records().items():
            answers.records.setdefault(name, record.GrantRecord()).read(lines)
        inputs = with_absent_members(inputs, dispatcher, record.trusted_members(inputs.fleet_hubs, answers.records))
        self._inputs = inputs
        self._topology = inputs.topology
        self._prune = inputs.options.get("nats_jetstream_prune", False)
        # The links that the configs have granted so far.
        self._recorded = record.trusted_links(self._topology, answers.records)
        self._writable = inputs.writable_sites - self._offline.keys()
        readable = inputs.readable_sites - self._offline.keys() - self._stopped_sites()
        self._live, self._failures, self._without_login = read_accounts(
            self._topology, dispatcher, readable, self._prune
        )
        self._planner = ServerPlanner(
            self._topology,
            inputs.hosts,
            self._inspections,
            inputs.unknown_patterns,
            self._problems,
            inputs.logins.operators,
        )

    def render(self) -> Result:
        run = self._run
        versions = self._check_servers()
        run.ledger.refuse(self._problems)

        changeable = {place: state for place, state in self._live.items() if place.site in self._writable}
        retained = retained_links(
            self._topology, self._recorded.values(), changeable, self._without_login, as_if_removed=run.check_mode
        )
        rendering = self._planner.rendering(versions, retained, self._recorded, to_the_end=run.check_mode)
        expected = {place: as_deployed(state, versions[place.site]) for place, state in self._live.items()}
        plan = self._try_streams(expected)
        run.ledger.refuse(plan.problems)

        configs = self._render_configs_and_jwts(rendering)
        self._check_capacity(versions, plan, configs)
        self._count_previous_logins()
        run.ledger.refuse(self._problems)

        retired = self._retire_links()
        self._planner.warn_of_cleartext()
        run.server_pass = self._sum_up(versions, rendering, configs, bool(retained))
        for name in run.server_pass.changing_hosts:
            _hand_over(name, configs[name])
        run.set_due("stage", run.server_pass.changing_hosts)
        run.ledger.fleets = self._topology.fleets
        note_stored_twice(run)
        return {"changed": bool(retired.changes), "warnings": [*self._problems.warnings, *retired.warnings]}

    def _stopped_sites(self) -> set[str]:
        down = {name for name, found in self._inspections.items() if not found.running}
        return {site.name for site in self._topology.sites.values() if site.hosts and down.issuperset(site.hosts)}

    def _check_servers(self) -> ServerVersions:
        """Check the hosts and their logins against the topology, and return the version of each server."""
        inputs = self._inputs
        problems = self._problems
        for warning in inputs.logins.warnings:
            problems.warn("", warning)
        for edge, reason in self._offline.items():
            problems.warn("", f"{edge} is offline, and stays as it is: {reason}")
        for place, failure in self._failures.items():
            if self._is_lasting(place, failure):
                problems.add(str(place), failure.message)
        answering = {place.site: state.version for place, state in self._live.items()}
        versions = self._planner.versions({**self._operator_sites.versions(), **answering}, self._run.check_mode)
        self._planner.check_sites()
        self._check_client_files()
        check_replicas(self._topology, inputs.hand_written_sites, problems)
        self._choose_logins()
        return versions

    def _is_lasting(self, place: Place, failure: JobFailure) -> bool:
        """Tell whether a refusal will outlast this run. A whole config or a JWT is about to bring our own logins."""
        is_hand_written = place.site in self._inputs.hand_written_sites
        return not failure.offline and is_hand_written and not self._inputs.logins.is_derived(place)

    def _check_client_files(self) -> None:
        """Require the controller's TLS files now. No connection would miss them until the site's servers run."""
        for site in (self._topology.sites[name] for name in sorted(self._writable)):
            try:
                if not site.run_on_host:
                    tls_files.require(client_files(site), "the controller", "this key")
            except Failure as failure:
                self._problems.add(f"{site.path}.tls", str(failure))

    def _choose_logins(self) -> None:
        """Keep those routes and leaves on their previous password whose other side does not change in this pass."""
        logins = self._inputs.logins
        refuse_half_changed_logins(self._topology, self._inspections, self._problems)
        deployed = {name: digests_in(found) for name, found in self._inspections.items()}
        on_previous = kept_on_previous(self._topology, logins, deployed, self._problems)
        # Check mode has one pass, which shows where the last would end.
        if not self._run.check_mode:
            on_previous |= set(routes_that_wait(self._topology, logins, self._inspections))
        logins.on_previous = on_previous

    def _try_streams(self, expected: Mapping[Place, AccountSnapshot]) -> JetStreamPlan:
        """Try the JetStream plan for the servers as they will be, so that its refusals come before any config."""
        standings = find_standings(self._topology, expected, self._dispatcher, changes_only=True)
        topology = with_live_limits(self._topology, self._inputs.hand_written_sites)
        planner = TopologyPlanner(
            topology, expected, self._writable, self._without_login, self._prune, standings=standings
        )
        return planner.plan

    def _check_capacity(self, versions: ServerVersions, plan: JetStreamPlan, configs: Mapping[str, HostConfig]) -> None:
        """Do the arithmetic of each site's stores and accounts, before any server gets new limits."""
        changing = {name for name, config in configs.items() if self._planner.may_change(name, config)}
        check = CapacityCheck(self._inputs, self._dispatcher, self._live, self._planner.accounts_with_streams(), plan)
        for site in (self._topology.sites[name] for name in sorted(self._writable)):
            inspections = {name: self._inspections[name] for name in site.hosts if name in configs}
            is_changing = site.name in self._operator_sites.pending or not changing.isdisjoint(site.hosts)
            facts = check.facts(site, versions[site.name], inspections, self._run.site_states.get(site.name))
            check.check(facts, is_changing, self._problems)

    def _render_configs_and_jwts(self, rendering: Rendering) -> dict[str, HostConfig]:
        inputs = self._inputs
        certificates = {name: found.certificates for name, found in self._inspections.items()}
        spared = {*self._offline, *self._operator_sites.leaves_to_spare(inputs)}
        facts = HostFacts(inputs.hosts, inputs.logins, public_key, certificates)
        configs = self._planner.configs(rendering, facts, spared)
        sites = self._topology.sites.values()
        reached = {site.name for site in sites if site.hosts and configs.keys() >= set(site.hosts)}
        links = {*rendering.links, *self._recorded.values()}
        self._operator_sites.plan(inputs, rendering, links, reached - inputs.hand_written_sites)
        return configs

    def _count_previous_logins(self) -> None:
        """Only the first pass does, since a later one would find the logins that this run has just superseded."""
        if self._run.server_pass or not self._topology.apps:
            return
        records = {name: lines for name, lines in self._operator_sites.records().items() if name in self._writable}
        for name in sorted(self._writable):
            inspected = (
                self._inspections[host] for host in self._topology.sites[name].hosts if host in self._inspections
            )
            records.setdefault(name, [line for found in inspected for line in found.record])
        rollout = AppRollout(self._inputs, self._dispatcher, self._running_nodes())
        rollout.warn_of_previous_logins(records, self._problems)

    def _running_nodes(self) -> dict[str, int]:
        """Count the nodes of each site that are known to run, from their hosts, the survey and the resolvers."""
        counts = self._operator_sites.running_nodes()
        for name, site in self._topology.sites.items():
            running = [host for host in site.hosts if host in self._inspections and self._inspections[host].running]
            surveyed = self._run.site_states[name].nodes if name in self._run.site_states else ()
            counts[name] = max(counts.get(name, 0), len(running), len(surveyed))
        return counts

    def _retire_links(self) -> Retired:
        """Drain the links of retired members in the first pass, while their grants are still in force."""
        if self._run.server_pass:
            return Retired()
        timeout = None if self._run.check_mode else self._inputs.verify_timeout
        retired = retire_links(self._topology, self._dispatcher, self._writable, timeout)
        self._run.ledger.note(_RETIREMENT, retired.changes)
        return retired

    def _sum_up(
        self, versions: ServerVersions, rendering: Rendering, configs: Mapping[str, HostConfig], has_retained: bool
    ) -> ServerPass:
        rendered = {}
        for site, nodes in versions.items():
            for node in (node for node in nodes if node.name in configs):
                path = self._inputs.hosts[node.name].config_file
                rendered[node.name] = RenderedConfig.of(path, configs[node.name], node, rendering.flags.of(site, node))
        changing = tuple(name for name in rendered if self._planner.may_change(name, configs[name]))
        pending = self._operator_sites.pending
        waiting = [name for name, site in pending.items() if not site.is_ready]
        if waiting and not changing and not self._run.check_mode:
            self._problems.warn(
                "", f"The JWTs of {listing(waiting)} wait until all servers there run their new config."
            )
        forecast = self._forecast(versions, changing)
        unasked = forecast.keys() - self._live.keys()
        with_streams = self._planner.accounts_with_streams() | self._operator_sites.with_streams(self._inputs, unasked)
        # A later pass of this run would find its own work in the records.
        first_pass = self._run.server_pass
        recorded_ends = {(link.origin, link.target) for link in self._recorded.values()}
        return ServerPass(
            configs=rendered,
            changing_hosts=changing,
            pending_jwts=pending,
            offline=self._offline,
            forecast=forecast,
            unread=with_streams - self._live.keys(),
            configured=self._planner.configured_sites(),
            links={*rendering.links, *self._recorded.values()} if changing else (),
            waits_for_a_start=rendering.flags.held_back or bool(waiting),
            has_grants_to_withdraw=has_retained,
            fleet_members={fleet: set(names) for fleet, names in self._topology.fleets.items()},
            have_run=first_pass.have_run if first_pass else recorded_ends,
            records={name: self._inspections[name].record for name in changing},
            running_nodes=self._running_nodes(),
        )

    def _forecast(self, versions: ServerVersions, changing: Collection[str]) -> dict[Place, AccountSnapshot]:
        """Make an empty account, on servers as they will be, for each account of a site that changes."""
        forecast = {}
        for site in self._topology.sites.values():
            if site.name in self._operator_sites.pending or any(name in changing for name in site.hosts):
                empty = as_deployed(AccountSnapshot(OLDEST_SUPPORTED, domain=site.domain), versions[site.name])
                forecast.update({Place(site.name, account): empty for account in site.accounts})
        return forecast


def _hand_over(name: str, config: HostConfig) -> None:
    """Add a host's new config to its request."""
    if request := read_host(name).request:
        update_host(name, request=replace(request, text=config.text, additions=config.additions, creds=config.creds))
