"""The nats_verify role's work."""

from __future__ import annotations

import contextlib
import time
from collections import defaultdict
from collections.abc import Callable

from ...module_utils._ansible.results import Result, published
from ...module_utils._client.dispatch import Dispatcher, JobFailure
from ...module_utils._core.base import units
from ...module_utils._core.base.errors import Failure
from ...module_utils._core.nats.schema import JSON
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
from ...module_utils._core.topology.model import Wiring
from ...module_utils._core.topology.objects import Place
from ...module_utils._core.verify.evidence import ProbeResult, Thresholds
from ...module_utils._core.verify.removed_entries import FIX, RemovedEntries
from ...module_utils._core.verify.verdicts import passes
from ...module_utils._workflows.orphaned_chunks import with_chunk_warnings
from ...module_utils._workflows.stored_jwts import now_at, read_resolver
from ...module_utils._workflows.verify import Verification
from .. import _run_state as run_state
from .._inputs import Inputs
from .._planned import PLANNED
from . import verify_files


def verify(inputs: Inputs, dispatcher: Dispatcher, check_mode: bool) -> Result:
    if check_mode and run_state.HAS_UNAPPLIED_CHANGES.get():
        return {"lines": ["Nothing is verified in check mode until the changes above are made."]}
    topology, options = inputs.topology, inputs.options
    started, queries = dispatcher.once(time.time), queries_to_read(topology)
    verification = Verification(
        topology, dispatcher, {p: query for p, query in queries.items() if p.site in inputs.readable_sites}
    )
    planned = PLANNED.get()
    # The server role accepts a site that the inventory lacks only if its neighbours remember it. Else it may be a typo.
    unknown_patterns = {} if planned else inputs.unknown_patterns
    lost = {name for name in unknown_patterns if name in topology.sites and not topology.sites[name].hosts}
    for name in lost:
        accounts = topology.sites[name].accounts
        verification.failures.update({Place(name, account): JobFailure(unknown_patterns[name]) for account in accounts})

    def in_scope(wiring: Wiring) -> bool:
        ends = {wiring.origin.site, wiring.target.site}
        return ends <= inputs.readable_sites | lost and bool(ends & (inputs.writable_sites | lost))

    overall = {name: options[f"nats_verify_{name}"] for name in THRESHOLDS.fields if f"nats_verify_{name}" in options}
    links = [
        (link, Thresholds(**{**overall, **link.thresholds, **({"test_subject": ""} if check_mode else {})}))
        for link in topology.present_links
        if in_scope(link.wiring)
    ]
    applications = list(filter(in_scope, topology.applications))
    judgements, probe_results = verification.run(links, applications)
    judgements = with_chunk_warnings(topology, dispatcher, [link for link, _limits in links], judgements)

    failing = [
        number
        for number, (one, (_link, limits)) in enumerate(zip(judgements, links))
        if not passes(one.verdict, limits)
    ]
    removed = (
        _removed_entries(inputs, dispatcher)
        if failing or verification.failures or any(one.missing for one in probe_results)
        else None
    )
    if removed:
        for number in failing:
            judgements[number] = removed.explained(links[number][0].wiring, judgements[number])

    def excused(place: Place | None) -> bool:
        return bool(place and inputs.excuses(place, verification.failures[place]))

    sites = {
        name: {"site": name, "reason": reason, "ok": bool(options.get("nats_verify_allow_unreachable"))}
        for name, reason in (planned.offline if planned else {}).items()
    }
    for name in unknown_patterns.keys() & topology.fleets.keys():
        sites[name] = {"site": name, "reason": inputs.unknown_patterns[name], "ok": False}
    for place, failure in verification.failures.items():
        sites[place.site] = {"site": place.site, "reason": failure.message, "ok": excused(place)}
    sections = _application_entries(verification, applications, probe_results, excused)
    certificates = verification.certificates()
    leaf_creds = verification.leaf_creds()
    now = dispatcher.once(time.time)
    report = VerifyReport(
        time=units.time_text(now),
        seconds=round(now - started, 1),
        certificates=[
            certificate_entry(site, server, expiry, now)
            for site, expiries in sorted(certificates.items())
            for server, expiry in sorted(expiries.items())
        ],
        creds=[
            creds_entry(leaf, server, expiry, now)
            for leaf, expiries in sorted(leaf_creds.items())
            for server, expiry in sorted(expiries.items())
        ],
        topology=topology.name,
        links=[
            link_entry(
                link, judgement, passes(judgement.verdict, limits) or excused(verification.unreachable(link.wiring))
            )
            for (link, limits), judgement in zip(links, judgements)
        ],
        readers=sections["readers"],
        writers=sections["writers"],
        services=sections["services"],
        unreachable=[sites[name] for name in sorted(sites)],
        unfinished=[
            {"stream": topology.name_of(address), "reason": reason, "ok": False}
            for address, reason in sorted(verification.unfinished_restores().items())
            if address.site in inputs.writable_sites
        ],
        skipped=[
            skipped_entry(link)
            for link in topology.links
            if not link.absent and (link.suspended or not in_scope(link.wiring))
        ],
    )
    reasons = sorted(set(filter(None, map(removed.reason, applications)))) if removed else []
    if not check_mode:
        verify_files.write(report, topology, options)
    return {
        "lines": as_text.lines(report.for_people(topology.streams.values())) or ["There are no links to verify."],
        "warnings": [*(f"{name}: {text}" for name, text in report.warnings), *(f"{text} {FIX}" for text in reasons)],
        "failure": report.failure,
        **published("nats_verify", report.as_json()),
    }


def _removed_entries(inputs: Inputs, dispatcher: Dispatcher) -> RemovedEntries | None:
    resolvers = {}
    for name in sorted(inputs.logins.operators.keys() & inputs.readable_sites):
        # A site that cannot be asked is in the report already.
        with contextlib.suppress(Failure):
            resolvers[name] = read_resolver(dispatcher, inputs.topology.sites[name].system)
    return RemovedEntries(inputs.topology, inputs.logins, resolvers, now_at(dispatcher)) if resolvers else None


def _application_entries(
    verification: Verification,
    wirings: list[Wiring],
    probe_results: list[ProbeResult],
    excused: Callable[[Place | None], bool],
) -> dict[str, list[JSON]]:
    """By the section of the report that they belong to."""
    together: dict[tuple[str, str, Place, Place], dict[Wiring, ProbeResult]] = defaultdict(dict)
    for wiring, probed in zip(wirings, probe_results):
        together[section_of(wiring), wiring.owner, wiring.origin.place, wiring.target.place][wiring] = probed
    sections: dict[str, list[JSON]] = defaultdict(list)
    for group in together.values():
        first = next(iter(group))
        fault, is_excused = verification.application_fault(first), excused(verification.unreachable(first))
        sections[section_of(first)].append(application_entry(list(group), list(group.values()), fault, is_excused))
    return sections
