#!/usr/bin/python
# Copyright (c) The leafwright.nats contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: estate
short_description: The controller's part of the collection's roles (internal)
version_added: 1.0.0
author: The leafwright.nats contributors (!UNKNOWN)
description:
  - The roles use this to compile C(nats_topology), and to plan, apply and verify it.
  - It reads the variables itself, because passing a large topology as an argument is slow.
  - It is not for playbooks, and may change in any release. Use the roles.
extends_documentation_fragment: leafwright.nats.attributes
options:
  work:
    description: What to do.
    type: str
    required: true
  of:
    description: The playbook that begins, or the step that is concluded.
    type: str
"""

EXAMPLES = r"""
- name: Create streams and links, which runs this action
  ansible.builtin.include_role:
    name: leafwright.nats.nats_jetstream
"""

RETURN = r"""
lines:
  description: What to show in the play's output.
  returned: when there is something to show
  type: list
  elements: str
"""
