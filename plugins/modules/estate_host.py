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
  - The roles use this to inspect a host's server, to change it, and to run the NATS client there.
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
  client:
    description: A copy of nats-py, which the action plugin supplies.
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

import base64
import os
import sys

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._ansible.relayed import REQUESTS
from ..module_utils._ansible.results import finish
from ..module_utils._client.dispatch import Dispatcher
from ..module_utils._core import wire
from ..module_utils._core.servers.orders import CLASSES
from ..module_utils._host import files
from ..module_utils._host.rollout import Rollout
from ..module_utils._host.server import Server


def answer(step: str, order: str, client: str, scratch: str) -> object:
    if step == "relay":
        files.write(os.path.join(scratch, "nats-py.zip"), base64.b64decode(client))
        sys.path.insert(0, os.path.join(scratch, "nats-py.zip"))
        jobs, endpoints = wire.loads(order, REQUESTS)
        with Dispatcher(endpoints) as dispatcher:
            return dispatcher.run(jobs)
    server = Server(wire.loads(order, CLASSES))
    if step == "inspect":
        return server.inspect()
    if step == "stage":
        return server.stage()
    rollout = Rollout(server)
    if step in ("settle", "roll_back"):
        return rollout.roll_back() if step == "roll_back" else rollout.settle()  # type: ignore[func-returns-value]
    return rollout.apply(restart=step != "apply", hold=step == "restart_and_hold")


def main() -> None:
    secret = {"type": "str", "no_log": True}
    options = {"step": {"type": "str", "required": True}, "order": secret, "client": secret, "host": {"type": "str"}}
    module = AnsibleModule(argument_spec=options, supports_check_mode=True)
    step, order, client = (module.params[key] for key in ("step", "order", "client"))
    finish(module, lambda: {"answer": wire.dumps(answer(step, order, client, module.tmpdir if client else ""))})


if __name__ == "__main__":
    main()
