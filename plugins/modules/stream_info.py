#!/usr/bin/python
# Copyright (c) The leafwright.nats contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: stream_info
short_description: Show streams
version_added: 1.0.0
author: The leafwright.nats contributors (!UNKNOWN)
description:
  - Lists streams by name, through every page of the server's answer.
extends_documentation_fragment:
  - leafwright.nats.connection
  - leafwright.nats.attributes.read_only
options:
  name:
    description: Show only this one. If it does not exist, the list is empty.
    type: str
"""

EXAMPLES = r"""
- name: Look up streams
  leafwright.nats.stream_info:
    name: ORDERS
  register: found
"""

RETURN = r"""
streams:
  description: Each has C(name), and the server's C(config), C(state), C(sources) and C(mirror).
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
    show("stream")


if __name__ == "__main__":
    main()
