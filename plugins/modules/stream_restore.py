#!/usr/bin/python
# Copyright (c) The leafwright.nats contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: stream_restore
short_description: Restore a stream from a backup
version_added: 1.1.0
author: The leafwright.nats contributors (!UNKNOWN)
description:
  - It takes a backup of M(leafwright.nats.stream_backup) or of C(nats stream backup).
  - The file and the server's version are checked before anything is deleted, and no partial stream is left.
  - It knows no links. Other streams that copy this one skip or double messages afterwards, so restore a linked stream
    with the playbook C(leafwright.nats.restore).
extends_documentation_fragment:
  - leafwright.nats.connection
  - leafwright.nats.attributes
options:
  src:
    description: The backup's directory, on the host where the task runs.
    type: path
    required: true
  name:
    description: The stream to make. The default is the backup's own name, and another needs nats-server 2.15.
    type: str
  allow:
    description: With V(recreate), a stream of that name is deleted first.
    type: list
    elements: str
    default: []
  force:
    description: Restore it although the stream was last restored from this very backup.
    type: bool
    default: false
  backup_before_delete:
    description:
      - Save the stream that is replaced into a new directory beside O(src), and put it back if the restore fails.
      - That directory is yours to delete.
    type: bool
    default: true
    version_added: 1.2.0
"""

EXAMPLES = r"""
- name: Put the orders back as they were
  leafwright.nats.stream_restore:
    src: /var/backups/nats/ORDERS
    allow: [recreate]
"""

RETURN = r"""
destroyed:
  description: How many messages of the replaced stream came after the backup.
  returned: success
  type: int
"""

import os
from typing import Any

from ..module_utils._ansible import resources
from ..module_utils._ansible.results import Result
from ..module_utils._client.dispatch import Dispatcher
from ..module_utils._core.base.errors import Problems
from ..module_utils._core.nats.fields import ALLOW
from ..module_utils._core.nats.schema import NAME
from ..module_utils._core.reports.plan_lines import change_lines
from ..module_utils._core.topology.model import Topology
from ..module_utils._core.topology.objects import HERE, Address, Stream
from ..module_utils._core.topology.routes import Routes
from ..module_utils._workflows import backup_files
from ..module_utils._workflows.restore import restore


def put_back(module: Any, dispatcher: Dispatcher) -> Result:
    problems, given, directory = Problems(), module.params, os.path.abspath(module.params["src"])
    address = Address(*HERE, NAME.read(given["name"] or backup_files.stream_name(directory), "name", problems))
    consents = ALLOW.shape.read(given["allow"], "allow", problems)
    problems.raise_any()
    stream = Stream(address, f"stream {address}", {}, allow=frozenset(consents))
    alone = Topology("", {}, Routes({}), {}, {address: stream}, (), (), ())
    save_in = os.path.dirname(directory) if given["backup_before_delete"] else None
    if save_in and consents and not os.access(save_in, os.W_OK):
        module.warn(f"{save_in} cannot be written, so a stream that is replaced is not saved first.")
        save_in = None
    done = restore(alone, dispatcher, {address: directory}, (), module.check_mode, given["force"], save_in)
    if done.failure:
        raise done.failure
    for warning in done.warnings:
        module.warn(warning)
    return {
        "changed": bool(done.changes),
        "destroyed": sum(change.destroys for change in done.changes),
        "diff": {"prepared": "".join(f"{line}\n" for line in change_lines(done.changes, {}))},
    }


def main() -> None:
    options = {
        "src": {"type": "path", "required": True},
        "name": {"type": "str"},
        "allow": {"type": "list", "elements": "str", "default": []},
        "force": {"type": "bool", "default": False},
        "backup_before_delete": {"type": "bool", "default": True},
    }
    resources.run(options, put_back)


if __name__ == "__main__":
    main()
