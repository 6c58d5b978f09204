"""A plan as Markdown for a pull request. Users' text appears only in code blocks, where it stays text."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from ..deploy.plan import DeployPlan
from .plan_lines import change_lines, closing_lines, total_loss


def plan_markdown(plan: DeployPlan, fleets: Mapping[str, Sequence[str]]) -> str:
    count = closing_lines(plan.changes, is_done=False)[-1] if plan.is_complete else "The plan is incomplete."
    parts = [f"### {count}"]
    if destroying := [change for change in plan.changes if change.destroys]:
        parts += [f"> **This destroys {total_loss(destroying)}.**", _block(change_lines(destroying, fleets), "diff")]
    if plan.refusals:
        parts += ["**A deploy would be refused:**", _block(plan.refusals)]
    if plan.changes:
        parts += ["Changes:", _block(change_lines(plan.changes, fleets), "diff")]
    if plan.warnings:
        parts += ["Warnings:", _block(plan.warnings)]
    if not plan.refusals:
        parts.append(f"To hold a deploy to this plan: `-e nats_approved_plan={plan.digest}`")
    return "\n\n".join(parts) + "\n"


def unfinished_markdown(reason: str) -> str:
    return f"### No plan was made.\n\n{_block([reason])}\n"


def _block(lines: Sequence[str], language: str = "text") -> str:
    text = "\n".join(lines)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"
