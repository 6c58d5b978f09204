---
DOCUMENTATION:
  name: feature_flags
  short_description: The feature flags that are safe for a site
  version_added: 1.0.0
  author: The leafwright.nats contributors (!UNKNOWN)
  description:
    - The flags follow the oldest server that copies from the site. Versions come from each site's C(version).
  positional: site, version
  options:
    _input:
      description: The topology.
      type: dict
      required: true
    site:
      description: The site's name. A fleet's member is named after its host.
      type: str
      required: true
    version:
      description: The version of this site's server, in place of its C(version).
      type: str

EXAMPLES: |
  - name: Show the hub's flags
    ansible.builtin.debug:
      msg: "{{ nats_topology | leafwright.nats.feature_flags('hub', '2.15.1') }}"

RETURN:
  _value:
    description: The inside of the C(feature_flags) block. It is empty before 2.14, where the block must be left out.
    type: dict
