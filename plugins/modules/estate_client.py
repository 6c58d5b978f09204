#!/usr/bin/python
# Copyright (c) The leafwright.nats contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: estate_client
short_description: The NATS client of a site that runs it on a host (internal)
version_added: 1.0.0
author: The leafwright.nats contributors (!UNKNOWN)
description:
  - The roles use this for sites that set C(run_on) to C(host).
  - It is not for playbooks, and may change in any release.
extends_documentation_fragment: leafwright.nats.attributes
options:
  client:
    description: A copy of the controller's nats-py, which is used for this task only.
    type: str
    required: true
"""

EXAMPLES = r"""
- name: Create streams and links, which may run this module
  ansible.builtin.include_role:
    name: leafwright.nats.nats_jetstream
"""

RETURN = r"""
answer:
  description: The host's Python, and the socket on which the client takes jobs until the task ends.
  returned: success
  type: str
"""

import base64
import os
import shutil
import socket
import sys
import tempfile

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.service import fork_process

from ..module_utils._ansible.relayed import REQUESTS
from ..module_utils._ansible.results import Result, finish
from ..module_utils._core.base import codec
from ..module_utils._host import files, resident_client


def start(client: str) -> Result:
    """Leave the client behind in a process of its own, which removes its directory when it ends."""
    directory = tempfile.mkdtemp(prefix="leafwright-")
    archive = os.path.join(directory, "nats-py.zip")
    files.write(archive, base64.b64decode(client))
    sys.path.insert(0, archive)
    socket_path = os.path.join(directory, "socket")
    working_directory = os.getcwd()
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(socket_path)
        listener.listen()
        if fork_process() == 0:
            try:
                os.chdir(working_directory)
                resident_client.serve(listener, REQUESTS)
            finally:
                shutil.rmtree(directory, ignore_errors=True)
                os._exit(0)
    return {"answer": codec.dumps((sys.executable, socket_path))}


def main() -> None:
    options = {"client": {"type": "str", "required": True, "no_log": True}}
    module = AnsibleModule(argument_spec=options, supports_check_mode=True)
    finish(module, lambda: start(module.params["client"]))


if __name__ == "__main__":
    main()
