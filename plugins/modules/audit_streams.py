# Copyright (c) The leafwright.nats contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: audit_streams
short_description: List a host's streams for the role nats_audit
version_added: 1.0.0
author: The leafwright.nats contributors (!UNKNOWN)
description:
  - A step of the role C(leafwright.nats.nats_audit), which is the supported way to use it.
  - Runs on the controller, with the logins in C(nats_audit_logins) and C(nats_credentials.accounts).
    Without any, it contacts nothing.
extends_documentation_fragment:
  - leafwright.nats.attributes.read_only
options:
  outline:
    description: The host's outline, from M(leafwright.nats.config_audit).
    type: str
"""

EXAMPLES = r"""
- name: List the streams of the accounts that have a login
  leafwright.nats.audit_streams:
    outline: "{{ nats_audit_read.outline }}"
  register: nats_audit_live
"""

RETURN = r"""
streams:
  description: By account, the name, retention, sources and mirror of each stream.
  type: dict
  returned: success
problems:
  description: Why an account's streams could not be listed.
  type: list
  elements: str
  returned: success
version:
  description: The version of the running server.
  type: str
  returned: if a login worked and C(nats_audit_target_version) is not set
outside_topology:
  description: Whether there is a topology, and the host is in none of its sites.
  type: bool
  returned: success
"""
