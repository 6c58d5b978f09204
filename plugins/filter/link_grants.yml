---
DOCUMENTATION:
  name: link_grants
  short_description: Every subject that links need, and where
  version_added: 1.0.0
  author: The leafwright.nats contributors (!UNKNOWN)
  description:
    - There is one entry for each subject at each boundary of a link's route.
  positional: link
  options:
    _input:
      description: The topology.
      type: dict
      required: true
    link:
      description: Return only this link's grants.
      type: str

EXAMPLES: |
  - name: Show what one link needs
    ansible.builtin.debug:
      msg: "{{ nats_topology | leafwright.nats.link_grants('analytics') }}"

RETURN:
  _value:
    description: Each has C(link), C(from), C(to), C(purpose), C(subject), C(local_subject), C(boundary), C(direction), C(where) and C(symptom).
    type: list
    elements: dict
