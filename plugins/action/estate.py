# Copyright (c) The leafwright.nats contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

"""The tasks that run once, on the controller, for the whole topology.

Each result names the `next` file of the role nats_estate, so that a play shows only the tasks that apply.
"""

from __future__ import annotations

import contextlib
from typing import Any

from ansible.utils.display import Display

from ..module_utils._ansible.results import Result
from ..module_utils._client.connection import nats_py
from ..module_utils._core.base.errors import Failure
from ..module_utils._core.reports.plan_lines import change_lines
from ..module_utils._core.targets.choice import owns_config
from ..plugin_utils import _ledger
from ..plugin_utils import _run_state as run_state
from ..plugin_utils._action import Action
from ..plugin_utils._inputs import Inputs
from ..plugin_utils._ledger import LEDGER, Ledger
from ..plugin_utils._relay import RelayingDispatcher, WaitingForHosts
from ..plugin_utils._roster import with_absent_members, with_found_accounts
from ..plugin_utils._steps import (
    accounts,
    cleanup,
    jetstream,
    recovery,
    render,
    report,
    server_plan,
    server_rollout,
    upgrade,
    validate,
    verify,
)
from ..plugin_utils._variable_reader import VariableReader

# These follow `prepare`, and go on with what it read.
_CONTINUING = ("plan", "review", "push", "preflight")
_SINGLE_STEPS = {"cleanup": cleanup.cleanup, "backup": recovery.backup, "checkpoint": recovery.checkpoint}
_CHANGING_STEPS = {
    "plan": server_plan.plan,
    "review": server_rollout.review,
    "push": accounts.push,
    "apply": jetstream.apply,
    "restore": recovery.restore,
}
# The work that waits for hosts, and why the play is to fail once it has shown its lines.
_WAITING_WORK: run_state.Slot[str] = run_state.Slot("waiting work")
_FAILURE: run_state.Slot[str] = run_state.Slot("failure")

# Ansible loads this file once and forks for each task, so importing the client here spares every task the import.
with contextlib.suppress(Failure):
    nats_py()


class ActionModule(Action):
    _VALID_ARGS = frozenset(("work", "of"))

    def work(self, task_vars: dict[str, Any]) -> Result:
        work, self._of = str(self._task.args["work"]), str(self._task.args.get("of", ""))
        if work == "fail":
            raise Failure(_FAILURE.require())
        self._reader = VariableReader(self._task, self._templar, task_vars, with_secrets=work != "validate")
        self._vars, self._check_mode = task_vars, bool(self._task.check_mode)
        self._inputs: Inputs | None = None
        is_resuming = work == "resume"
        work = _WAITING_WORK.require() if is_resuming else work
        try:
            result = self._do(work, is_resuming)
        except WaitingForHosts as waiting:
            run_state.INPUTS.put(self._require_inputs())
            _WAITING_WORK.put(work)
            are_in_play = set(waiting.hosts) <= set(task_vars["ansible_play_batch"])
            return {"waiting_for": waiting.hosts, "next": "relay" if are_in_play else "relay_outside"}
        except Failure as failure:
            self._leave_no_old_report(work, str(failure))
            ledger = LEDGER.get() if work in ("plan", "review", "push", "conclude", "apply") else None
            if ledger and not self._check_mode and (lines := change_lines(ledger.plan.changes, ledger.fleets)):
                Display().display("\n".join(["Done before this failure:", *lines]))
            raise
        if failure_line := result.pop("failure", ""):
            _FAILURE.put(failure_line)
            return {**result, "next": "fail"}
        return {"next": "show" if result.get("lines") else "done", **result}

    def _do(self, work: str, is_resuming: bool) -> Result:
        if work == "report":
            return report.report(self._reader.options(), self._check_mode)
        if work == "approve":
            report.approve(self._reader.options()["nats_approved_plan"])
            return _first_step(run_state.INPUTS.require())
        if work == "conclude":
            with _ledger.opened() as ledger:
                return server_rollout.conclude(self._of, ledger, self._check_mode)
        if is_resuming or work in _CONTINUING:
            inputs = self._inputs = run_state.INPUTS.require()
        else:
            inputs = self._inputs = self._reader.inputs()
            run_state.enter(inputs.declared, afresh=work == "begin")
        if work == "begin":
            return self._begin(inputs)
        if work == "validate":
            return validate.validate(inputs)
        if work == "render":
            return render.render(inputs, self._check_mode)
        if work == "prepare" or work in _CHANGING_STEPS:
            return self._change(work, inputs, is_resuming)
        with RelayingDispatcher(inputs, inputs.readable_sites, is_resuming) as dispatcher:
            inputs = with_found_accounts(inputs, dispatcher)
            if work == "preflight":
                return upgrade.preflight(inputs, dispatcher)
            inputs = _with_members(inputs, dispatcher)
            if work in _SINGLE_STEPS:
                return _SINGLE_STEPS[work](inputs, dispatcher, self._check_mode)
            result = verify.verify(inputs, dispatcher, self._check_mode)
            is_upgrade = (LEDGER.get() or Ledger()).playbook == "upgrade"
            return upgrade.stopping(result, inputs, "nats_upgrade_allow_dead_links") if is_upgrade else result

    def _begin(self, inputs: Inputs) -> Result:
        unfinished = "its plan" if self._of == "plan" else "verification"
        self._leave_no_old_report("begin", f"The run ended before {unfinished}.")
        nats_py()
        approval = inputs.options.get("nats_approved_plan") if self._of == "deploy" else None
        if approval is not None:
            report.read_approval(approval)
            run_state.INPUTS.put(inputs)
        is_plan = self._of == "plan"
        LEDGER.put(Ledger(self._of, is_plan or approval is not None, shows_diffs=is_plan and bool(self._task.diff)))
        return _first_step(inputs) if approval is None else {"next": "approval"}

    def _change(self, work: str, inputs: Inputs, is_resuming: bool) -> Result:
        """The steps that leave changes in the ledger."""
        with _ledger.opened() as ledger:
            if "nats_approved_plan" in inputs.options and ledger.playbook in ("", "restore"):
                raise Failure("nats_approved_plan: only the deploy playbook can be held to a plan. Run that instead.")
            ledger.topology = inputs.topology.name
            if work == "prepare":
                run_state.INPUTS.put(inputs)
                return server_plan.prepare(inputs, list(self._vars["ansible_play_batch"]))
            if not ledger.is_complete:
                return {}
            try:
                with RelayingDispatcher(inputs, inputs.readable_sites, is_resuming) as dispatcher:
                    inputs = with_found_accounts(inputs, dispatcher) if work not in ("review", "push") else inputs
                    inputs = _with_members(inputs, dispatcher) if work not in _CONTINUING else inputs
                    result = _CHANGING_STEPS[work](inputs, dispatcher, ledger, self._check_mode)
            except Failure as failure:
                if not ledger.is_planning:
                    raise
                ledger.note_failure(failure)
                ledger.is_complete = False
                return {}
            ledger.warnings += result["warnings"]
            return result

    def _leave_no_old_report(self, work: str, reason: str) -> None:
        if self._check_mode or work not in ("begin", "verify"):
            return
        if self._of == "plan":
            report.write_unfinished(self._reader.options(), reason)
        else:
            verify.write_unfinished(self._inputs.topology if self._inputs else None, self._reader.options(), reason)

    def _require_inputs(self) -> Inputs:
        return self._inputs or run_state.INPUTS.require()


def _first_step(inputs: Inputs) -> Result:
    installs = [
        name
        for name, host in inputs.hosts.items()
        if not host.binary and owns_config(host) and host.service != "container"
    ]
    return {"installs": installs, "next": "install" if installs else "servers"}


def _with_members(inputs: Inputs, dispatcher: RelayingDispatcher) -> Inputs:
    planned = server_plan.PLANNED.get()
    return with_absent_members(inputs, dispatcher, planned.fleet_members if planned else {})
