#!/usr/bin/python
# Copyright (c) The leafwright.nats contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: server_info
short_description: Show a server's version and the login's account
version_added: 1.0.0
author: The leafwright.nats contributors (!UNKNOWN)
description:
  - It works with any login. With one of the system account, it also shows the server's own status.
extends_documentation_fragment:
  - leafwright.nats.connection
  - leafwright.nats.attributes.read_only
"""

EXAMPLES = r"""
- name: Ask the server
  leafwright.nats.server_info:
  register: server
"""

RETURN = r"""
version:
  description: The server's version.
  returned: success
  type: str
  sample: 2.15.1
server:
  description: The server's greeting, with C(server_name), C(server_id), C(cluster), C(domain) and C(max_payload).
  returned: success
  type: dict
account:
  description: The login's account. It is empty if the login may not ask.
  returned: success
  type: str
jetstream:
  description: The account's JetStream usage and limits. It is empty for an account without JetStream.
  returned: success
  type: dict
feature_flags:
  description: The flags in force. It is empty before 2.14.
  returned: with a login of the system account
  type: dict
config_digest:
  description: The digest of the loaded config. It is empty before 2.11.
  returned: with a login of the system account
  type: str
config_load_time:
  description: When the config was loaded.
  returned: with a login of the system account
  type: str
"""

from ..module_utils._ansible import resources
from ..module_utils._client.system import Overview
from ..module_utils._core.topology.objects import HERE


def main() -> None:
    resources.run({}, lambda _module, dispatcher: dispatcher.one(HERE, Overview()))


if __name__ == "__main__":
    main()
