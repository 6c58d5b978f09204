#!/usr/bin/python
# Copyright (c) The leafwright.nats contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: server_reload
short_description: Reload a server's config, and prove that it took
version_added: 1.0.0
author: The leafwright.nats contributors (!UNKNOWN)
description:
  - It asks the connected server to reload, through the system account, and fails with the reason if it refuses.
  - A reload does not apply new permissions to a connected leaf, so it can also make leaves reconnect.
  - It reports a change if the server's digest changed. Before 2.11 there is no digest, and it always does.
extends_documentation_fragment:
  - leafwright.nats.connection
  - leafwright.nats.attributes
options:
  digest:
    description:
      - The digest that the server should have, as M(leafwright.nats.config_info) returns it.
      - If it has that digest already, nothing is done. If it has another after the reload, the task fails.
      - Without it, check mode cannot know whether the file changed, and predicts a change.
    type: str
  reconnect_leaves:
    description: Leaves to reconnect if the config changed, each as C(ACCOUNT/user) of its login on this server.
    type: list
    elements: str
    default: []
"""

EXAMPLES = r"""
- name: Reload, and apply one leaf's new permissions
  leafwright.nats.server_reload:
    user: sys
    password: "{{ vault_sys }}"
    reconnect_leaves: [ORDERS/leaf-ams]
"""

RETURN = r"""
config_digest:
  description: The digest of the config that the server runs. It is empty before 2.11.
  returned: success
  type: str
reconnected:
  description: The users whose leaf connections were closed.
  returned: success
  type: list
  elements: str
restart_required:
  description: Whether the change is one that only a restart applies.
  returned: when the server refused the reload
  type: bool
"""

from typing import Any

from ..module_utils._ansible import resources
from ..module_utils._ansible.results import Result
from ..module_utils._client.dispatch import Dispatcher
from ..module_utils._client.system import Reload
from ..module_utils._core.base.errors import Failure
from ..module_utils._core.topology.objects import HERE


def reload(module: Any, dispatcher: Dispatcher) -> Result:
    leaves = [text.partition("/") for text in module.params["reconnect_leaves"]]
    if not all(account and user for account, _slash, user in leaves):
        raise Failure("reconnect_leaves: write each leaf as ACCOUNT/user.")
    users = tuple((account, user) for account, _slash, user in leaves)
    return dict(dispatcher.one(HERE, Reload(module.params["digest"] or "", users, module.check_mode)))


def main() -> None:
    leaves = {"type": "list", "elements": "str", "default": []}
    resources.run({"digest": {"type": "str"}, "reconnect_leaves": leaves}, reload)


if __name__ == "__main__":
    main()
