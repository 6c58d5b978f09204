---
- name: Run the collection's verify
  ansible.builtin.import_playbook: leafwright.nats.verify
