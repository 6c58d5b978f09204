---
- name: Run the collection's plan
  ansible.builtin.import_playbook: leafwright.nats.plan
