# Copyright (c) The leafwright.nats contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

"""Judge the configs of all hosts together, and write the report."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._ansible.results import Result, outcome
from ..module_utils._core.audit.findings import THRESHOLDS, judged, one_line
from ..module_utils._core.audit.report import estate_findings

_OPTIONS = {
    "fail_on": {"type": "str", "choices": list(THRESHOLDS), "default": "error"},
    "dest": {"type": "path"},
}


class ActionModule(ActionBase):  # type: ignore[misc]
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: Any = None) -> Result:
        super().run(tmp, task_vars)
        _validation, options = self.validate_argument_spec(_OPTIONS)

        def work() -> Result:
            hosts = {name: task_vars["hostvars"][name] for name in task_vars["ansible_play_hosts_all"]}
            results = {n: (own.get("nats_audit_read", {}), own.get("nats_audit_live", {})) for n, own in hosts.items()}
            findings = estate_findings(results)
            verdict = judged(findings, options["fail_on"])
            report = {"format": 1, "ok": "failed" not in verdict, "findings": verdict["findings"]}
            if options["dest"]:
                path = Path(options["dest"])
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(json.dumps(report, indent=2) + "\n", encoding="utf-8")
            shown = [found for found in findings if found.severity != "note"]
            lines = [line for found in shown for line in (one_line(found), *found.fix.split("\n"))]
            lines.append(f"{len(shown)} errors and warnings, {len(findings) - len(shown)} notes")
            return {"report": report, "lines": lines, "failure": verdict.get("msg", "")}

        return outcome(work)
