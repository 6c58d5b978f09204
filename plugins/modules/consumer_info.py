#!/usr/bin/python
# Copyright (c) The leafwright.nats contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: consumer_info
short_description: Show consumers
version_added: 1.0.0
author: The leafwright.nats contributors (!UNKNOWN)
description:
  - Lists consumers by name, through every page of the server's answer.
extends_documentation_fragment:
  - leafwright.nats.connection
  - leafwright.nats.attributes.read_only
options:
  stream:
    description: The stream that is read.
    type: str
    required: true
  name:
    description: Show only this one. If it does not exist, the list is empty.
    type: str
"""

EXAMPLES = r"""
- name: Look up consumers
  leafwright.nats.consumer_info:
    stream: ORDERS
  register: found
"""

RETURN = r"""
consumers:
  description: Each has the server's info, with the counts C(pending), C(unacknowledged) and C(redelivered).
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
    show("consumer")


if __name__ == "__main__":
    main()
