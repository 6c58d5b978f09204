#!/usr/bin/python
# Copyright (c) The leafwright.nats contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: estate_servers
short_description: Plan the servers' configs (internal)
version_added: 1.1.0
author: The leafwright.nats contributors (!UNKNOWN)
description: Renders every config of C(nats_topology), and decides in which order the hosts take them.
extends_documentation_fragment: [leafwright.nats.attributes, leafwright.nats.estate_task]
"""

EXAMPLES = r"""
- name: Configure the servers, which runs this action
  ansible.builtin.include_role:
    name: leafwright.nats.nats_server
"""

RETURN = r"""
next:
  description: The tasks that follow.
  returned: success
  type: str
"""
