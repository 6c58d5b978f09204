# Copyright (c) The leafwright.nats contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: config_audit
short_description: Find what will stall or expose JetStream links in a config file
version_added: 1.0.0
author: The leafwright.nats contributors (!UNKNOWN)
description:
  - Reads a hand-written nats-server config, infers its sources, mirrors and readers from their grants, and reports
    what they lack, what is granted too widely, and what the server will refuse or silently ignore.
  - In operator mode it reads the accounts' JWTs from the resolver's directory and from C(resolver_preload).
  - Contacts no server, and needs neither nats-server nor nats-py on the host.
  - It sees one config. The role C(leafwright.nats.nats_audit) also judges each leaf against its hub.
extends_documentation_fragment:
  - leafwright.nats.attributes.read_only
  - leafwright.nats.config_file
options:
  target_version:
    description: The server version to judge the config for, in quotes. Without it, 2.15 is assumed.
    type: str
  fail_on:
    description:
      - Fail if a finding has this severity or a worse one. The findings are returned either way.
      - The choices, in any case, are V(error), V(warning), V(note), V(never).
    type: str
    default: never
  nsc_store:
    description:
      - An operator's directory in an nsc store. It adds users' permissions, and accounts that the server does not hold.
    type: path
    version_added: 1.1.0
  outline_as:
    description: Return RV(outline), in which the config has this name. The role uses it to compare hosts.
    type: str
seealso:
  - module: leafwright.nats.config_info
"""

EXAMPLES = r"""
- name: Refuse a config that will stall on 2.16
  leafwright.nats.config_audit:
    path: /etc/nats/nats-server.conf
    target_version: "2.16"
    fail_on: error
"""

RETURN = r"""
findings:
  description: What was found, the worst first.
  type: list
  elements: dict
  returned: if the config could be read
  contains:
    code:
      description: The kind of finding. Codes are stable.
      type: str
      sample: v1_only
    severity:
      description: V(error), V(warning) or V(note).
      type: str
    file:
      description: The file that holds the entry at fault. For an export and its import, that is the export.
      type: str
    line:
      description: The line of that entry.
      type: int
    subject:
      description: The subject of that entry, or nothing if it has none.
      type: str
    message:
      description: What is wrong, and what will happen.
      type: str
    fix:
      description: The lines to add, or what else to do.
      type: str
    config:
      description: The value of O(outline_as), or nothing.
      type: str
outline:
  description: The accounts, permissions, remotes and flags, without secrets, in a private format.
  type: str
  returned: if O(outline_as) is given
"""

import time

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._ansible.config_file import CONFIG_FILE_OPTIONS, take_environment
from ..module_utils._ansible.results import Result, finish
from ..module_utils._core.audit.findings import FAIL_ON, judged
from ..module_utils._core.audit.from_jwts import with_accounts
from ..module_utils._core.audit.outline import to_json
from ..module_utils._core.audit.run import audit_together, outline_of, target
from ..module_utils._host.config_files import parse_file
from ..module_utils._host.jwt_files import read_store, with_jwt_files

OPTIONS = {
    **CONFIG_FILE_OPTIONS,
    "target_version": {"type": "str"},
    "fail_on": {"type": "str", "default": "never"},
    "nsc_store": {"type": "path"},
    "outline_as": {"type": "str"},
}


def main() -> None:
    module = AnsibleModule(OPTIONS, supports_check_mode=True)
    environment, name = take_environment(module), module.params["outline_as"]

    def work() -> Result:
        version = target(module.params["target_version"])
        document = parse_file(module.params["path"], environment)
        config = with_jwt_files(outline_of(document, version, name or ""), document)
        outline = {"outline": to_json(config)} if name else {}
        config = with_accounts(config, read_store(module.params["nsc_store"]), int(time.time()))
        return {**judged(audit_together([config]), FAIL_ON.of_option(module.params, "fail_on")), **outline}

    finish(module, work)


if __name__ == "__main__":
    main()
