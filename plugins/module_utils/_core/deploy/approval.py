"""Hold a deploy to a plan that a person has approved."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from ..base.errors import Failure
from .plan import FORMAT, SERVER_ACTIONS, DeployPlan, PlannedChange


def read_plan(stored: Any, name: str) -> DeployPlan:
    """The plan in a plan file's content."""
    if isinstance(stored, Mapping) and stored.get("error"):
        raise Failure(f"{name} comes from a run of the plan playbook that did not finish. Run it again.")
    try:
        if stored["format"] != FORMAT:
            raise Failure(f"{name} has format {stored['format']}, which this release does not know. Make a new plan.")
        plan = DeployPlan([PlannedChange.from_json(entry) for entry in stored["changes"]], stored["topology"])
        is_intact = plan.digest == stored["digest"]
    except (LookupError, TypeError):
        raise Failure(f"{name} is not a plan. Give the file that the plan playbook wrote to nats_plan_file.") from None
    if not is_intact:
        raise Failure(f"{name} has been edited, since its changes do not match its digest. Make a new plan.")
    return plan


def not_among(changes: Iterable[PlannedChange], plan: DeployPlan) -> list[PlannedChange]:
    identities = {change.identity for change in plan.changes}
    return [change for change in changes if change.identity not in identities]


def covers_server(plan: DeployPlan, host: str, action: str) -> bool:
    """Whether the plan has this host do at least that. Its work may be spread over several passes."""
    planned = [change.action for change in plan.changes if (change.kind, change.address) == ("server", host)]
    return action == "none" or any(SERVER_ACTIONS.index(one) >= SERVER_ACTIONS.index(action) for one in planned)
