# Copyright (c) The leafwright.nats contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

"""The tasks of the playbooks backup, restore, checkpoint and cleanup."""

from __future__ import annotations

from ..module_utils._ansible.results import Result
from ..plugin_utils._estate_task import EstateTask
from ..plugin_utils._roster import whole_estate
from ..plugin_utils._steps import recovery
from ..plugin_utils._steps.cleanup import cleanup as clean_up


def backup(task: EstateTask) -> Result:
    with task.connected(task.read_inputs(), whole_estate) as (inputs, dispatcher):
        return recovery.backup(inputs, dispatcher, task.check_mode)


def restore(task: EstateTask) -> Result:
    return task.change(recovery.restore, task.read_inputs(), whole_estate)


def checkpoint(task: EstateTask) -> Result:
    with task.connected(task.read_inputs(), whole_estate) as (inputs, dispatcher):
        return recovery.checkpoint(inputs, dispatcher, task.check_mode)


def cleanup(task: EstateTask) -> Result:
    with task.connected(task.read_inputs(), whole_estate) as (inputs, dispatcher):
        return clean_up(inputs, dispatcher, task.check_mode)


class ActionModule(EstateTask):
    WORKS = (backup, restore, checkpoint, cleanup)
