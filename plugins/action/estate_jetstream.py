# Copyright (c) The leafwright.nats contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

"""The task that builds streams, consumers and links."""

from __future__ import annotations

from ..module_utils._ansible.results import Result
from ..plugin_utils._estate_task import EstateTask
from ..plugin_utils._roster import whole_estate
from ..plugin_utils._steps import jetstream


def apply(task: EstateTask) -> Result:
    return task.change(jetstream.apply, task.read_inputs(), whole_estate)


class ActionModule(EstateTask):
    WORKS = (apply,)
