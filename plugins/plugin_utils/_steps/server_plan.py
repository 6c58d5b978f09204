"""The controller's part of the nats_server role: what each host is to run, and whether it may."""

from __future__ import annotations

import hashlib
import ipaddress
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace

from ...module_utils._ansible.results import Result
from ...module_utils._client.connection import public_key
from ...module_utils._client.dispatch import Dispatcher, JobFailure
from ...module_utils._core.base.errors import Failure, Problems, listing
from ...module_utils._core.deploy.kept_logins import kept_on_previous
from ...module_utils._core.deploy.messages import HostRequest, Inspection
from ...module_utils._core.deploy.splicing import additions_for
from ...module_utils._core.grants.flags import ServerVersion, ServerVersions
from ...module_utils._core.grants.rendering import Rendering
from ...module_utils._core.grants.retained import retained_links
from ...module_utils._core.jetstream.snapshot import AccountSnapshot
from ...module_utils._core.nats.versions import OLDEST_SUPPORTED
from ...module_utils._core.planning.offline import check_replicas
from ...module_utils._core.planning.topology_planner import TopologyPlanner
from ...module_utils._core.targets import record
from ...module_utils._core.targets.whole_config import WholeConfigs
from ...module_utils._core.topology.model import Site
from ...module_utils._core.topology.objects import Address, Place
from ...module_utils._workflows.converge import drain_retired, survey_estate
from ...module_utils._workflows.standings import find_standings
from .. import _planned_configs
from .. import _run_state as run_state
from .._inputs import Inputs
from .._roster import with_absent_members


@dataclass(frozen=True)
class Planned:
    """What later tasks of the run need to know of the plan."""

    # The hosts whose config changes, and the edges that SSH did not reach.
    hosts: tuple[str, ...]
    offline: Mapping[str, str]
    # An empty account for each one of a site that changes.
    forecast: Mapping[Place, AccountSnapshot]
    flags_pending: bool
    grants_to_withdraw: bool
    fleet_members: Mapping[str, set[str]]
    # The ends of the links that the configs recorded before this run wrote any.
    have_run: Collection[tuple[Address, Address]]


PLANNED: run_state.Slot[Planned] = run_state.Slot("planned")


def prepare(inputs: Inputs, play_hosts: list[str]) -> Result:
    """Hand each host of the play the little that it needs to inspect itself."""
    if inputs.unknown_patterns and not inputs.hosts:
        raise Failure("\n".join(inputs.unknown_patterns.values()))
    logins = inputs.logins
    for site in inputs.topology.sites.values():
        for name in site.hosts:
            system = logins.account(site.system) if inputs.is_spliced(site) else None
            run_state.HOST_REQUEST.of(name).put(HostRequest(replace(inputs.hosts[name], settings={}), system))
            run_state.OUTCOME.of(name).drop()
    run_state.HOSTS_AT_WORK.put(frozenset(name for name in play_hosts if name in inputs.hosts))
    run_state.HALTED_AT.drop()
    return {}


def _recall(inputs: Inputs) -> tuple[dict[str, record.GrantRecord], dict[str, Inspection], dict[str, str]]:
    """Read the hosts' answers: each site's record, each host's inspection, and the offline edges."""
    problems, inspections, offline = Problems(), {}, {}
    records: dict[str, record.GrantRecord] = defaultdict(record.GrantRecord)
    members = run_state.HOSTS_AT_WORK.require()
    for site in inputs.topology.sites.values():
        for name in filter(members.__contains__, site.hosts):
            outcome = run_state.OUTCOME.of(name).get() or JobFailure("it was not inspected.", offline=True)
            if isinstance(outcome, Inspection):
                inspections[name] = outcome
                records[site.name].read(outcome.record)
            elif isinstance(outcome, JobFailure) and outcome.offline and site.is_edge:
                offline[site.name] = outcome.message
            elif isinstance(outcome, JobFailure):
                problems.add(name, outcome.message)
    for name, message in inputs.unknown_patterns.items():
        # A site that its neighbours remember is real, and only missing from this slice of the inventory.
        if not any(name in memory.sites or name in memory.members for memory in records.values()):
            problems.add("", message)
    problems.raise_any()
    return dict(records), inspections, offline


def plan(inputs: Inputs, dispatcher: Dispatcher, check_mode: bool) -> Result:
    records, inspections, offline = _recall(inputs)
    inputs = with_absent_members(inputs, dispatcher, record.trusted_members(inputs.fleet_hubs, records))
    recorded = record.trusted_links(inputs.topology, records)
    topology, prune = inputs.topology, inputs.options.get("nats_jetstream_prune", False)
    down = {name for name, found in inspections.items() if not found.running}
    stopped = {site.name for site in topology.sites.values() if site.hosts and down.issuperset(site.hosts)}
    live, troubles, foreign = survey_estate(
        topology, dispatcher, inputs.readable_sites - offline.keys() - stopped, prune
    )
    problems = Problems()
    for place, trouble in troubles.items():
        # A whole config is about to bring its own logins. Anywhere else, a refusal will not go away.
        site = topology.sites[place.site]
        if not trouble.offline and (site.servers or inputs.is_spliced(site)):
            problems.add(str(place), trouble.message)
    nodes = _nodes(inputs, inspections, live, check_mode, problems)
    _check_sites(inputs, inspections, problems)
    deployed = {name: found.logins for name, found in inspections.items()}
    inputs.logins.on_previous = kept_on_previous(topology, inputs.logins, deployed, problems)
    problems.raise_any()

    writable = inputs.writable_sites - offline.keys()
    in_hand = {place: state for place, state in live.items() if place.site in writable}
    kept = retained_links(topology, recorded.values(), in_hand, foreign, as_if_removed=check_mode)
    rendering = Rendering(topology, nodes, kept, recorded)
    expected = {place: _as_deployed(state, nodes[place.site]) for place, state in live.items()}
    standings = find_standings(topology, expected, dispatcher, changes_only=True)
    TopologyPlanner(topology, expected, writable, foreign, prune, standings=standings).plan.problems.raise_any()

    warnings = [f"{site} is offline, and stays as it is: {reason}" for site, reason in offline.items()]
    warnings += problems.warnings
    if first_pass := PLANNED.get():
        # A later pass of this run would find its own work in the records.
        have_run = first_pass.have_run
    else:
        warnings += drain_retired(topology, dispatcher, writable, None if check_mode else inputs.verify_timeout)
        have_run = {(link.origin, link.target) for link in recorded.values()}
    changing, forecast, drafts = [], {}, {}
    for site, name, order in _orders(inputs, rendering, inspections, offline, warnings):
        found = inspections[name]
        drafts[name] = _planned_configs.draft(rendering, site, name, order)
        same_text = hashlib.sha256(order.text.encode()).hexdigest() == found.text_digest
        if not (same_text and found.settled and found.running in (found.version, None)):
            run_state.HOST_REQUEST.of(name).put(order)
            changing.append(name)
            empty = _as_deployed(AccountSnapshot(OLDEST_SUPPORTED, domain=site.domain), nodes[site.name])
            forecast.update({Place(site.name, account): empty for account in site.accounts})
    run_state.HOSTS_AT_WORK.put(frozenset(changing))
    _planned_configs.PLANNED_CONFIGS.put(drafts)
    members = {fleet: set(names) for fleet, names in topology.fleets.items()}
    PLANNED.put(Planned(tuple(changing), offline, forecast, rendering.flags.held_back, bool(kept), members, have_run))
    return {"busy": bool(changing), "warnings": warnings + _cleartext(inputs, inspections)}


def _as_deployed(live: AccountSnapshot, nodes: tuple[ServerVersion, ...]) -> AccountSnapshot:
    """An account as the JetStream plan will find it, once its servers run their new binaries."""
    version = min((node.version for node in nodes if node.version), default=live.version)
    return replace(live, version=version, clustered=live.clustered or len(nodes) > 1)


def _nodes(
    inputs: Inputs,
    inspections: Mapping[str, Inspection],
    live: Mapping[Place, AccountSnapshot],
    check_mode: bool,
    problems: Problems,
) -> ServerVersions:
    answering = {place.site: state.version for place, state in live.items()}
    nodes = {}
    for site in inputs.topology.sites.values():
        members = []
        for name in site.hosts or (f"site {site.name}",):
            if found := inspections.get(name):
                # In check mode, the release was not installed.
                version = found.version or (inputs.hosts[name].install_version if check_mode else None)
                if not version:
                    problems.add(
                        name,
                        f"there is no nats-server at {inputs.hosts[name].program}. Set nats_server_binary, or set "
                        "nats_install_version and run the nats_install role.",
                    )
                members.append(ServerVersion(name, version, found.running, found.flags))
            else:
                alone = len(site.hosts) < 2
                version = answering.get(site.name) if alone else None
                members.append(ServerVersion(name, version or site.version, version, {} if site.servers else None))
        nodes[site.name] = tuple(members)
    return nodes


def _check_sites(inputs: Inputs, inspections: Mapping[str, Inspection], problems: Problems) -> None:
    topology = inputs.topology
    for site in topology.sites.values():
        for name in filter(inspections.__contains__, site.hosts if not inputs.is_spliced(site) else ()):
            for account in set(inspections[name].accounts_with_streams) - {*site.accounts, site.system_account}:
                problems.add(
                    f"{site.path}.accounts",
                    f"{name} holds streams of account {account}, which is not in the topology, and a config without "
                    "it would cut them off. Declare the account; to remove it, first give its streams state: absent.",
                )
        for name in filter(inspections.__contains__, site.hosts if site.fleet else ()):
            deployed_as = inspections[name].domain
            if inspections[name].record and deployed_as not in ("", site.domain):
                problems.add(
                    name,
                    f"this server was deployed as the member {deployed_as}, and would now be {site.name}. Its copies "
                    f"would take it for a new origin. Set nats_site_name: {deployed_as} for this host.",
                )
    check_replicas(topology, [site for site in topology.sites.values() if not inputs.is_spliced(site)], problems)


def _orders(
    inputs: Inputs,
    rendering: Rendering,
    inspections: Mapping[str, Inspection],
    offline: Mapping[str, str],
    warnings: list[str],
) -> Iterator[tuple[Site, str, HostRequest]]:
    sites, configs = inputs.topology.sites, WholeConfigs(rendering, inputs.hosts, inputs.logins, public_key)
    for site in sites.values():
        hub = sites.get(site.hub)
        names = [name for name in site.hosts if name in inspections and site.name not in offline]
        lacks_hub = (
            hub and not (hub.leaf_urls or hub.servers) and (not hub.hosts or hub.name in inputs.unknown_patterns)
        )
        if names and (lacks_hub or site.name in inputs.unknown_patterns):
            warnings.append(f"{site.name} stays as it is, since this inventory lacks hosts that its config must name.")
            continue
        neighbours = [*[site] * (len(site.hosts) > 1), *filter(None, [hub]), *rendering.leaves[site.name]]
        for node in (node for node in rendering.nodes[site.name] if node.name in names):
            host, order = inputs.hosts[node.name], run_state.HOST_REQUEST.of(node.name).require()
            certificates, flags = inspections[node.name].certificates, rendering.flags.of(site.name, node)
            lines = list(record.lines_for(neighbours, rendering.links_through[site.name], certificates))
            if host.config_mode == "splice":
                order = replace(order, additions=additions_for(rendering, inputs.logins, site, host, flags, lines))
            else:
                order = replace(order, text=configs.text(site, host, flags, lines))
            yield site, node.name, order


def _cleartext(inputs: Inputs, names: Collection[str]) -> list[str]:
    exposed = [
        host.name
        for site in inputs.topology.sites.values()
        for host in (inputs.hosts[name] for name in site.hosts if name in names)
        if host.config_mode == "whole" and not host.tls_cert_file and "tls" not in host.settings
        if not _is_loopback(host.address) and (site.is_hub or len(site.hosts) > 1 or not site.run_on_host)
    ]
    advice = "Set nats_server_tls_cert_file and nats_server_tls_key_file."
    return [f"Logins to {listing(exposed)} cross the network in the clear. {advice}"] if exposed else []


def _is_loopback(address: str) -> bool:
    try:
        return ipaddress.ip_address(address).is_loopback
    except ValueError:
        return address == "localhost"
