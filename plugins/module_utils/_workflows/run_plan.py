"""Carry out a plan, wave by wave."""

from __future__ import annotations

from .._client.dispatch import Dispatcher, JobFailure
from .._client.read_account import Steps
from .._core.base.errors import Failure
from .._core.planning.plan import JetStreamPlan, Phase, Step, Wave
from .._core.topology.objects import Place


def carry_out(plan: JetStreamPlan, dispatcher: Dispatcher) -> None:
    """Send the plan's waves in order, and stop after the first wave in which a step fails.

    Nothing is rolled back. The next plan starts from whatever was done by then.
    """
    for number, wave in enumerate(sorted(plan.waves)):
        answers = dispatcher.each({place: Steps(tuple(steps)) for place, steps in plan.waves[wave].items()})
        # An outcome is None for a step that succeeded.
        outcomes = []
        for place, answer in answers.items():
            if isinstance(answer, JobFailure):
                outcomes.append({"msg": str(answer.failure(place)), **answer.fields})
            else:
                outcomes.extend(answer)
        if failures := [outcome for outcome in outcomes if outcome]:
            more = f"\nand {len(failures) - 20} more" if len(failures) > 20 else ""
            changed = number > 0 or len(failures) < len(outcomes)
            fields = {key: value for key, value in failures[0].items() if key != "msg"}
            raise Failure("\n".join(failure["msg"] for failure in failures[:20]) + more, **fields, changed=changed)


def do(dispatcher: Dispatcher, place: Place, *steps: Step) -> None:
    """Send these steps together."""
    plan = JetStreamPlan()
    for step in steps:
        plan.add(Wave(Phase.UPDATE), place, step)
    carry_out(plan, dispatcher)
