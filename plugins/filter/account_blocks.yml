---
DOCUMENTATION:
  name: account_blocks
  short_description: The exports and imports that a site's accounts need
  version_added: 1.0.0
  author: The leafwright.nats contributors (!UNKNOWN)
  description:
    - Each export is restricted to the accounts that import it. The topology's own exports and imports come first.
  positional: site, account
  options:
    _input:
      description: The topology.
      type: dict
      required: true
    site:
      description: The site's name. A fleet's member is named after its host.
      type: str
      required: true
    account:
      description: Return only this account's block.
      type: str

EXAMPLES: |
  - name: Show what ORDERS has to export
    ansible.builtin.debug:
      msg: "{{ nats_topology | leafwright.nats.account_blocks('hub', 'ORDERS') | leafwright.nats.to_conf }}"

RETURN:
  _value:
    description: A map of C(exports) and C(imports) for each account, or that map alone if O(account) is given.
    type: dict
