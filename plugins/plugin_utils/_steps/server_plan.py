"""The controller's part of the nats_server role, up to each host's new config."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from ...module_utils._ansible.results import Result
from ...module_utils._client.connection import public_key
from ...module_utils._client.dispatch import Dispatcher, JobFailure
from ...module_utils._core.base.errors import Failure, Problems, listing
from ...module_utils._core.deploy.kept_logins import digests_in, kept_on_previous, refuse_half_changed_logins
from ...module_utils._core.deploy.messages import HostRequest, Inspection, Proposal
from ...module_utils._core.deploy.operator_rules import routes_that_wait
from ...module_utils._core.deploy.planned_configs import RenderedConfig, stored_twice
from ...module_utils._core.deploy.planner import ServerPlanner, as_deployed
from ...module_utils._core.deploy.unreachable_hosts import way_on
from ...module_utils._core.grants.retained import retained_links
from ...module_utils._core.jetstream.snapshot import AccountSnapshot
from ...module_utils._core.nats.endpoint import Login
from ...module_utils._core.nats.versions import OLDEST_SUPPORTED
from ...module_utils._core.planning.offline import check_replicas
from ...module_utils._core.planning.topology_planner import TopologyPlanner
from ...module_utils._core.targets import record
from ...module_utils._core.targets.target import HostFacts
from ...module_utils._core.topology.model import Site
from ...module_utils._core.topology.objects import Place
from ...module_utils._host import tls_files
from ...module_utils._workflows.converge import read_accounts
from ...module_utils._workflows.retirement import Retired, retire_links
from ...module_utils._workflows.standings import find_standings
from .. import _run_state as run_state
from .._inputs import Inputs, client_host
from .._ledger import Ledger
from .._planned import PLANNED, Planned
from .._roster import with_absent_members
from . import accounts

PLANNED_CONFIGS: run_state.Slot[dict[str, RenderedConfig]] = run_state.Slot("planned configs")

# Stands in for a host, as the source of the changes at retired sites.
_RETIREMENT = " retirement"


def prepare(inputs: Inputs, play_hosts: list[str]) -> Result:
    """Hand each host of the play the little that it needs to inspect itself."""
    if inputs.unknown_patterns and not inputs.hosts:
        raise Failure("\n".join(inputs.unknown_patterns.values()))
    logins = inputs.logins
    for site in inputs.topology.sites.values():
        for name in site.hosts:
            host = replace(inputs.hosts[name], settings={})
            # A host can ask its server only with a password.
            can_ask = (site.name in inputs.hand_written_sites or host.service == "container") and not site.has_operator
            system = logins.account(site.system) if can_ask else None
            if host.service == "container":
                _require_password(site, name, system)
                host = replace(host, install_version=site.version or host.install_version)
            runs_client = site.run_on_host and name == client_host(site, inputs.limit)
            client_files = _client_files(site) if runs_client else ()
            run_state.HOST_REQUEST.of(name).put(HostRequest(host, system, client_files=client_files))
            run_state.OUTCOME.of(name).drop()
    run_state.HOSTS_AT_WORK.put(frozenset(name for name in play_hosts if name in inputs.hosts))
    run_state.HALTED_AT.drop()
    return {}


def _client_files(site: Site) -> tuple[str, ...]:
    """The TLS files with which the collection's own client connects to a site."""
    return tuple(path for key, path in (site.tls or {}).items() if key in ("ca", "cert", "key"))


def _check_client_files(sites: Iterable[Site], problems: Problems) -> None:
    """No connection shows that these are missing until the site's servers run."""
    for site in (site for site in sites if not site.run_on_host):
        try:
            tls_files.require(_client_files(site), "the controller", "this key")
        except Failure as failure:
            problems.add(f"{site.path}.tls", str(failure))


def _require_password(site: Site, name: str, system: Login | None) -> None:
    if site.has_operator:
        raise Failure(f"{name}: a container in operator mode is not supported. Give {site.path} servers instead.")
    if not (system and system.password):
        raise Failure(
            f"{name}: a server in a container is reloaded through its system account. List a user and a password in "
            f"nats_credentials.accounts.{site.system}."
        )


def plan(inputs: Inputs, dispatcher: Dispatcher, ledger: Ledger, check_mode: bool) -> Result:
    records, inspections, offline = _hosts_answers(inputs)
    problems = Problems()
    operator_sites = accounts.OperatorSites(inputs, dispatcher, inspections, offline, problems)
    for name, lines in operator_sites.records().items():
        records.setdefault(name, record.GrantRecord()).read(lines)
    inputs = with_absent_members(inputs, dispatcher, record.trusted_members(inputs.fleet_hubs, records))
    topology, prune = inputs.topology, inputs.options.get("nats_jetstream_prune", False)
    recorded = record.trusted_links(topology, records)
    down = {name for name, found in inspections.items() if not found.running}
    stopped = {site.name for site in topology.sites.values() if site.hosts and down.issuperset(site.hosts)}
    readable, writable = inputs.readable_sites - offline.keys(), inputs.writable_sites - offline.keys()
    live, failures, without_login = read_accounts(topology, dispatcher, readable - stopped, prune)

    for warning in inputs.logins.warnings:
        problems.warn("", warning)
    for edge, reason in offline.items():
        problems.warn("", f"{edge} is offline, and stays as it is: {reason}")
    for place, failure in failures.items():
        # A whole config or a JWT is about to bring our own logins. Anywhere else, a refusal will not go away.
        if not failure.offline and place.site in inputs.hand_written_sites and not inputs.logins.is_derived(place):
            problems.add(str(place), failure.message)
    planner = ServerPlanner(
        topology, inputs.hosts, inspections, inputs.unknown_patterns, problems, inputs.logins.operators
    )
    answering = {**operator_sites.versions(), **{place.site: state.version for place, state in live.items()}}
    versions = planner.versions(answering, check_mode)
    planner.check_sites()
    _check_client_files((topology.sites[name] for name in sorted(writable)), problems)
    check_replicas(topology, inputs.hand_written_sites, problems)
    refuse_half_changed_logins(topology, inspections, problems)
    deployed = {name: digests_in(found) for name, found in inspections.items()}
    on_previous = kept_on_previous(topology, inputs.logins, deployed, problems)
    # Check mode has one pass, which shows where the last would end.
    waiting_routes = () if check_mode else routes_that_wait(topology, inputs.logins, inspections)
    inputs.logins.on_previous = on_previous | set(waiting_routes)
    ledger.refuse(problems)

    changeable = {place: state for place, state in live.items() if place.site in writable}
    retained = retained_links(topology, recorded.values(), changeable, without_login, as_if_removed=check_mode)
    rendering = planner.rendering(versions, retained, recorded, to_the_end=check_mode)
    expected = {place: as_deployed(state, versions[place.site]) for place, state in live.items()}
    standings = find_standings(topology, expected, dispatcher, changes_only=True)
    ledger.refuse(
        TopologyPlanner(topology, expected, writable, without_login, prune, standings=standings).plan.problems
    )

    certificates = {name: found.certificates for name, found in inspections.items()}
    spared = {*offline, *operator_sites.leaves_to_spare(inputs)}
    configs = planner.configs(rendering, HostFacts(inputs.hosts, inputs.logins, public_key, certificates), spared)
    links = {*rendering.links, *recorded.values()}
    reached = {site.name for site in topology.sites.values() if site.hosts and configs.keys() >= set(site.hosts)}
    operator_sites.plan(inputs, rendering, links, reached - inputs.hand_written_sites)
    ledger.refuse(problems)

    retired = Retired()
    if first_pass := PLANNED.get():
        # A later pass of this run would find its own work in the records.
        have_run = first_pass.have_run
    else:
        retired = retire_links(topology, dispatcher, writable, None if check_mode else inputs.verify_timeout)
        ledger.note(_RETIREMENT, retired.changes)
        have_run = {(link.origin, link.target) for link in recorded.values()}

    planner.warn_of_cleartext()
    changing: list[str] = []
    forecast, planned_configs = {}, {}
    for site in topology.sites.values():
        for node in (node for node in versions[site.name] if node.name in configs):
            config, flags = configs[node.name], rendering.flags.of(site.name, node)
            planned_configs[node.name] = RenderedConfig.of(inputs.hosts[node.name].config_file, config, node, flags)
            if planner.may_change(node.name, config):
                request = run_state.HOST_REQUEST.of(node.name)
                request.put(
                    replace(request.require(), text=config.text, additions=config.additions, creds=config.creds)
                )
                changing.append(node.name)
        if site.name in operator_sites.pending or any(name in changing for name in site.hosts):
            empty = as_deployed(AccountSnapshot(OLDEST_SUPPORTED, domain=site.domain), versions[site.name])
            forecast.update({Place(site.name, account): empty for account in site.accounts})
    unasked = forecast.keys() - live.keys()
    with_streams = planner.accounts_with_streams() | operator_sites.with_streams(inputs, unasked)
    waiting = [name for name, site in operator_sites.pending.items() if not site.is_ready]
    if waiting and not changing and not check_mode:
        problems.warn("", f"The JWTs of {listing(waiting)} wait until all servers there run their new config.")
    run_state.HOSTS_AT_WORK.put(frozenset(changing))
    PLANNED_CONFIGS.put(planned_configs)
    PLANNED.put(
        Planned(
            hosts=tuple(changing),
            offline=offline,
            forecast=forecast,
            unread=with_streams - live.keys(),
            configured=planner.configured_sites(),
            links=links if changing else (),
            needs_another_pass=rendering.flags.held_back or bool(waiting),
            grants_to_withdraw=bool(retained),
            fleet_members={fleet: set(names) for fleet, names in topology.fleets.items()},
            have_run=have_run,
        )
    )
    ledger.fleets = topology.fleets
    note_stored_twice(ledger)
    following = "preflight" if ledger.playbook == "upgrade" else "review" if changing else ""
    following = following or accounts.first(ledger.end_of_role)
    return {"next": following, "changed": bool(retired.changes), "warnings": [*problems.warnings, *retired.warnings]}


def staged_configs() -> dict[str, RenderedConfig]:
    """The planned configs, with what the hosts of spliced ones have answered."""
    configs = PLANNED_CONFIGS.get() or {}
    for name, config in configs.items():
        if not config.text and isinstance(proposal := run_state.OUTCOME.of(name).get(), Proposal):
            configs[name] = replace(config, spliced=proposal.spliced)
    return configs


def note_stored_twice(ledger: Ledger) -> None:
    """Each look at the configs replaces the one before, which knew less of them."""
    inputs = run_state.INPUTS.require()
    ledger.config_warnings = stored_twice(inputs.topology, staged_configs(), inputs.logins)


def _hosts_answers(inputs: Inputs) -> tuple[dict[str, record.GrantRecord], dict[str, Inspection], dict[str, str]]:
    """Each site's record, each host's inspection, and the offline edges."""
    problems, inspections, offline = Problems(), {}, {}
    records: dict[str, record.GrantRecord] = defaultdict(record.GrantRecord)
    at_work = run_state.HOSTS_AT_WORK.require()
    for site in inputs.topology.sites.values():
        outcomes = {
            name: run_state.OUTCOME.of(name).get() or JobFailure("it was not inspected.", offline=True)
            for name in site.hosts
            if name in at_work
        }
        unreachable = [name for name, one in outcomes.items() if isinstance(one, JobFailure) and one.offline]
        is_dead = len(unreachable) == len(outcomes)
        is_tolerated = site.is_edge or (is_dead and inputs.topology.may_be_offline(site.name))
        for name, outcome in outcomes.items():
            if isinstance(outcome, Inspection):
                inspections[name] = outcome
                records[site.name].read(outcome.record)
            elif isinstance(outcome, JobFailure) and outcome.offline:
                reason = f"it cannot be reached ({outcome.message}). {way_on(site, unreachable)}"
                if not is_tolerated:
                    problems.add(name, reason)
                else:
                    offline[site.name] = outcome.message if is_dead else f"{name}: {reason}"
            elif isinstance(outcome, JobFailure):
                problems.add(name, outcome.message)
    for name, message in inputs.unknown_patterns.items():
        # A site that its neighbours remember is real, and only missing from this slice of the inventory.
        if not any(name in remembered.sites or name in remembered.members for remembered in records.values()):
            problems.add("", message)
    problems.raise_any()
    return dict(records), inspections, offline
