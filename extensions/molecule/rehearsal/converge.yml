---
- name: Deploy
  ansible.builtin.import_playbook: leafwright.nats.deploy
