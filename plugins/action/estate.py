# Copyright (c) The leafwright.nats contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

"""The tasks that run once, on the controller, for the whole topology."""

from __future__ import annotations

import contextlib
from typing import Any

from ..module_utils._ansible.results import Result
from ..module_utils._client.connection import nats_py
from ..module_utils._core.base.errors import Failure
from ..module_utils._core.topology.host_settings import Host
from ..plugin_utils import _run_state as run_state
from ..plugin_utils._action import Action
from ..plugin_utils._inputs import Inputs, VariableReader
from ..plugin_utils._relay import RelayingDispatcher, WaitingForHosts
from ..plugin_utils._roster import with_absent_members
from ..plugin_utils._steps import cleanup, jetstream, render, server_plan, server_review, upgrade, validate, verify

# These follow `prepare`, and go on with what it read.
_CONTINUING = ("plan", "review", "preflight")

# Ansible loads this file once and forks for each task, so importing the client here spares every task the import.
with contextlib.suppress(Failure):
    nats_py()


class ActionModule(Action):
    _VALID_ARGS = frozenset(("work", "resume"))

    def work(self, task_vars: dict[str, Any]) -> Result:
        work, resuming = str(self._task.args["work"]), bool(self._task.args.get("resume"))
        reader = VariableReader(self._task, self._templar, task_vars, with_secrets=work != "validate")
        reports = work in ("begin", "verify") and not self._task.check_mode
        inputs = None
        try:
            if resuming or work in _CONTINUING:
                inputs = run_state.INPUTS.require()
            else:
                inputs = reader.inputs()
                run_state.enter(inputs.declared, afresh=work == "begin")
            if work == "validate":
                return validate.validate(inputs)
            if work == "prepare":
                run_state.INPUTS.put(inputs)
                return server_plan.prepare(inputs, list(task_vars["ansible_play_batch"]))
            if work == "begin":
                if reports:
                    verify.write_unfinished(inputs.topology, inputs.options, "The run ended before verification.")
                nats_py()
                return {"installs": [name for name, host in inputs.hosts.items() if _installs(host)]}
            try:
                return self._dispatched(work, inputs, resuming)
            except WaitingForHosts as waiting:
                run_state.INPUTS.put(inputs)
                return {"waiting_for": waiting.hosts}
        except Failure as failure:
            if reports:
                verify.write_unfinished(inputs.topology if inputs else None, reader.options(), str(failure))
            raise

    def _dispatched(self, work: str, inputs: Inputs, resuming: bool) -> Result:
        check_mode = bool(self._task.check_mode)
        if work == "render":
            return render.render(inputs, check_mode)
        with RelayingDispatcher(inputs, inputs.readable_sites, resuming) as dispatcher:
            if work == "preflight":
                return upgrade.preflight(inputs, dispatcher)
            if work == "review":
                return server_review.review(inputs, dispatcher)
            if work == "plan":
                return server_plan.plan(inputs, dispatcher, check_mode)
            planned = server_plan.PLANNED.get()
            inputs = with_absent_members(inputs, dispatcher, planned.fleet_members if planned else {})
            works = {"apply": jetstream.apply, "verify": verify.verify, "cleanup": cleanup.cleanup}
            return works[work](inputs, dispatcher, check_mode)


def _installs(host: Host) -> bool:
    return not host.binary and host.config_mode == "whole"
