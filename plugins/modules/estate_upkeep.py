#!/usr/bin/python
# Copyright (c) The leafwright.nats contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: estate_upkeep
short_description: Back up, restore and clean up (internal)
version_added: 1.1.0
author: The leafwright.nats contributors (!UNKNOWN)
description: Does the work of the playbooks C(backup), C(restore), C(checkpoint) and C(cleanup).
extends_documentation_fragment: [leafwright.nats.attributes, leafwright.nats.estate_task]
"""

EXAMPLES = r"""
- name: Back up every stream, which runs this action
  ansible.builtin.import_playbook: leafwright.nats.backup
"""

RETURN = r"""
next:
  description: The tasks that follow.
  returned: success
  type: str
"""
