---
- name: Run the collection's deploy
  ansible.builtin.import_playbook: leafwright.nats.deploy
