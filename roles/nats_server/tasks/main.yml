---
- name: Configure the servers
  ansible.builtin.import_role:
    name: leafwright.nats.nats_estate
    tasks_from: start_with_servers
  vars:
    nats_estate_run: nats_server
  tags: [nats_server]
