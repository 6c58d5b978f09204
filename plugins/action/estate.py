# Copyright (c) The leafwright.nats contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

"""The task that runs once, on the controller, for the whole topology."""

from __future__ import annotations

import contextlib
import gc
from typing import Any

from ansible.playbook.block import Block
from ansible.playbook.task import Task

from ..module_utils._ansible.results import Result
from ..module_utils._client.connection import nats_py
from ..module_utils._core.base.errors import Failure
from ..module_utils._core.deploy import order
from ..plugin_utils._action import Action
from ..plugin_utils._controller import Controller
from ..plugin_utils._host_client import HostClient
from ..plugin_utils._run import RUN, Run
from ..plugin_utils._steps.begin import begin
from ..plugin_utils._variable_reader import VariableReader

# Ansible loads an action once and forks for each task, so importing the client here spares every task the import.
with contextlib.suppress(Failure):
    nats_py()


class ActionModule(Action):
    _VALID_ARGS = frozenset(("work", "of", "host"))

    def work(self, task_vars: dict[str, Any]) -> Result:
        # This is a fork, so the collector need not sweep what it has inherited, which is most of what there is.
        gc.freeze()
        work = self._task.args["work"]
        if work == "end":
            return {"next": ["done"]}
        run = self._begin(task_vars) if work == "begin" else RUN.require()
        if work == "fail":
            raise run.failure or Failure("the run has failed.")
        run.play_hosts = tuple(map(str.__str__, task_vars["ansible_play_batch"]))
        with HostClient(self, str(self._task.args.get("host", "")), task_vars) as client:
            controller = Controller(run, self.say, client if client.host else None)
            has_hosts_next = work == "begin" and order.SERVER in order.PARTS[run.name]
            result = controller.prepare_hosts() if has_hosts_next else controller.go_on()
        RUN.write(controller.run)
        return result

    def _begin(self, task_vars: dict[str, Any]) -> Run:
        name = str(self._task.args["of"])
        parts = order.PARTS[name]
        if name not in order.TAGS:
            parts = tuple(part for part in parts if part not in order.TAGS or self._is_chosen(part, task_vars))
        reader = VariableReader(self._task, self._templar, task_vars)
        return begin(name, frozenset(parts), reader, bool(self._task.check_mode), bool(self._task.diff))

    def _is_chosen(self, tag: str, task_vars: dict[str, Any]) -> bool:
        """Ask Ansible whether --tags and --skip-tags would let a task of this play run that has this tag."""
        task = Task(block=Block(play=self._task.get_play()))
        task.set_loader(self._loader)
        task.tags = [tag]
        return bool(task.evaluate_tags(task_vars["ansible_run_tags"], task_vars["ansible_skip_tags"], task_vars))
