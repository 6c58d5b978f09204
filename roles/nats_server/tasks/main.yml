---
- name: Configure the servers
  ansible.builtin.import_role:
    name: leafwright.nats.nats_estate
    tasks_from: servers
