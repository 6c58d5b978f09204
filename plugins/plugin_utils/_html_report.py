"""A verification's report as one HTML page, which loads nothing and runs no script."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

import jinja2

from ..module_utils._core.base.errors import listing
from ..module_utils._core.base.units import rounded_size_text
from ..module_utils._core.nats.schema import JSON
from ..module_utils._core.reports.bundles import Line, bundled, lines_of
from ..module_utils._core.reports.model import VerifyReport, state_of_app, state_of_site
from ..module_utils._core.reports.styles import mark, rank
from ..module_utils._core.reports.svg import svg


def html_report(report: VerifyReport) -> str:
    lines = sorted(lines_of(report), key=lambda line: (line.ok, rank(line.verdict)))
    bundles = bundled(lines)
    # The site is the first of the three parts of each end's address.
    sites_with_a_card = {site for line in lines if not line.ok for site in (line.ends[0], line.ends[3])}
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        finalize=lambda value: "" if value is None else value,
    )
    return environment.get_template("report.html.j2").render(
        report=report,
        title=_headline(report, lines),
        lines=lines,
        counts=Counter(line.verdict for line in lines),
        picture=svg(bundles) if bundles else "",
        is_bundled=len(bundles) < len(lines),
        failures=_failures(lines),
        blocked=[one for one in report.applications if not one.entry["ok"]],
        lost_sites=[site for site in report.unreachable if not site["ok"] and site["site"] not in sites_with_a_card],
        clusters=[site for site in report.sites if len(site["nodes"]) > 1],
        usages=sorted((usage for usage in report.storage if usage["limit"] and usage["used"]), key=_free_share),
        mark=mark,
        state_of_app=state_of_app,
        state_of_site=state_of_site,
        size=rounded_size_text,
    )


def _free_share(usage: JSON) -> float:
    return float(1 - usage["used"] / usage["limit"])


def _headline(report: VerifyReport, lines: Sequence[Line]) -> str:
    judged = [line for line in lines if line.verdict != "skipped"]
    failed = sum(not line.ok for line in judged)
    links = "link" if len(judged) == 1 else "links"
    if report.error:
        return "Nothing was verified"
    if failed:
        return f"{failed} of {len(judged)} {links} failed"
    if report.unfinished:
        return report.failure
    if not report.ok:
        return "An application or a site failed"
    passed = f"{len(judged)} {links} passed" if judged else "There were no links to verify"
    degraded = [site["name"] for site in report.sites if site["reason"]]
    return f"{passed}, but {listing(degraded)} is degraded" if degraded else passed


def _failures(lines: Sequence[Line]) -> list[list[list[Line]]]:
    """Group the failed links by cause, and then into cards. Links that fail in the same words share a card."""
    causes: dict[tuple[str, object], dict[str, list[Line]]] = defaultdict(lambda: defaultdict(list))
    for line in lines:
        if not line.ok and line.verdict != "not_verified":
            words = repr([line.entry.get(key) for key in ("reason", "missing", "fix")])
            causes[line.verdict, line.entry.get("cause")][words].append(line)
    return [list(cards.values()) for cards in causes.values()]
