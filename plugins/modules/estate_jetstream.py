#!/usr/bin/python
# Copyright (c) The leafwright.nats contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: estate_jetstream
short_description: Build streams and links (internal)
version_added: 1.1.0
author: The leafwright.nats contributors (!UNKNOWN)
description: Brings the streams, consumers and links of C(nats_topology) to their declared state.
extends_documentation_fragment: [leafwright.nats.attributes, leafwright.nats.estate_task]
"""

EXAMPLES = r"""
- name: Create streams and links, which runs this action
  ansible.builtin.include_role:
    name: leafwright.nats.nats_jetstream
"""

RETURN = r"""
next:
  description: The tasks that follow.
  returned: success
  type: str
"""
