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
  order:
    description: The jobs and the site's own logins.
    type: str
    required: true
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
  description: The jobs' results.
  returned: success
  type: str
"""

import base64
import os
import sys

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._ansible.relayed import REQUESTS
from ..module_utils._ansible.results import Result, finish
from ..module_utils._client.dispatch import Dispatcher
from ..module_utils._core.base import codec
from ..module_utils._host import files


def relay(order: str, client: str, archive: str) -> Result:
    files.write(archive, base64.b64decode(client))
    sys.path.insert(0, archive)
    jobs, endpoints, leases = codec.loads(order, REQUESTS)
    with Dispatcher(endpoints) as dispatcher:
        dispatcher.leases = list(leases)
        return {"answer": codec.dumps(dispatcher.run(jobs))}


def main() -> None:
    secret = {"type": "str", "required": True, "no_log": True}
    module = AnsibleModule(argument_spec={"order": secret, "client": secret}, supports_check_mode=True)
    archive = os.path.join(module.tmpdir, "nats-py.zip")
    finish(module, lambda: relay(module.params["order"], module.params["client"], archive))


if __name__ == "__main__":
    main()
