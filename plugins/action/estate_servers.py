# Copyright (c) The leafwright.nats contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

"""The tasks of the playbooks validate and render, which talk to no server."""

from __future__ import annotations

import gc
from typing import Any

from ..module_utils._ansible.results import Result
from ..plugin_utils._action import Action
from ..plugin_utils._steps.render import render
from ..plugin_utils._steps.validate import validate
from ..plugin_utils._variable_reader import VariableReader


class ActionModule(Action):
    _VALID_ARGS = frozenset(("work",))

    def work(self, task_vars: dict[str, Any]) -> Result:
        # This is a fork, so the collector need not sweep what it has inherited, which is most of what there is.
        gc.freeze()
        is_render = self._task.args["work"] == "render"
        inputs = VariableReader(self._task, self._templar, task_vars, with_secrets=is_render).inputs()
        return render(inputs, bool(self._task.check_mode)) if is_render else validate(inputs)
