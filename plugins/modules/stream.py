#!/usr/bin/python
# Copyright (c) The leafwright.nats contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: stream
short_description: Manage a JetStream stream
version_added: 1.0.0
author: The leafwright.nats contributors (!UNKNOWN)
description:
  - Only the options that you give are changed. Every other setting keeps its live value.
  - A change that would delete messages, copy history again or recreate the stream is refused without O(allow).
  - For a source or mirror in another account or domain, a link in C(nats_topology) also makes the grants.
extends_documentation_fragment:
  - leafwright.nats.connection
  - leafwright.nats.attributes
  - leafwright.nats.fields
  - leafwright.nats.fields.stream
options:
  name:
    description: The stream's name.
    type: str
    required: true
"""

EXAMPLES = r"""
- name: Keep a month of orders
  leafwright.nats.stream:
    name: ORDERS
    subjects: [orders.>]
    max_age: 30d
    max_bytes: 5GiB

- name: Shorten that to a week, deleting what is older
  leafwright.nats.stream:
    name: ORDERS
    max_age: 7d
    allow: [truncate]

- name: Mirror it in the same account
  leafwright.nats.stream:
    name: ORDERS_BACKUP
    mirror:
      name: ORDERS
"""

RETURN = r"""
config:
  description: The config of the stream in the server's names and units. It is empty after O(state=absent).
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
    manage("stream")


if __name__ == "__main__":
    main()
