# Copyright (c) The leafwright.nats contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

"""Write the running estate down as a topology."""

from __future__ import annotations

import os
from typing import Any

from ..module_utils._ansible.results import Result
from ..module_utils._core.adopt.run import adopt
from ..module_utils._core.base.errors import Failure, Problems
from ..module_utils._core.jetstream.snapshot import AccountQuery
from ..module_utils._host import files
from ..plugin_utils._action import Action
from ..plugin_utils._running_servers import RunningServers
from ..plugin_utils._steps import adopted_file
from ..plugin_utils._variable_reader import VariableReader


class ActionModule(Action):
    _requires_connection = False
    _VALID_ARGS = frozenset(("dest",))

    def work(self, task_vars: dict[str, Any]) -> Result:
        path = os.path.expanduser(str(self._task.args.get("dest") or ""))
        if not path:
            raise Failure("nats_adopt_file is not set. Pass the file to write, as in -e nats_adopt_file=adopted.yml.")
        before = (files.read(path) or b"").decode(errors="replace")
        if before and not before.startswith(adopted_file.HEADER):
            raise Failure(f"nats_adopt_file: {path} was not written by adopt. Remove it, or name another file.")
        reader = VariableReader(self._task, self._templar, task_vars)
        running, problems = RunningServers(reader, task_vars, use_topology=False), Problems()
        hosts = running.hosts(AccountQuery(all_consumers=True))
        # Half an estate would look like a whole one, and replace a good file.
        for gap in running.gaps:
            problems.add(
                ":".join(str(part) for part in (gap.config, gap.file, gap.line) if part), f"{gap.message} {gap.fix}"
            )
        problems.raise_any()
        adoption, configs = adopt(hosts), sorted((host.config for host in hosts), key=lambda config: config.name)
        variables = {config.name: reader.values_of(config.name, adopted_file.HOST_VARIABLES) for config in configs}
        remarks = adopted_file.remarks(adoption, configs, variables)
        after = adopted_file.text(adoption, remarks)
        if after != before and not self._task.check_mode:
            files.write(path, after.encode(), 0o644)
        counts = ", ".join(f"{key}: {len(part)}" for key, part in adoption.topology.items() if key != "name")
        return {
            "changed": after != before,
            "diff": {"before_header": path, "after_header": path, "before": before, "after": after},
            "lines": [f"{path} ({counts})", *remarks],
        }
