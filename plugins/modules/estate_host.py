#!/usr/bin/python
# Copyright (c) The leafwright.nats contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: estate_host
short_description: One host's part of the collection's roles (internal)
version_added: 1.0.0
author: The leafwright.nats contributors (!UNKNOWN)
description:
  - The roles use this to inspect a host's server and to change it.
  - It is not for playbooks, and may change in any release. Use the role C(leafwright.nats.nats_server).
extends_documentation_fragment: leafwright.nats.attributes
options:
  step:
    description: What to do.
    type: str
    required: true
  order:
    description: The host's part, which the action plugin supplies.
    type: str
  host:
    description: The host whose part this is, when the task is delegated to it.
    type: str
"""

EXAMPLES = r"""
- name: Configure the servers, which runs this module
  ansible.builtin.include_role:
    name: leafwright.nats.nats_server
"""

RETURN = r"""
action:
  description: What was done to the server.
  returned: when a config is applied
  type: str
  sample: reload
"""

from ..module_utils._ansible.host_steps import serve
from ..module_utils._host.server import Server


def main() -> None:
    serve(Server, host={"type": "str"})


if __name__ == "__main__":
    main()
