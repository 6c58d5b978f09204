# Copyright (c) The leafwright.nats contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

"""The task that proves that messages move."""

from __future__ import annotations

from ..module_utils._ansible.results import Result
from ..module_utils._core.base.errors import Failure
from ..plugin_utils._estate_task import EstateTask
from ..plugin_utils._ledger import LEDGER, Ledger
from ..plugin_utils._roster import whole_estate
from ..plugin_utils._steps import report, verify_files
from ..plugin_utils._steps.verify import verify as verify_links


def verify(task: EstateTask) -> Result:
    topology = None
    try:
        inputs = task.read_inputs()
        topology = inputs.topology
        with task.connected(inputs, whole_estate) as (inputs, dispatcher):
            result = verify_links(inputs, dispatcher, task.check_mode)
    except Failure as failure:
        if not task.check_mode:
            verify_files.write_unfinished(topology, task.reader().options(), str(failure))
        raise
    is_upgrade = (LEDGER.get() or Ledger()).playbook == "upgrade"
    return report.stopping_upgrade(result, inputs.options, "nats_upgrade_allow_dead_links") if is_upgrade else result


class ActionModule(EstateTask):
    WORKS = (verify,)
