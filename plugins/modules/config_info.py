# Copyright (c) The leafwright.nats contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: config_info
short_description: Read a nats-server config file
version_added: 1.0.0
author: The leafwright.nats contributors (!UNKNOWN)
description:
  - Returns the config as the server reads it, with includes and variables resolved, and its digest.
  - Needs neither nats-server nor nats-py on the host. It checks the syntax, not the names or values of options.
extends_documentation_fragment:
  - leafwright.nats.attributes.read_only
  - leafwright.nats.config_file
options:
  show_secrets:
    description: Return passwords, tokens, seeds and encryption keys as they are. Set C(no_log) on such a task.
    type: bool
    default: false
seealso:
  - plugin: leafwright.nats.from_conf
    plugin_type: filter
"""

EXAMPLES = r"""
- name: Read the config
  leafwright.nats.config_info:
    path: /etc/nats/nats-server.conf
    environment:
      ORDERS_PASSWORD: "{{ vault_orders }}"
  register: nats

- name: List its accounts
  ansible.builtin.debug:
    msg: "{{ nats.config.accounts | list }}"
"""

RETURN = r"""
config:
  description: The tree, with keys spelt as in the files. A secret reads C([REDACTED]) unless O(show_secrets) is set.
  type: dict
  returned: success
  sample: {port: 4222, accounts: {ORDERS: {users: [{user: shop, password: "[REDACTED]"}]}}}
digest:
  description: What C(nats-server -t) prints, and a server that has loaded this config reports as C(config_digest).
  type: str
  returned: success
files:
  description: Every file that was read, the main one first.
  type: list
  elements: str
  returned: success
file:
  description: The file that could not be read.
  type: str
  returned: failure
line:
  description: The line at fault, or 0 for the file as a whole.
  type: int
  returned: failure
cause:
  description: What is wrong there.
  type: str
  returned: failure
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._ansible.config_file import CONFIG_FILE_OPTIONS, take_environment
from ..module_utils._ansible.results import Result, finish
from ..module_utils._core.conf.redact import redact
from ..module_utils._host.config_files import parse_file


def main() -> None:
    options = {**CONFIG_FILE_OPTIONS, "show_secrets": {"type": "bool", "default": False, "no_log": False}}
    module = AnsibleModule(options, supports_check_mode=True)
    environment = take_environment(module)

    def work() -> Result:
        document = parse_file(module.params["path"], environment)
        config = document.data if module.params["show_secrets"] else redact(document.data)
        return {"config": config, "digest": document.digest, "files": document.files}

    finish(module, work)


if __name__ == "__main__":
    main()
