#!/usr/bin/python
# Copyright (c) The leafwright.nats contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: kv_bucket_info
short_description: Show key-value buckets
version_added: 1.0.0
author: The leafwright.nats contributors (!UNKNOWN)
description:
  - Lists key-value buckets by name, through every page of the server's answer.
extends_documentation_fragment:
  - leafwright.nats.connection
  - leafwright.nats.attributes.read_only
options:
  name:
    description: Show only this one. If it does not exist, the list is empty.
    type: str
"""

EXAMPLES = r"""
- name: Look up key-value buckets
  leafwright.nats.kv_bucket_info:
    name: prices
  register: found
"""

RETURN = r"""
kv_buckets:
  description: Each has C(name), C(history), C(ttl), C(values), C(bytes), and its stream's C(config) and C(state).
  returned: success
  type: list
  elements: dict
exists:
  description: Whether the list has an entry.
  returned: success
  type: bool
"""

from ..module_utils._ansible.resources import show


def main() -> None:
    show("kv_bucket")


if __name__ == "__main__":
    main()
