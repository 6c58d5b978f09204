"""Prove that messages move, and report on every link."""

from __future__ import annotations

import contextlib
import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from ...module_utils._ansible.results import Result, published
from ...module_utils._client.dispatch import Dispatcher, JobFailure
from ...module_utils._core.base import units
from ...module_utils._core.base.errors import Failure
from ...module_utils._core.jetstream import replicas
from ...module_utils._core.nats.schema import JSON
from ...module_utils._core.planning import holds
from ...module_utils._core.planning.topology_planner import queries_to_read
from ...module_utils._core.reports import as_text
from ...module_utils._core.reports.model import (
    VerifyReport,
    application_entry,
    certificate_entry,
    creds_entry,
    link_entry,
    section_of,
    skipped_entry,
)
from ...module_utils._core.topology.keys import THRESHOLDS
from ...module_utils._core.topology.model import Link, Wiring
from ...module_utils._core.topology.objects import Place
from ...module_utils._core.verify.evidence import ProbeResult, Thresholds
from ...module_utils._core.verify.removed_entries import FIX, RemovedEntries
from ...module_utils._core.verify.verdicts import passes
from ...module_utils._workflows import expiries
from ...module_utils._workflows.orphaned_chunks import with_chunk_warnings
from ...module_utils._workflows.stored_jwts import now_at, read_resolver
from ...module_utils._workflows.verify import Verification
from .._inputs import Inputs
from .._roster import whole_estate
from .._run import Run
from . import app_checks, verify_files
from .report import stopping_upgrade
from .site_health import SiteHealth


def verify(run: Run, dispatcher: Dispatcher) -> Result:
    inputs = whole_estate(run, dispatcher)
    if run.check_mode and run.has_unapplied_changes:
        return {"lines": ["Nothing is verified in check mode until the changes above are made."]}
    report, warnings = _Verifier(run, inputs, dispatcher).verify()
    if not run.check_mode:
        verify_files.write(report, inputs.topology, inputs.options)
    shown = report.for_people(inputs.topology.streams.values())
    result = {
        "lines": as_text.lines(shown),
        "warnings": [*(f"{name}: {text}" for name, text in report.warnings), *warnings],
        "failure": report.failure,
        **published("nats_verify", report.as_json()),
    }
    if run.name == "upgrade":
        return stopping_upgrade(result, inputs.options, "nats_upgrade_allow_dead_links")
    return result


class _Verifier:
    """Chooses what this run verifies, and turns the outcome into a report."""

    def __init__(self, run: Run, inputs: Inputs, dispatcher: Dispatcher) -> None:
        self._run = run
        self._inputs = inputs
        self._topology = topology = inputs.topology
        self._dispatcher = dispatcher
        self._started = dispatcher.once(time.time)
        readable = inputs.readable_sites
        queries = {place: query for place, query in queries_to_read(topology).items() if place.site in readable}
        sites = [topology.sites[name] for name in sorted(inputs.writable_sites)]
        self._verification = Verification(topology, dispatcher, queries, sites=sites)
        # A pass over the servers accepts a site that the inventory lacks only if its neighbours remember it. Without
        # such a pass, the site's pattern may be a typo.
        self._unknown_patterns = {} if run.server_pass else inputs.unknown_patterns
        self._sites_without_hosts = {
            name for name in self._unknown_patterns if name in topology.sites and not topology.sites[name].hosts
        }
        for name in self._sites_without_hosts:
            for account in topology.sites[name].accounts:
                self._verification.failures[Place(name, account)] = JobFailure(self._unknown_patterns[name])

    def verify(self) -> tuple[VerifyReport, list[str]]:
        """Return the report, and the warnings that are not in it."""
        topology = self._topology
        links = [link for link in topology.present_links if self._is_in_scope(link.wiring)]
        limits = [self._thresholds(link) for link in links]
        applications = list(filter(self._is_in_scope, topology.applications))
        judgements, probe_results = self._verification.run(list(zip(links, limits)), applications)
        judgements = with_chunk_warnings(topology, self._dispatcher, links, judgements)
        passing = [passes(judgement.verdict, thresholds) for judgement, thresholds in zip(judgements, limits)]

        is_troubled = not all(passing) or self._verification.failures or any(one.missing for one in probe_results)
        removed = self._removed_entries() if is_troubled else None
        health = SiteHealth(self._run, self._inputs, self._dispatcher, self._verification.readings)
        entries = []
        for link, thresholds, judgement, has_passed in zip(links, limits, judgements, passing):
            if removed and not has_passed:
                judgement = removed.explained(link.wiring, judgement)
            if not has_passed:
                judgement = health.explained(link, judgement)
            is_excused = self._is_excused(self._verification.unreachable(link.wiring))
            entries.append(link_entry(link, judgement, passes(judgement.verdict, thresholds) or is_excused))
        probed = dict(zip(applications, probe_results))
        apps = self._app_entries(probed)
        report = self._report(entries, self._application_entries(probed))
        report = replace(report, sites=health.site_entries(), storage=health.storage_entries(), apps=apps)
        reasons = sorted(set(filter(None, map(removed.reason, applications)))) if removed else []
        return report, [*(f"{reason} {FIX}" for reason in reasons), *health.warnings]

    def _is_in_scope(self, wiring: Wiring) -> bool:
        """Tell whether this run can read both ends, and may change at least one of them."""
        ends = {wiring.origin.site, wiring.target.site}
        missing = self._sites_without_hosts
        return ends <= self._inputs.readable_sites | missing and bool(ends & (self._inputs.writable_sites | missing))

    def _thresholds(self, link: Link) -> Thresholds:
        """Put a link's own thresholds over the play's. Check mode publishes no test traffic."""
        options = self._inputs.options
        given = {name: options[f"nats_verify_{name}"] for name in THRESHOLDS.fields if f"nats_verify_{name}" in options}
        given.update(link.thresholds)
        if self._run.check_mode:
            given["test_subject"] = ""
        return Thresholds(**given)

    def _is_excused(self, silent: Place | None) -> bool:
        return bool(silent and self._inputs.excuses(silent, self._verification.failures[silent]))

    def _removed_entries(self) -> RemovedEntries | None:
        """Read the resolvers, to find grants that someone has taken out of an account's JWT."""
        inputs = self._inputs
        resolvers = {}
        for name in sorted(inputs.logins.operators.keys() & inputs.readable_sites):
            # A site that cannot be asked is in the report already.
            with contextlib.suppress(Failure):
                resolvers[name] = read_resolver(self._dispatcher, self._topology.sites[name].system)
        return RemovedEntries(self._topology, inputs.logins, resolvers, now_at(self._dispatcher)) if resolvers else None

    def _application_entries(self, probed: Mapping[Wiring, ProbeResult]) -> dict[str, list[JSON]]:
        """Make the entries of readers, writers and services, by the section of the report that they belong to.

        What only apps need is in the entries of those apps.
        """
        together: dict[tuple[str, str, Place, Place], dict[Wiring, ProbeResult]] = defaultdict(dict)
        for wiring, result in probed.items():
            if wiring not in self._topology.implied:
                together[section_of(wiring), wiring.owner, wiring.origin.place, wiring.target.place][wiring] = result
        sections: dict[str, list[JSON]] = defaultdict(list)
        for (section, *_ends), group in together.items():
            sections[section].append(self._application_entry(group))
        return sections

    def _application_entry(self, group: Mapping[Wiring, ProbeResult]) -> JSON:
        first = next(iter(group))
        fault = self._verification.application_fault(first)
        is_excused = self._is_excused(self._verification.unreachable(first))
        return application_entry(list(group), list(group.values()), fault, is_excused)

    def _app_entries(self, probed: Mapping[Wiring, ProbeResult]) -> list[JSON]:
        wirings = {wiring for app in self._topology.apps for wiring in app.wirings if wiring in probed}
        crossings = {wiring: self._application_entry({wiring: probed[wiring]}) for wiring in wirings}
        return app_checks.app_entries(self._inputs, self._dispatcher, crossings)

    def _unreachable_sites(self) -> list[JSON]:
        """List the sites that SSH did not reach, the fleets that the inventory lacks, and the sites that are silent.

        A site is also listed if one of the topology's streams or consumers there has no leader.
        """
        sites: dict[str, JSON] = {}
        if self._run.server_pass:
            is_allowed = bool(self._inputs.options.get("nats_verify_allow_unreachable"))
            for name, reason in self._run.server_pass.offline.items():
                sites[name] = {"site": name, "reason": reason, "ok": is_allowed}
        for name in self._unknown_patterns.keys() & self._topology.fleets.keys():
            sites[name] = {"site": name, "reason": self._unknown_patterns[name], "ok": False}
        for name, failure in self._verification.readings.failures.items():
            if failure.offline:
                is_excused = self._inputs.excuses(self._topology.sites[name].system, failure)
                sites[name] = {"site": name, "reason": failure.message, "ok": is_excused}
        for place, account in self._verification.live.items():
            if account.leaderless:
                reason = f"{place}: {replicas.describe_leaderless(account.leaderless)}"
                sites[place.site] = {"site": place.site, "reason": reason, "ok": False}
        for place, failure in self._verification.failures.items():
            sites[place.site] = {"site": place.site, "reason": failure.message, "ok": self._is_excused(place)}
        return [sites[name] for name in sorted(sites)]

    def _report(self, links: list[JSON], sections: dict[str, list[JSON]]) -> VerifyReport:
        topology = self._topology
        live = self._verification.live
        certificates = expiries.of_certificates(live, self._dispatcher)
        leaf_creds = expiries.of_leaf_creds(topology, live, self._dispatcher)
        now = self._dispatcher.once(time.time)
        return VerifyReport(
            time=units.time_text(now),
            seconds=round(now - self._started, 1),
            certificates=[
                certificate_entry(site, server, expiry, now)
                for site, by_server in sorted(certificates.items())
                for server, expiry in sorted(by_server.items())
            ],
            creds=[
                creds_entry(leaf, server, expiry, now)
                for leaf, by_server in sorted(leaf_creds.items())
                for server, expiry in sorted(by_server.items())
            ],
            topology=topology.name,
            links=links,
            readers=sections["readers"],
            writers=sections["writers"],
            services=sections["services"],
            unreachable=self._unreachable_sites(),
            unfinished=[
                {"stream": topology.name_of(address), "reason": reason, "ok": False}
                for address, reason in sorted(holds.unfinished_restores(topology, live).items())
                if address.site in self._inputs.writable_sites
            ],
            skipped=[
                skipped_entry(link)
                for link in topology.links
                if not link.absent and (link.suspended or not self._is_in_scope(link.wiring))
            ],
        )
