# Copyright (c) The leafwright.nats contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
requirements:
  - nats-py 2.17 or later, with nkeys for O(nkey) and O(creds)
notes:
  - An option that is not given comes from its environment variable, and then from the C(nats) CLI's context.
  - The variables are the CLI's, except for those of O(tls_first), O(domain), O(api_prefix) and O(inbox_prefix).
  - Set the connection once for all modules with C(module_defaults) and C(group/leafwright.nats.nats).
  - The module runs on the task's host. Use C(delegate_to) with C(localhost) to keep nats-py off your servers.
options:
  servers:
    description: URLs to try in turn. The fallback is E(NATS_URL), and then V(nats://127.0.0.1:4222).
    type: list
    elements: str
  user:
    description: The user's name. The fallback is E(NATS_USER), which without a password is first tried as a token.
    type: str
  password:
    description: The user's password. The fallback is E(NATS_PASSWORD).
    type: str
  token:
    description: A token. The fallback is E(NATS_TOKEN).
    type: str
  creds:
    description:
      - The path or the text of a creds file, for servers in operator mode.
      - The fallback is E(NATS_CREDS), and then E(NATS_JWT) with E(NATS_SEED).
    type: str
  nkey:
    description: An nkey seed, or the path of a file that holds one. The fallback is E(NATS_NKEY).
    type: str
  tls_ca:
    description: The file with the CA that signed the server's certificate. The fallback is E(NATS_CA).
    type: str
  tls_cert:
    description: The client certificate's file. The fallback is E(NATS_CERT).
    type: str
  tls_key:
    description: The client key's file. The fallback is E(NATS_KEY).
    type: str
  tls_first:
    description: Shake hands before the server's greeting. The fallback is E(NATS_TLSFIRST).
    type: bool
  domain:
    description: The JetStream domain to address. The fallback is E(NATS_JS_DOMAIN).
    type: str
  api_prefix:
    description: The prefix under which another account's API is imported. The fallback is E(NATS_JS_API_PREFIX).
    type: str
  inbox_prefix:
    description: The prefix of reply subjects, in place of C(_INBOX). The fallback is E(NATS_INBOX_PREFIX).
    type: str
  timeout:
    description: How long to wait for one answer, in seconds or as a duration. The fallback is E(NATS_TIMEOUT), or 10.
    type: raw
  context:
    description:
      - The name of a C(nats) CLI context, or the path of its JSON file. The fallback is E(NATS_CONTEXT).
      - The CLI's selected context is used only when no server is named either.
      - A context's C(nsc) and C(socks_proxy) are refused, unless other options replace them.
    type: str
"""
