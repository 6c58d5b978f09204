# Copyright (c) The leafwright.nats contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

"""The task that runs for each host."""

from __future__ import annotations

from functools import partial
from typing import Any

from ..module_utils._ansible.results import Result
from ..plugin_utils._action import Action
from ..plugin_utils._controller import load_server_steps
from ..plugin_utils._host_client import HostClient
from ..plugin_utils._host_task import HostTask

# A run that reaches its hosts has several tasks on the controller. They inherit what is imported here.
load_server_steps()


class ActionModule(Action):
    _VALID_ARGS = frozenset(("step", "host"))

    def work(self, task_vars: dict[str, Any]) -> Result:
        name = str(self._task.args.get("host") or task_vars["inventory_hostname"])
        with HostClient(self, name, task_vars) as client:
            task = HostTask(name, partial(self.on_host, task_vars=task_vars), client, self.say)
            return task.take(str(self._task.args["step"]))
