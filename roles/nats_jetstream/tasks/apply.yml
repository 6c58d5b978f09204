---
- name: Apply the topology
  ansible.builtin.import_role:
    name: leafwright.nats.nats_estate
  vars:
    nats_estate_work: apply
    nats_estate_title: Create and update streams, consumers and links
