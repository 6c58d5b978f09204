"""The upgrade playbook's first check: the audit of every config as it will be, for the version that will run it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace

from ...module_utils._ansible.results import Result
from ...module_utils._client.dispatch import Dispatcher, JobFailure
from ...module_utils._core.audit.findings import Finding, in_order
from ...module_utils._core.audit.report import Running, estate_findings, lines
from ...module_utils._core.base.errors import Problems
from ...module_utils._core.deploy.planned_configs import outlines
from ...module_utils._core.jetstream import ownership, sources
from ...module_utils._core.jetstream.snapshot import AccountSnapshot
from ...module_utils._core.nats.versions import LEAF_NEEDS_LOGIN, OLDEST_SUPPORTED, Version
from ...module_utils._core.topology.objects import Place
from ...module_utils._workflows.converge import read_accounts
from .._host_record import read_host
from .._roster import with_found_accounts
from .._run import Run
from .report import stopping_upgrade
from .server_plan import staged_configs


def preflight(run: Run, dispatcher: Dispatcher) -> Result:
    """Audit the staged configs together with the live streams. An error ends the run here."""
    inputs = with_found_accounts(run.inputs, dispatcher)
    problems = Problems()
    for name in run.rendered.changing_hosts:
        if isinstance(outcome := read_host(name).outcome, JobFailure):
            problems.add(name, outcome.message)
    problems.raise_any()
    topology = inputs.topology
    configs = outlines(staged_configs(run), without_fallback=True)
    live, _failures, _without_login = read_accounts(
        topology, dispatcher, inputs.readable_sites - run.rendered.offline.keys(), False
    )
    declared = {(link.copy.place, link.copy.name, sources.fingerprint(link.source)) for link in topology.links}
    by_site: dict[str, dict[str, AccountSnapshot]] = defaultdict(dict)
    for place, state in live.items():
        by_site[place.site][place.account] = _others_links(place, state, declared)
    site_of = {host: site.name for site in topology.sites.values() for host in site.hosts}
    findings = estate_findings([Running(config, by_site[site_of[config.name]]) for config in configs])
    running = {host: state.version for host, site in site_of.items() for state in by_site[site].values()}
    findings = in_order(_as_caused_by_the_upgrade(found, running) for found in findings)
    errors = sum(found.severity == "error" for found in findings)
    failure = f"The preflight's errors above ({errors}) stop the upgrade." if errors else ""
    result: Result = {"lines": lines(findings), "has_news": True, "failure": failure}
    result = stopping_upgrade(result, inputs.options, "nats_upgrade_allow_errors")
    run.ledger.is_complete = not result["failure"]
    return result


def _as_caused_by_the_upgrade(found: Finding, running: Mapping[str, Version]) -> Finding:
    """Only warn of a leaf without a login if its hub already refuses it, since the upgrade is not the cause."""
    if found.code == "leaf_without_login" and running.get(found.config, OLDEST_SUPPORTED) >= LEAF_NEEDS_LOGIN:
        return replace(found, severity="warning")
    return found


def _others_links(place: Place, live: AccountSnapshot, declared: Collection[tuple[Place, str, str]]) -> AccountSnapshot:
    """Take the topology's own links out of an account, so that only other people's sources are audited.

    The topology's links get their grants in this run, or lose them together with their sources.
    """
    streams = {}
    for name, info in live.streams.items():
        marked = {mark.fingerprint for mark in ownership.links(info).values()}
        kept = [
            source
            for source in sources.of(info["config"])
            if (found := sources.fingerprint(source)) not in marked and (place, name, found) not in declared
        ]
        streams[name] = {"config": {**info["config"], "sources": kept, **({} if kept else {"mirror": None})}}
    return replace(live, streams=streams)
