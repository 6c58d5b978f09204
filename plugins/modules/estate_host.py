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

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._ansible.results import finish
from ..module_utils._core import wire
from ..module_utils._core.servers.orders import CLASSES
from ..module_utils._host.rollout import Rollout
from ..module_utils._host.server import Server


def answer(step: str, order: str) -> object:
    server = Server(wire.loads(order, CLASSES))
    rollout = Rollout(server)
    steps = {"inspect": server.inspect, "stage": server.stage, "settle": rollout.settle, "roll_back": rollout.roll_back}
    return steps[step]() if step in steps else rollout.apply(restart=step != "apply", hold=step == "restart_and_hold")


def main() -> None:
    text = {"type": "str"}
    options = {"step": {**text, "required": True}, "order": {**text, "no_log": True}, "host": text}
    module = AnsibleModule(argument_spec=options, supports_check_mode=True)
    finish(module, lambda: {"answer": wire.dumps(answer(module.params["step"], module.params["order"]))})


if __name__ == "__main__":
    main()
