#!/usr/bin/python
# Copyright (c) The leafwright.nats contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: account_grants
short_description: Merge exports and imports into the JWTs of existing accounts
version_added: 1.1.0
author: The leafwright.nats contributors (!UNKNOWN)
description:
  - It reads the accounts' JWTs from a full resolver, puts in the given exports and imports, and pushes the JWTs that
    differ. Every other claim stays as it is. It then proves on every node that the imports are in force.
  - An export that lists accounts is private, and each of its imports gets an activation for exactly its subject.
  - Entries of this O(owner) that are not given are removed and revoked, in every account.
  - Log in to the system account. Run it on the controller, so that the signing key stays there.
requirements:
  - cryptography
extends_documentation_fragment:
  - leafwright.nats.connection
  - leafwright.nats.attributes
options:
  signing_key:
    description: The seed of one of the operator's signing keys.
    type: str
    required: true
  accounts:
    description:
      - By each account's name, its C(exports) and C(imports) as a server's config takes them. The filter
        P(leafwright.nats.account_blocks#filter) gives this.
      - An account is found by the name in its JWT, or by its public key in C(key). List each account that another
        imports from.
    type: dict
    required: true
  owner:
    description: Marks the entries. Give each task its own, and none the name of a topology that is deployed there.
    type: str
    default: account_grants
"""

EXAMPLES = r"""
- name: Grant what the topology's links need at the hub
  delegate_to: localhost
  leafwright.nats.account_grants:
    servers: [nats://hub.example.com:4222]
    creds: "{{ vault_system_creds }}"
    signing_key: "{{ vault_operator_signing_key }}"
    accounts: "{{ nats_topology | leafwright.nats.account_blocks('hub') }}"
"""

RETURN = r"""
pushed:
  description: The names of the accounts whose JWTs were pushed, or in check mode would be.
  returned: success
  type: list
  elements: str
"""

from ..module_utils._ansible import account_grants, resources


def main() -> None:
    resources.run(account_grants.OPTIONS, account_grants.merge)


if __name__ == "__main__":
    main()
