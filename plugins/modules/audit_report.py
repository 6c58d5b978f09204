# Copyright (c) The leafwright.nats contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: audit_report
short_description: Judge the configs of a play's hosts together for the role nats_audit
version_added: 1.0.0
author: The leafwright.nats contributors (!UNKNOWN)
description:
  - A step of the role C(leafwright.nats.nats_audit), which is the supported way to use it.
  - Runs on the controller, and reads each host's registered C(nats_audit_read).
  - It lists streams with the logins in C(nats_audit_logins) and those of the topology.
    Without any, it contacts nothing.
extends_documentation_fragment:
  - leafwright.nats.attributes.read_only
options:
  fail_on:
    description:
      - The least severity that makes the report not ok. The task itself does not fail for it.
      - The choices, in any case, are V(error), V(warning), V(note), V(never).
    type: str
    default: error
  dest:
    description: Where to write the report on the controller, in check mode too.
    type: path
"""

EXAMPLES = r"""
- name: Judge all configs together
  leafwright.nats.audit_report:
    dest: audit.json
  run_once: true
"""

RETURN = r"""
report:
  description: C(format), C(ok), and C(findings) as M(leafwright.nats.config_audit) returns them.
  type: dict
  returned: success
lines:
  description: The errors and warnings with their fixes, for people.
  type: list
  elements: str
  returned: success
failure:
  description: Why the report is not ok, or nothing.
  type: str
  returned: success
"""
