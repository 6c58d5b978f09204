---
DOCUMENTATION:
  name: leaf_permissions
  short_description: The permissions that a leaf's user needs on its hub
  version_added: 1.0.0
  author: The leafwright.nats contributors (!UNKNOWN)
  description:
    - Put them on the user that the leaf logs in as, in the hub account's C(users).
    - A direction that needs nothing is denied whole, since an empty or missing list would allow everything.
  positional: leaf
  options:
    _input:
      description: The topology.
      type: dict
      required: true
    leaf:
      description: A leaf's account as C(site/ACCOUNT), a leaf site, or a hub.
      type: str
      required: true

EXAMPLES: |
  - name: Show the permissions of one leaf
    ansible.builtin.debug:
      msg: "{{ nats_topology | leafwright.nats.leaf_permissions('ams/SHOP') | leafwright.nats.to_conf }}"

RETURN:
  _value:
    description: C(publish) and C(subscribe) for C(site/ACCOUNT). For a site, those of each of its leaf connections, by C(site/ACCOUNT).
    type: dict
