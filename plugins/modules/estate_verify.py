#!/usr/bin/python
# Copyright (c) The leafwright.nats contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: estate_verify
short_description: Prove that messages move (internal)
version_added: 1.1.0
author: The leafwright.nats contributors (!UNKNOWN)
description: Probes and watches every link of C(nats_topology), and writes the reports.
extends_documentation_fragment: [leafwright.nats.attributes, leafwright.nats.estate_task]
"""

EXAMPLES = r"""
- name: Verify the links, which runs this action
  ansible.builtin.include_role:
    name: leafwright.nats.nats_verify
"""

RETURN = r"""
next:
  description: The tasks that follow.
  returned: success
  type: str
"""
