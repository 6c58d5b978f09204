#!/usr/bin/python
# Copyright (c) The leafwright.nats contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: object_store
short_description: Manage an object store
version_added: 1.0.0
author: The leafwright.nats contributors (!UNKNOWN)
description:
  - Only the options that you give are changed. Every other setting keeps its live value.
  - A change that would delete objects or recreate the store is refused without O(allow).
extends_documentation_fragment:
  - leafwright.nats.connection
  - leafwright.nats.attributes
  - leafwright.nats.fields
  - leafwright.nats.fields.object_store
options:
  name:
    description: The store's name.
    type: str
    required: true
"""

EXAMPLES = r"""
- name: Store up to 2 GiB of invoices
  leafwright.nats.object_store:
    name: invoices
    max_bytes: 2GiB
    compression: s2
"""

RETURN = r"""
config:
  description: The config of the store's stream in the server's names and units. It is empty after O(state=absent).
  returned: success
  type: dict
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

from ..module_utils._ansible.resources import manage


def main() -> None:
    manage("object_store")


if __name__ == "__main__":
    main()
