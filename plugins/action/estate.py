# Copyright (c) The leafwright.nats contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

"""The tasks that open and close a run."""

from __future__ import annotations

from ..module_utils._ansible.results import Result
from ..module_utils._client.connection import nats_py
from ..module_utils._core.base.errors import Failure
from ..module_utils._core.topology.model import Topology
from ..plugin_utils import _run_state as run_state
from ..plugin_utils._estate_task import FAILURE, EstateTask
from ..plugin_utils._inputs import Inputs
from ..plugin_utils._ledger import LEDGER, Ledger
from ..plugin_utils._steps import report, verify_files


def begin(task: EstateTask) -> Result:
    topology, is_plan = None, task.of == "plan"
    try:
        inputs = task.read_inputs(afresh=True)
        topology = inputs.topology
        _leave_no_old_report(task, topology, f"The run ended before {'its plan' if is_plan else 'verification'}.")
        nats_py()
        approval = inputs.options.get("nats_approved_plan") if task.of == "deploy" else None
        if approval is not None:
            if approval != "":
                report.read_approval(approval)
            run_state.INPUTS.put(inputs)
    except Failure as failure:
        _leave_no_old_report(task, topology, str(failure))
        raise
    # A blank approval has its plan made first too, so that a refusal comes before any change.
    LEDGER.put(Ledger(task.of, is_plan or approval is not None, shows_diffs=is_plan and task.shows_diff))
    return _first_step(inputs) if approval is None else {"next": "approval"}


def approve(task: EstateTask) -> Result:
    result = report.approve(task.reader().options()["nats_approved_plan"])
    return {**result, **_first_step(run_state.INPUTS.require())}


def fail(_task: EstateTask) -> Result:
    raise Failure(FAILURE.require())


def _leave_no_old_report(task: EstateTask, topology: Topology | None, reason: str) -> None:
    if task.check_mode:
        return
    if task.of == "plan":
        report.write_unfinished(task.reader().options(), reason)
    else:
        verify_files.write_unfinished(topology, task.reader().options(), reason)


def _first_step(inputs: Inputs) -> Result:
    installs = [
        name
        for name, host in inputs.hosts.items()
        if not host.binary and host.owns_config and host.service != "container"
    ]
    return {"installs": installs, "next": "install" if installs else "servers"}


class ActionModule(EstateTask):
    WORKS = (begin, approve, EstateTask.sum_up, fail)
