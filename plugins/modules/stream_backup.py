#!/usr/bin/python
# Copyright (c) The leafwright.nats contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: stream_backup
short_description: Back a stream up, with its consumers
version_added: 1.1.0
author: The leafwright.nats contributors (!UNKNOWN)
description:
  - It writes the two files of C(nats stream backup), and beside them a checksum and the server's version.
  - A backup is replaced only by a whole one, and only if the stream or its consumers have changed since.
  - Older generations lie beside O(dest), as C(<dest>.at-<time>).
  - A generation with messages that the stream has since lost to a purge, a delete or a recreation is kept as
    C(<dest>.before-<time>), with a warning. The module never deletes it.
extends_documentation_fragment:
  - leafwright.nats.connection
  - leafwright.nats.attributes
options:
  name:
    description: The stream. That of a bucket is C(KV_) or C(OBJ_) and the bucket's name.
    type: str
    required: true
  dest:
    description: The backup's own directory, on the host where the task runs. Only its owner can read it.
    type: path
    required: true
  keep:
    description: How many generations to keep, including the newest. It is at least 1.
    type: int
    default: 3
    version_added: 1.2.0
"""

EXAMPLES = r"""
- name: Back up the orders
  leafwright.nats.stream_backup:
    name: ORDERS
    dest: /var/backups/nats/ORDERS
"""

RETURN = r"""
messages:
  description: How many messages the backup holds.
  returned: success
  type: int
last_seq:
  description: The stream's last sequence in the backup.
  returned: success
  type: int
"""

import os
from typing import Any

from ..module_utils._ansible import resources
from ..module_utils._ansible.results import Result
from ..module_utils._client.dispatch import Dispatcher
from ..module_utils._core.base.errors import Failure, Problems
from ..module_utils._core.nats.schema import NAME, Integer
from ..module_utils._core.recovery.generations import DEFAULT_KEEP
from ..module_utils._core.topology.objects import HERE, Address
from ..module_utils._workflows.backup import back_up
from ..module_utils._workflows.steps import read


def save(module: Any, dispatcher: Dispatcher) -> Result:
    problems = Problems()
    address = Address(*HERE, NAME.read(module.params["name"], "name", problems))
    keep = Integer(1).read(module.params["keep"], "keep", problems)
    problems.raise_any()
    directory = os.path.abspath(module.params["dest"])
    done = back_up(dispatcher, {HERE: read(dispatcher, address)}, {address: directory}, module.check_mode, keep)
    if done.failures:
        raise Failure(f"stream {address}: {done.failures[address]}")
    saved = {key: done.saved[0][key] for key in ("changed", "messages", "last_seq")}
    diff = {"prepared": f"{directory}: {saved['messages']} messages of {address}\n"}
    return {**saved, "warnings": done.warnings, "diff": diff}


def main() -> None:
    options = {
        "name": {"type": "str", "required": True},
        "dest": {"type": "path", "required": True},
        "keep": {"type": "int", "default": DEFAULT_KEEP},
    }
    resources.run(options, save)


if __name__ == "__main__":
    main()
