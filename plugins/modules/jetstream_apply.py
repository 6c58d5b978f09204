#!/usr/bin/python
# Copyright (c) The leafwright.nats contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: jetstream_apply
short_description: Manage many streams, consumers and buckets in one task
version_added: 1.0.0
author: The leafwright.nats contributors (!UNKNOWN)
description:
  - It plans all objects against the live account, and writes nothing if any is mistaken or refused.
  - It runs the same planner as the single modules, over one connection and in dependency order.
extends_documentation_fragment:
  - leafwright.nats.connection
  - leafwright.nats.attributes
options:
  streams:
    description: Each entry takes the options of M(leafwright.nats.stream), without those of the connection.
    type: list
    elements: dict
  consumers:
    description: Each entry takes the options of M(leafwright.nats.consumer), without those of the connection.
    type: list
    elements: dict
  kv_buckets:
    description: Each entry takes the options of M(leafwright.nats.kv_bucket), without those of the connection.
    type: list
    elements: dict
  object_stores:
    description: Each entry takes the options of M(leafwright.nats.object_store), without those of the connection.
    type: list
    elements: dict
  owner:
    description: A name to mark the objects with. Objects that carry another owner's or topology's mark are refused.
    type: str
  prune:
    description: Delete the objects that carry this O(owner)'s mark and are not listed.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Declare the shop's objects, and remove those that it no longer has
  leafwright.nats.jetstream_apply:
    owner: shop
    prune: true
    streams:
      - {name: RETURNS, subjects: [returns.>], max_age: 30d}
    consumers:
      - {stream: RETURNS, name: refunds, ack_wait: 30s}
    kv_buckets:
      - {name: stock, history: 3}
"""

RETURN = r"""
changes:
  description: What was changed, or in check mode would be. Each entry has C(kind), C(name) and C(action).
  returned: success
  type: list
  elements: dict
  sample: [{"kind": "stream", "name": "ORDERS", "action": "update"}]
err_code:
  description: The server's error code.
  returned: when the server refused a request
  type: int
problems:
  description: Each mistake or refusal, with its C(path) and C(message).
  returned: when the task was refused before it wrote anything
  type: list
  elements: dict
"""

from typing import Any

from ..module_utils._ansible import resources
from ..module_utils._ansible.changes import summary
from ..module_utils._ansible.results import Result
from ..module_utils._client.dispatch import Dispatcher
from ..module_utils._core.base.errors import Problems
from ..module_utils._core.topology.objects import check_unique


def apply(module: Any, dispatcher: Dispatcher) -> Result:
    problems, owner = Problems(), module.params["owner"] or ""
    declared = [
        found
        for kind in resources.RESOURCES
        for index, given in enumerate(module.params[f"{kind}s"] or ())
        for found in resources.declare(kind, given, f"{kind}s[{index}]", problems)
    ]
    check_unique(declared, problems)
    if module.params["prune"] and not owner:
        problems.add("prune", "only marked objects are pruned, so give an owner too.")
    problems.raise_any()
    return summary(resources.converge(module, dispatcher, declared, owner, module.params["prune"]).changes)


def main() -> None:
    lists = {f"{kind}s": {"type": "list", "elements": "dict"} for kind in resources.RESOURCES}
    resources.run({**lists, "owner": {"type": "str"}, "prune": {"type": "bool", "default": False}}, apply)


if __name__ == "__main__":
    main()
