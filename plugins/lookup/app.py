# Copyright (c) The leafwright.nats contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: app
short_description: How an app's clients connect
version_added: 1.2.0
author: The leafwright.nats contributors (!UNKNOWN)
description:
  - Returns the current login of an app of C(nats_topology), with the URLs and the prefixes that its clients set.
  - It reads the same variables as the playbooks do, and asks no server. Only under an existing operator does it ask
    the site for the account's key.
notes:
  - The result holds a secret. Set C(no_log) on a task that would print it.
  - A new login works only after a C(deploy). Run that before you hand the login to clients.
options:
  _terms:
    description: The names of apps.
    type: list
    elements: str
    required: true
  site:
    description:
      - The member of a fleet, or the far end of a standby link, as a site's name or as C(site/ACCOUNT).
      - The default is the account that the app declares with C(in).
    type: str
"""

EXAMPLES = r"""
- name: Give the billing service its login
  ansible.builtin.copy:
    dest: /etc/billing/nats.json
    content: "{{ lookup('leafwright.nats.app', 'billing') | to_nice_json }}"
    mode: "0600"
  no_log: true
"""

RETURN = r"""
_value:
  description: One map for each app.
  type: list
  elements: dict
  contains:
    url:
      description: The URLs of the site's servers, joined by commas.
      type: str
    user:
      description: The user's name, for a login by password.
      type: str
    password:
      description: That user's password.
      type: str
    nkey:
      description: The seed, for a login by nkey.
      type: str
    creds:
      description: The text of the creds file, in operator mode. Listed creds are returned as they are listed.
      type: str
    inbox_prefix:
      description: The inbox prefix that the clients have to set.
      type: str
    api_prefixes:
      description: The JetStream API prefix of each stream, bucket and consumer that the app reads, by its address.
      type: dict
    ca:
      description: The CA's file, if the site's C(tls) names one on the controller.
      type: str
    tls_first:
      description: It is there, and true, if the site expects TLS before its greeting.
      type: bool
"""

from typing import Any

from ansible.errors import AnsibleLookupError
from ansible.plugins.lookup import LookupBase

from ..module_utils._core.base.errors import Failure
from ..plugin_utils import _app_contexts as app_contexts
from ..plugin_utils._variable_reader import LookupReader


class LookupModule(LookupBase):  # type: ignore[misc]
    def run(self, terms: list[Any], variables: Any = None, **options: Any) -> list[Any]:
        self.set_options(var_options=variables, direct=options)
        try:
            inputs = LookupReader(self._templar, variables).inputs()
            return [app_contexts.looked_up(inputs, str(name), self.get_option("site")) for name in terms]
        except Failure as failure:
            raise AnsibleLookupError(str(failure)) from None
