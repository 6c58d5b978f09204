"""Hold a deploy to a plan that a person has approved."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from ..base.errors import Failure, listing
from .plan import FORMAT, SERVER_ACTIONS, DeployPlan, PlanEntry

_DESTRUCTIVE_ACTIONS = ("delete", "recreate", "restore", "restart", "leave")


def read_plan(stored: Any, name: str) -> DeployPlan:
    """The plan in a plan file's content."""
    if isinstance(stored, Mapping) and stored.get("error"):
        raise Failure(f"{name} comes from a run of the plan playbook that did not finish. Run it again.")
    try:
        if stored["format"] != FORMAT:
            raise Failure(f"{name} has format {stored['format']}, which this release does not know. Make a new plan.")
        changes = [PlanEntry.from_json(entry) for entry in stored["changes"]]
        servers = {site: list(addresses) for site, addresses in stored.get("servers", {}).items()}
        plan = DeployPlan(changes, stored["topology"], servers=servers)
        is_intact = plan.digest == stored["digest"]
    except (AttributeError, LookupError, TypeError):
        raise Failure(f"{name} is not a plan. Give the file that the plan playbook wrote to nats_plan_file.") from None
    if not is_intact:
        raise Failure(f"{name} has been edited, since its changes do not match its digest. Make a new plan.")
    return plan


def not_among(changes: Iterable[PlanEntry], plan: DeployPlan) -> list[PlanEntry]:
    identities = {change.identity for change in plan.changes}
    return [change for change in changes if change.identity not in identities]


def destructive(changes: Iterable[PlanEntry]) -> list[PlanEntry]:
    """Select the changes that delete something or need consent, which a blank approval does not cover."""
    return [change for change in changes if _is_destructive(change)]


def _is_destructive(change: PlanEntry) -> bool:
    if change.needed_by and all(owner.startswith("link ") for owner in change.needed_by):
        # Such a grant comes and goes with its link, and the link has a change of its own.
        return False
    return change.action in _DESTRUCTIVE_ACTIONS or change.needs_consent or change.destroys > 0


def differences(plan: DeployPlan, approved: DeployPlan) -> tuple[list[PlanEntry], list[PlanEntry]]:
    """Return the changes that only the plan has, and those that only the approved one has. Lives are left aside."""
    plan, approved = plan.without_bindings(), approved.without_bindings()
    return not_among(plan.changes, approved), not_among(approved.changes, plan)


def other_bindings(plan: DeployPlan, approved: DeployPlan) -> list[str]:
    """Say where the approved plan was made for other servers, or for another life of a stream."""
    lines = []
    for site, addresses in plan.servers.items():
        if site in approved.servers and list(approved.servers[site]) != list(addresses):
            lines.append(
                f"site {site} is at {listing(addresses)}, but the plan is for {listing(approved.servers[site])}"
            )
    return [*lines, *other_lives(plan.changes, approved)]


def other_lives(changes: Iterable[PlanEntry], approved: DeployPlan) -> list[str]:
    lives = {change.target: change.life for change in approved.changes if change.life}
    return [
        f"{change.address} was created at {change.life}, but the plan is for a {change.kind} of that name that was "
        f"created at {lives[change.target]}"
        for change in changes
        if change.life and lives.get(change.target, change.life) != change.life
    ]


def no_longer_empty(plan: DeployPlan, approved: DeployPlan) -> list[PlanEntry]:
    """Select the changes that destroy messages of a stream, but were approved as destroying none.

    A plan that names no lives has nothing else to show that it was made for another stream.
    """
    harmless = {change.identity for change in approved.changes if not change.destroys}
    return [
        change
        for change in plan.changes
        if change.life and change.destroys and replace(change, life=None).identity in harmless
    ]


def covers_server(plan: DeployPlan, host: str, action: str) -> bool:
    """Whether the plan has this host do at least that. Its work may be spread over several passes."""
    planned = [change.action for change in plan.changes if (change.kind, change.address) == ("server", host)]
    return action == "none" or any(SERVER_ACTIONS.index(one) >= SERVER_ACTIONS.index(action) for one in planned)
