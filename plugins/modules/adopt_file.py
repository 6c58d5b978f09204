# Copyright (c) The leafwright.nats contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: adopt_file
short_description: Write a running estate down as a topology, for the playbook adopt
version_added: 1.0.0
author: The leafwright.nats contributors (!UNKNOWN)
description:
  - A step of the playbook C(leafwright.nats.adopt), which is the supported way to use it.
  - Runs on the controller. It reads each host's registered C(nats_audit_read), and lists streams and consumers with
    the logins in that host's C(nats_audit_logins). It changes nothing on a server.
extends_documentation_fragment:
  - leafwright.nats.attributes
options:
  dest:
    description: The vars file to write on the controller. A file that this module did not write is not replaced.
    type: path
    required: true
"""

EXAMPLES = r"""
- name: Adopt the play's hosts, which runs this action
  ansible.builtin.include_role:
    name: leafwright.nats.nats_audit
    tasks_from: adopt
  vars:
    nats_adopt_file: adopted.yml
"""

RETURN = r"""
lines:
  description: What was written, what was left out, and what a deploy still needs.
  type: list
  elements: str
  returned: success
"""
