---
- name: Run the collection's audit
  ansible.builtin.import_playbook: leafwright.nats.audit
