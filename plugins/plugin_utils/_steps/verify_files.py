"""The files that a verification leaves: JSON, metrics and HTML."""

from __future__ import annotations

import json
import time
from collections.abc import Collection, Mapping

from ...module_utils._core.base import units
from ...module_utils._core.nats.schema import JSON
from ...module_utils._core.reports.metrics import metrics
from ...module_utils._core.reports.model import VerifyReport, link_entry
from ...module_utils._core.topology.model import Link, Topology
from ...module_utils._core.verify.evidence import Judgement
from ...module_utils._host import files
from .._html_report import html_report


def write_unfinished(topology: Topology | None, options: JSON, reason: str) -> None:
    """Replace the last run's report, so that a run that ends early never leaves a passing one behind."""
    judgement = Judgement("unreachable", reason, "not_verified")
    links: Collection[Link] = topology.present_links if topology else ()
    entries = [link_entry(link, judgement, ok=False) for link in links]
    report = VerifyReport(
        entries, topology=topology.name if topology else "", error=reason, time=units.time_text(time.time())
    )
    write(report, topology, options)


def write(report: VerifyReport, topology: Topology | None, options: Mapping[str, str]) -> None:
    if "nats_verify_report" in options:
        files.write_report(options["nats_verify_report"], json.dumps(report.as_json(), indent=2) + "\n")
    if "nats_verify_prometheus" in options:
        files.write_report(options["nats_verify_prometheus"], metrics(report, options.get("nats_verify_slice", "")))
    if "nats_verify_html" in options:
        page = html_report(report.for_people(topology.streams.values() if topology else ()))
        files.write_report(options["nats_verify_html"], page)
