"""The parts of a verification's report that are about whole sites: their nodes, and their storage."""

from __future__ import annotations

from dataclasses import replace

from ...module_utils._client.dispatch import Dispatcher, JobFailure
from ...module_utils._core.cluster import health
from ...module_utils._core.nats.schema import JSON
from ...module_utils._core.topology.model import Link
from ...module_utils._core.verify import storage
from ...module_utils._core.verify.evidence import Judgement
from ...module_utils._core.verify.storage import Usage
from ...module_utils._workflows.site_readings import SiteReadings
from .._cluster_roster import places_of, roster_of
from .._host_record import read_host
from .._inputs import Inputs
from .._run import Run

# A link fails with these causes whatever the state of its clusters.
_NOT_OF_QUORUM = ("offline", "no_login")


class SiteHealth:
    """Judges the sites that the run may change, once `readings` has read them."""

    def __init__(self, run: Run, inputs: Inputs, dispatcher: Dispatcher, readings: SiteReadings) -> None:
        self._run = run
        self._inputs = inputs
        self._readings = readings
        self._rosters = {}
        for name, state in readings.states.items():
            site = inputs.topology.sites[name]
            places = places_of(inputs, site, dispatcher) if state.is_clustered else {}
            self._rosters[name] = roster_of(inputs, site, places)
        self.warnings = [
            f"{name}: its nodes and stores were not checked: {failure.message}"
            for name, failure in readings.failures.items()
            if not failure.offline
        ]

    def site_entries(self) -> list[JSON]:
        fails = self._inputs.options.get("nats_verify_on_degraded") == "fail"
        states = sorted(self._readings.states.items())
        return [health.site_entry(self._rosters[name], state, fails) for name, state in states]

    def storage_entries(self) -> list[JSON]:
        percent = self._inputs.options.get("nats_verify_storage_warning", storage.DEFAULT_WARNING_PERCENT)
        usages = sorted([*self._readings.usages, *self._disks()], key=lambda usage: usage.site)
        return [{**usage._asdict(), "warning": storage.warning(usage, percent)} for usage in usages]

    def explained(self, link: Link, judgement: Judgement) -> Judgement:
        """Give a failed link the cause no_quorum if the cluster or the stream at one of its ends has no majority."""
        if judgement.cause in _NOT_OF_QUORUM:
            return judgement
        for end in (link.origin, link.copy):
            state = self._readings.states.get(end.site)
            if not (state and state.is_clustered):
                continue
            roster = self._rosters[end.site]
            reason = "" if state.has_quorum else health.no_quorum(roster, state)
            if state.has_quorum and judgement.cause == "refused":
                reason = health.account_without_quorum(roster, state, end)
            if reason:
                return replace(judgement, cause="no_quorum", reason=reason, fix="")
        return judgement

    def _disks(self) -> list[Usage]:
        """Only a run that has been on a host knows its disk."""
        due = self._run.due_hosts
        asked = {*due.get("measure_disks", ()), *(self._run.server_pass.configs if self._run.server_pass else ())}
        disks = []
        for site in self._inputs.topology.sites.values():
            for host in (host for host in site.hosts if host in asked):
                record = read_host(host)
                if record.disk:
                    disks.append(storage.of_disk(site.name, host, *record.disk))
                elif isinstance(record.outcome, JobFailure) and "measure_disks" in due:
                    self.warnings.append(f"{host}: its disk was not measured: {record.outcome.message}")
        return disks
