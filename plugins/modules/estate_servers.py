#!/usr/bin/python
# Copyright (c) The leafwright.nats contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: estate_servers
short_description: Validate or render a topology (internal)
version_added: 1.1.0
author: The leafwright.nats contributors (!UNKNOWN)
description: Checks C(nats_topology), or writes its grants to files. It talks to no server.
extends_documentation_fragment: [leafwright.nats.attributes, leafwright.nats.estate_task]
"""

EXAMPLES = r"""
- name: Check the topology, which runs this action
  ansible.builtin.import_playbook: leafwright.nats.validate
"""

RETURN = r"""
lines:
  description: What to show.
  returned: success
  type: list
  elements: str
"""
