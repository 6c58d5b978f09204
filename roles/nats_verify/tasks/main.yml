---
- name: Prove that messages move
  ansible.builtin.import_role:
    name: leafwright.nats.nats_estate
    tasks_from: verify
