#!/usr/bin/python
# Copyright (c) The leafwright.nats contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: estate
short_description: Open and close a run (internal)
version_added: 1.0.0
author: The leafwright.nats contributors (!UNKNOWN)
description: Checks an approved plan, and sums up what a run has changed.
extends_documentation_fragment: [leafwright.nats.attributes, leafwright.nats.estate_task]
"""

EXAMPLES = r"""
- name: Deploy the topology, which runs this action
  ansible.builtin.import_playbook: leafwright.nats.deploy
"""

RETURN = r"""
next:
  description: The tasks that follow.
  returned: success
  type: str
"""
