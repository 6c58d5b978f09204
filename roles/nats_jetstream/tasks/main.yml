---
- name: Build streams and links
  ansible.builtin.import_role:
    name: leafwright.nats.nats_estate
    tasks_from: jetstream
