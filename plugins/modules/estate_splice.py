#!/usr/bin/python
# Copyright (c) The leafwright.nats contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: estate_splice
short_description: One host's part where its config is hand-written (internal)
version_added: 1.0.0
author: The leafwright.nats contributors (!UNKNOWN)
description:
  - The role uses this in splice mode. It stands alone so that other hosts are not sent the splice's code.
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
from ..module_utils._host.spliced import SplicedServer


def main() -> None:
    serve(SplicedServer)


if __name__ == "__main__":
    main()
