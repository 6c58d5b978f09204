#!/usr/bin/python
# Copyright (c) The leafwright.nats contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: kv_bucket
short_description: Manage a key-value bucket
version_added: 1.0.0
author: The leafwright.nats contributors (!UNKNOWN)
description:
  - Only the options that you give are changed. Every other setting keeps its live value.
  - A change that would delete values or recreate the bucket is refused without O(allow).
  - To mirror a bucket, declare a link in C(nats_topology).
extends_documentation_fragment:
  - leafwright.nats.connection
  - leafwright.nats.attributes
  - leafwright.nats.fields
  - leafwright.nats.fields.kv_bucket
options:
  name:
    description: The bucket's name.
    type: str
    required: true
"""

EXAMPLES = r"""
- name: Keep the last five prices of each product for a day
  leafwright.nats.kv_bucket:
    name: prices
    history: 5
    ttl: 1d
"""

RETURN = r"""
config:
  description: The config of the bucket's stream in the server's names and units. It is empty after O(state=absent).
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
    manage("kv_bucket")


if __name__ == "__main__":
    main()
