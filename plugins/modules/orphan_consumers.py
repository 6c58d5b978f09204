#!/usr/bin/python
# Copyright (c) The leafwright.nats contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: orphan_consumers
short_description: List or delete sourcing durables whose copy is gone
version_added: 1.0.0
author: The leafwright.nats contributors (!UNKNOWN)
description:
  - A sourcing durable on a workqueue or interest stream holds its messages back for as long as it exists.
  - One counts as an orphan only if it is unbound, and its copy's account shows that the copy or its source is gone.
  - An unbound durable whose copy cannot be checked is listed under RV(unconfirmed), and never deleted.
extends_documentation_fragment:
  - leafwright.nats.connection
  - leafwright.nats.attributes
options:
  copies:
    description: Logins for other accounts that hold copies. The task's own account is always checked.
    type: list
    elements: dict
    suboptions:
      site:
        description: The account's site in the topology, which the durables of a topology's links refer to.
        type: str
      servers:
        description: Its servers. The default is the task's.
        type: list
        elements: str
      user:
        description: The user's name.
        type: str
      password:
        description: The user's password.
        type: str
      token:
        description: A token.
        type: str
      creds:
        description: A creds file's path or text.
        type: str
      nkey:
        description: An nkey seed, or its file.
        type: str
      context:
        description: A C(nats) CLI context.
        type: str
  site:
    description: The task's own site in the topology, for durables of a topology's links inside this account.
    type: str
  state:
    description:
      - With V(absent), delete the orphans. An interest stream then drops what only they held back.
      - The choices, in any case, are V(listed), V(absent).
    type: str
    default: listed
"""

EXAMPLES = r"""
- name: Delete durables whose copies in ANALYTICS are gone
  leafwright.nats.orphan_consumers:
    state: absent
    copies:
      - user: deploy-analytics
        password: "{{ vault_analytics }}"
"""

RETURN = r"""
orphans:
  description: Each has C(stream), C(name), C(copy), C(reason), and the number of messages that it C(held_back).
  returned: success
  type: list
  elements: dict
unconfirmed:
  description: The other unbound sourcing durables, in the same form.
  returned: success
  type: list
  elements: dict
"""

from typing import Any

from ..module_utils._ansible import options, resources
from ..module_utils._ansible.changes import summary
from ..module_utils._ansible.results import Result
from ..module_utils._client.dispatch import Dispatcher
from ..module_utils._core.nats.schema import Choice
from ..module_utils._core.planning.orphans import removal
from ..module_utils._core.topology.objects import HERE
from ..module_utils._workflows.one_account import find_suspects
from ..module_utils._workflows.run_plan import carry_out


def find(module: Any, dispatcher: Dispatcher) -> Result:
    own, state = dispatcher.endpoints[HERE], Choice(("listed", "absent")).of_option(module.params, "state")
    others = [(copy["site"], options.other_endpoint(copy, own)) for copy in module.params["copies"] or ()]
    found = find_suspects(dispatcher, [(module.params["site"], own), *others])
    orphans = [suspect for suspect in found if suspect.is_orphan]
    plan = removal(orphans if state == "absent" else [])
    if not module.check_mode:
        carry_out(plan, dispatcher)
    rest = [suspect.as_report() for suspect in found if not suspect.is_orphan]
    return {**summary(plan.changes), "orphans": [orphan.as_report() for orphan in orphans], "unconfirmed": rest}


def main() -> None:
    state = {"type": "str", "default": "listed"}
    resources.run({"copies": options.other_logins(site={"type": "str"}), "site": {"type": "str"}, "state": state}, find)


if __name__ == "__main__":
    main()
