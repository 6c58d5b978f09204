#!/usr/bin/python
# Copyright (c) The leafwright.nats contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: estate
short_description: Take the steps of a run on the controller (internal)
version_added: 1.0.0
author: The leafwright.nats contributors (!UNKNOWN)
description: Takes a run's steps in their order, until one of them needs the hosts.
extends_documentation_fragment: [leafwright.nats.attributes, leafwright.nats.estate_task]
options:
  of:
    description: The playbook or role that begins.
    type: str
  host:
    description: The host that the task is delegated to, and whose NATS client it may use.
    type: str
"""

EXAMPLES = r"""
- name: Deploy the topology, which runs this action
  ansible.builtin.import_playbook: leafwright.nats.deploy
"""

RETURN = r"""
next:
  description: The task files that follow.
  returned: success
  type: list
  elements: str
"""
