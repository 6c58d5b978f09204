"""Show what a run did or would do, and hold a deploy to the plan that was approved."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

from ...module_utils._ansible.results import Result, published
from ...module_utils._core.base.errors import Failure, Problems, listing
from ...module_utils._core.deploy import approval, order
from ...module_utils._core.deploy.plan import FORMAT, DeployPlan
from ...module_utils._core.nats.schema import JSON
from ...module_utils._core.reports.plan_lines import change_lines, plan_lines
from ...module_utils._core.reports.plan_markdown import plan_markdown, unfinished_markdown
from ...module_utils._host import files
from .._ledger import Ledger
from .._run import Run

_BLANK = (
    "nats_approved_plan is blank, so this run was not held to a plan. It would have refused anything that deletes or "
    "needs consent."
)
_UNBOUND = (
    "nats_approved_plan: an earlier release made this plan, so it does not say which servers and streams it is for. "
    "Only its changes were compared."
)


def sum_up(run: Run) -> Result:
    """Show what a role or a deploy has changed, or show and write a plan."""
    ledger = run.ledger
    run.ledger = Ledger(ledger.playbook)
    plan = ledger.plan
    warnings = [*ledger.config_warnings, _BLANK] if ledger.has_blank_approval else ledger.config_warnings
    lines = plan_lines(plan, ledger.fleets, is_done=not (ledger.is_planning or run.check_mode))
    if run.parts == {order.SUMMARY}:
        lines = [f"Nothing was looked at, since the tags leave out all of {listing(order.TAGS)}."]
    if not ledger.is_planning:
        return {
            "lines": lines,
            "has_news": bool(plan.changes),
            "warnings": warnings,
            "failure": "\n".join(dict.fromkeys(ledger.failures)),
            **published("nats_changes", [change.as_json() for change in plan.changes]),
        }
    if not run.check_mode:
        _write(run.inputs.options, plan.as_json(), plan_markdown(plan, ledger.fleets))
    return {
        "lines": lines if plan.refusals else [*lines, f"Digest: {plan.digest}"],
        "warnings": warnings,
        "failure": "A deploy would be refused. See the lines above." if plan.refusals else "",
        **published("nats_plan", plan.as_json()),
    }


def stopping_upgrade(result: Result, options: JSON, consent: str) -> Result:
    """Have a failed check stop the upgrade, unless the variable named `consent` is set."""
    if not result.get("failure") or options.get(consent):
        return {**result, "failure": ""}
    return {**result, "failure": f"{result['failure']} Nothing has changed. Set {consent} to go on regardless."}


def write_unfinished(options: JSON, reason: str) -> None:
    """Replace the last run's files, so that nobody approves an old plan for a new topology."""
    _write(options, {"format": FORMAT, "error": reason, "changes": []}, unfinished_markdown(reason))


def approve(run: Run) -> Result:
    """Compare the plan that this run has just made with the approved one, and start the run proper."""
    given = run.inputs.options["nats_approved_plan"]
    is_blank = given == ""
    plan = run.ledger.plan
    problems = Problems()
    for refusal in plan.refusals:
        problems.add("", refusal)
    run.ledger.check_blank_approval(plan.changes, problems)
    problems.raise_any()
    warnings = [] if is_blank else _compare(plan, *read_approval(given), run.ledger.fleets)
    run.ledger = Ledger(
        "deploy",
        approved=None if is_blank else plan,
        has_blank_approval=is_blank,
        topology=plan.topology,
        sites=run.ledger.sites,
    )
    run.server_pass = None
    run.has_built_streams = False
    run.has_unapplied_changes = False
    return {"warnings": warnings}


def _compare(plan: DeployPlan, digest: str, approved: DeployPlan, fleets: Mapping[str, Sequence[str]]) -> list[str]:
    """Refuse a plan that is not the approved one. Return the warnings about one that is."""
    # A deploy that has nothing left to do does nothing else than was approved.
    if not plan.changes or plan.digest == digest:
        return []
    if plan.without_bindings().digest == digest:
        filled = change_lines(approval.no_longer_empty(plan, approved), fleets)
        if not filled:
            return [_UNBOUND]
        lines = [f"approved as destroying no messages: {line}" for line in filled]
    else:
        added, dropped = approval.differences(plan, approved)
        lines = [f"now: {line}" for line in change_lines(added, fleets)]
        lines += [f"no longer: {line}" for line in change_lines(dropped, fleets)]
        lines += approval.other_bindings(plan, approved)
    said = "nats_approved_plan: this deploy would not do what was approved, so nothing was changed."
    if not approved.changes:
        said += " A digest also differs if its plan was made for other servers, or for an earlier stream of a name."
    raise Failure(f"{said} Make a new plan.", differences=lines)


def read_approval(given: Any) -> tuple[str, DeployPlan]:
    """Read nats_approved_plan, and return its digest and its plan. The plan is empty if only a digest was given."""
    if isinstance(given, Mapping):
        plan = approval.read_plan(given, "nats_approved_plan")
        return plan.digest, plan
    text = str(given).strip()
    if re.fullmatch("[0-9a-f]{64}", text.lower()):
        return text.lower(), DeployPlan()
    name = f"nats_approved_plan: {text}"
    content = files.read(os.path.expanduser(text))
    if content is None:
        raise Failure(f"{name} is neither a file nor a digest of 64 hex digits. Give either, as the plan playbook did.")
    try:
        stored = json.loads(content)
    except ValueError:
        stored = None
    plan = approval.read_plan(stored, name)
    return plan.digest, plan


def _write(options: JSON, document: JSON, markdown: str) -> None:
    if "nats_plan_file" in options:
        files.write_report(options["nats_plan_file"], json.dumps(document, indent=2) + "\n")
    if "nats_plan_markdown" in options:
        files.write_report(options["nats_plan_markdown"], markdown)
