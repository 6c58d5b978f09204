# Copyright (c) The leafwright.nats contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

"""Judge the configs of all hosts together, and write the report."""

from __future__ import annotations

import json
from typing import Any

from ..module_utils._ansible.results import Result
from ..module_utils._core.audit.findings import FAIL_ON, judged
from ..module_utils._core.audit.report import estate_findings, lines
from ..module_utils._core.jetstream.snapshot import AccountQuery
from ..module_utils._host import files
from ..plugin_utils._action import Action
from ..plugin_utils._running_servers import RunningServers
from ..plugin_utils._variable_reader import VariableReader

_OPTIONS = {
    "fail_on": {"type": "str", "default": "error"},
    "dest": {"type": "path"},
}


class ActionModule(Action):
    _requires_connection = False

    def work(self, task_vars: dict[str, Any]) -> Result:
        _validation, options = self.validate_argument_spec(_OPTIONS)
        threshold = FAIL_ON.of_option(options, "fail_on")
        running = RunningServers(VariableReader(self._task, self._templar, task_vars), task_vars, use_topology=True)
        findings = estate_findings(running.hosts(AccountQuery()), running.gaps)
        verdict = judged(findings, threshold)
        report = {"format": 1, "ok": "failed" not in verdict, "findings": verdict["findings"]}
        if options["dest"]:
            files.write(options["dest"], json.dumps(report, indent=2).encode() + b"\n", 0o644)
        return {"report": report, "lines": lines(findings), "failure": verdict.get("msg", "")}
