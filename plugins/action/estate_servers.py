# Copyright (c) The leafwright.nats contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

"""The controller's tasks that check, render and roll out servers' configs."""

from __future__ import annotations

from ..module_utils._ansible.results import Result
from ..plugin_utils import _run_state as run_state
from ..plugin_utils._estate_task import EstateTask
from ..plugin_utils._roster import with_found_accounts
from ..plugin_utils._steps import accounts, server_plan, server_rollout, upgrade
from ..plugin_utils._steps.render import render as render_files
from ..plugin_utils._steps.validate import validate as validate_topology


def validate(task: EstateTask) -> Result:
    return validate_topology(task.read_inputs(with_secrets=False))


def render(task: EstateTask) -> Result:
    return render_files(task.read_inputs(), task.check_mode)


def prepare(task: EstateTask) -> Result:
    """The works below go on with what this has read."""
    inputs = task.read_inputs()
    run_state.INPUTS.put(inputs)
    with task.ledger() as ledger:
        ledger.admit(inputs)
        return server_plan.prepare(inputs, list(task.variables["ansible_play_batch"]))


def plan(task: EstateTask) -> Result:
    return task.change(server_plan.plan, run_state.INPUTS.require(), with_found_accounts)


def preflight(task: EstateTask) -> Result:
    with task.connected(run_state.INPUTS.require(), with_found_accounts) as (inputs, dispatcher):
        return upgrade.preflight(inputs, dispatcher)


def review(task: EstateTask) -> Result:
    return task.change(server_rollout.review, run_state.INPUTS.require())


def push(task: EstateTask) -> Result:
    return task.change(accounts.push, run_state.INPUTS.require())


def conclude(task: EstateTask) -> Result:
    with task.ledger() as ledger:
        return server_rollout.conclude(task.of, ledger, task.check_mode)


class ActionModule(EstateTask):
    WORKS = (validate, render, prepare, plan, preflight, review, push, conclude)
