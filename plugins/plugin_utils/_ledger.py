"""What a run has done or would do, as its tasks gather it for the closing report."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ..module_utils._core.base.errors import Failure, Problems
from ..module_utils._core.deploy import approval, bindings
from ..module_utils._core.deploy.plan import DeployPlan, PlanEntry, net_changes
from ..module_utils._core.reports.plan_lines import change_lines
from ._inputs import Inputs

# Stands in for a host, as the source of the changes to streams, consumers and links.
JETSTREAM = ""


@dataclass
class Ledger:
    # deploy, plan, restore or upgrade. It is empty for a role that runs by itself.
    playbook: str = ""
    # While a plan is made, a refusal is noted and the work goes on.
    is_planning: bool = False
    is_complete: bool = True
    # Whether the plan playbook runs with --diff, for which it goes through the hosts' steps in check mode.
    shows_diffs: bool = False
    approved: DeployPlan | None = None
    # Whether nats_approved_plan is set but blank. The run then does nothing that deletes or needs consent.
    has_blank_approval: bool = False
    topology: str = ""
    sites: Mapping[str, bindings.SiteServers] = field(default_factory=dict)
    fleets: Mapping[str, Sequence[str]] = field(default_factory=dict)
    changes: dict[str, list[PlanEntry]] = field(default_factory=dict)
    refusals: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    # Warnings about the configs. They are shown once, with the summary, however many passes have found them.
    config_warnings: list[str] = field(default_factory=list)
    # Why the run is to fail once it has shown what it did.
    failures: list[str] = field(default_factory=list)

    @property
    def plan(self) -> DeployPlan:
        plan = DeployPlan.of(
            self.changes.values(),
            topology=self.topology,
            refusals=list(dict.fromkeys(self.refusals)),
            warnings=list(dict.fromkeys(self.warnings + self.config_warnings)),
            is_complete=self.is_complete,
        )
        return replace(plan, servers=bindings.changed_servers(plan.changes, self.sites))

    def copy(self) -> Ledger:
        return replace(
            self,
            changes=dict(self.changes),
            refusals=list(self.refusals),
            warnings=list(self.warnings),
            failures=list(self.failures),
        )

    def admit(self, inputs: Inputs) -> None:
        """Take the topology's name and servers, and refuse an approval that this run would not be held to."""
        given = inputs.options.get("nats_approved_plan")
        if given == "":
            self.has_blank_approval = self.playbook in ("", "deploy")
        elif given is not None and self.playbook in ("", "restore"):
            raise Failure("nats_approved_plan: only the deploy playbook can be held to a plan. Run that instead.")
        self.topology = inputs.topology.name
        self.sites = bindings.servers_of(inputs.topology, inputs.hosts)

    def note(self, source: str, changes: Iterable[PlanEntry]) -> None:
        """Add changes to those of a host or another source, and fold them into their net change."""
        self.changes[source] = net_changes([*self.changes.get(source, ()), *changes])

    def refuse(self, problems: Problems) -> None:
        """Fail for these problems, or note them as refusals while a plan is made."""
        if self.is_planning:
            self.refusals += problems.errors
        else:
            problems.raise_any()

    def hold_to_approval(self, changes: Iterable[PlanEntry]) -> None:
        """Refuse changes that the approval does not cover, just before they are made.

        The servers' state may have changed since the plan was checked, or could not be read then.
        """
        changes = [change for change in changes if change.action != "mark"]
        problems = Problems()
        if self.approved:
            for line in change_lines(approval.not_among(changes, self.approved), self.fleets):
                problems.add("nats_approved_plan", f"this is not in the plan, so make a new one: {line}")
            for line in approval.other_lives(changes, self.approved):
                problems.add("nats_approved_plan", f"{line}.")
        if not self.is_planning:
            self.check_blank_approval(changes, problems)
        problems.raise_any()

    def check_blank_approval(self, changes: Iterable[PlanEntry], problems: Problems) -> None:
        if not self.has_blank_approval:
            return
        way = "Give it a plan's file or digest" if self.playbook else "Run the deploy playbook with a plan"
        for line in change_lines(approval.destructive(changes), self.fleets):
            problems.add(
                "nats_approved_plan",
                f"it is blank, so this run deletes nothing and does nothing that needs consent. {way}, or leave the "
                f"variable out, to do this: {line}",
            )

    def note_failure(self, failure: Failure) -> None:
        self.refusals += failure.problems or [str(failure)]
