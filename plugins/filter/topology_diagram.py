# Copyright (c) The leafwright.nats contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: topology_diagram
short_description: Draw a topology as Mermaid or DOT text
version_added: 1.0.0
author: The leafwright.nats contributors (!UNKNOWN)
description:
  - Streams and buckets are drawn inside their accounts and sites, links as arrows, and readers as dotted arrows.
  - It contacts nothing.
positional: format, report
options:
  _input:
    description: The topology.
    type: dict
    required: true
  format:
    description: The syntax. V(dot) is for Graphviz.
    type: str
    choices: [mermaid, dot]
    default: mermaid
  report:
    description:
      - A report of C(verify), as data or as its JSON text. Each link is then marked with its verdict.
      - A fleet's link shows how many members have each verdict, and takes the colour of the worst.
    type: raw
  expand_fleets:
    description: Draw each member of a fleet, instead of the fleet once.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Write a diagram for the wiki
  ansible.builtin.copy:
    dest: topology.mmd
    content: "{{ nats_topology | leafwright.nats.topology_diagram }}"
    mode: "0644"

- name: Write one for Graphviz, marked by the last verification
  ansible.builtin.copy:
    dest: topology.dot
    content: "{{ nats_topology | leafwright.nats.topology_diagram('dot', lookup('file', nats_verify_report)) }}"
    mode: "0644"
"""

RETURN = r"""
_value:
  description: The diagram's text.
  type: str
"""

import json
from collections.abc import Callable
from typing import Any

from jinja2 import pass_context

from ..module_utils._core.base.errors import Failure, Problems
from ..module_utils._core.nats.schema import BOOLEAN, JSON, Choice
from ..module_utils._core.reports.diagram import Diagram
from ..plugin_utils._filters import rendering_of, reporting
from ..plugin_utils._variables import plain


@pass_context
@reporting
def topology_diagram(
    context: Any, topology: Any, format: Any = "mermaid", report: Any = None, expand_fleets: Any = False
) -> str:
    problems = Problems()
    syntax = Choice(("mermaid", "dot")).read(plain(format, "format"), "topology_diagram: format", problems)
    expand = BOOLEAN.read(expand_fleets, "topology_diagram: expand_fleets", problems)
    problems.raise_any()
    diagram = Diagram(rendering_of(context, topology).topology, None if report is None else _report(report), expand)
    return diagram.dot() if syntax == "dot" else diagram.mermaid()


def _report(given: Any) -> JSON:
    try:
        report = json.loads(given) if isinstance(given, str) else plain(given, "report")
        entries = [*report["links"], *report.get("skipped", ())]
        if all(isinstance(entry[end], str) for entry in entries for end in ("from", "to")):
            return dict(report)
    except (ValueError, LookupError, TypeError):
        pass
    raise Failure("topology_diagram: report is not a report of verify. Give the content of nats_verify_report.")


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"topology_diagram": topology_diagram}
