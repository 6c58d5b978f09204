#!/usr/bin/python
# Copyright (c) The leafwright.nats contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: consumer
short_description: Manage a durable JetStream consumer
version_added: 1.0.0
author: The leafwright.nats contributors (!UNKNOWN)
description:
  - It manages pull consumers, push consumers and the C(flow_control) durables that a copy reads through.
  - Only the options that you give are changed. Every other setting keeps its live value.
  - A change that needs a new consumer, and so loses its position, is refused without O(allow).
  - So is a change or a removal after which an interest stream or a workqueue would not deliver what it holds.
extends_documentation_fragment:
  - leafwright.nats.connection
  - leafwright.nats.attributes
  - leafwright.nats.fields
  - leafwright.nats.fields.consumer
options:
  stream:
    description: The stream that is read.
    type: str
    required: true
  name:
    description: The consumer's name.
    type: str
    required: true
  reset_to:
    description:
      - Deliver again from this stream sequence, or with V(0) from the first unacknowledged message.
      - It changes nothing if the consumer stands there already. Skipping messages needs O(allow=message_loss).
      - So does a reset while a source reads through the consumer, since that source would then drop messages.
      - It needs nats-server 2.14.
    type: int
"""

EXAMPLES = r"""
- name: Pull orders for billing, with growing waits between tries
  leafwright.nats.consumer:
    stream: ORDERS
    name: billing
    filter_subject: orders.paid.>
    backoff: [30s, 5m, 1h]
    max_deliver: 5

- name: Pause it until further notice
  leafwright.nats.consumer:
    stream: ORDERS
    name: billing
    pause_until: "2099-01-01T00:00:00Z"

- name: Make a durable for a copy to read through
  leafwright.nats.consumer:
    stream: ORDERS
    name: archive
    ack_policy: flow_control
    deliver_subject: DELIVER.archive

- name: Send the whole stream through it again
  leafwright.nats.consumer:
    stream: ORDERS
    name: archive
    reset_to: 1
"""

RETURN = r"""
config:
  description: The config of the consumer in the server's names and units. It is empty after O(state=absent).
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
    manage("consumer")


if __name__ == "__main__":
    main()
