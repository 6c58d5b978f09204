#!/usr/bin/python
# Copyright (c) The leafwright.nats contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: estate_glance
short_description: Tell whether a host's server may be left as it is (internal)
version_added: 1.2.0
author: The leafwright.nats contributors (!UNKNOWN)
description:
  - The role uses this for digests of a host's files and of the config that its server runs.
  - It stands alone so that a host with nothing to do is not sent the config parser.
  - It is not for playbooks, and may change in any release. Use the role C(leafwright.nats.nats_server).
extends_documentation_fragment: leafwright.nats.attributes
options:
  order:
    description: The host's settings, which the action plugin supplies.
    type: str
    required: true
"""

EXAMPLES = r"""
- name: Configure the servers, which runs this module
  ansible.builtin.include_role:
    name: leafwright.nats.nats_server
"""

RETURN = r"""
answer:
  description: What the host has seen.
  returned: success
  type: str
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._ansible.results import Result, finish
from ..module_utils._core.base import codec
from ..module_utils._core.deploy.messages import CLASSES
from ..module_utils._host.glance import glance
from ..module_utils._host.lock import locked


def look(order: str) -> Result:
    host = codec.loads(order, CLASSES)
    with locked(host, writing=False):
        return {"answer": codec.dumps(glance(host))}


def main() -> None:
    options = {"order": {"type": "str", "required": True, "no_log": True}}
    module = AnsibleModule(argument_spec=options, supports_check_mode=True)
    finish(module, lambda: look(module.params["order"]))


if __name__ == "__main__":
    main()
