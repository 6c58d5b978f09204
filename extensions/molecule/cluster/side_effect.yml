---
- name: Load and verify the links
  ansible.builtin.import_playbook: ../rehearsal/verify.yml

- name: Give every host a newer binary
  hosts: all
  gather_facts: false
  tasks:
    - name: Name the binary, and consent to the restart
      ansible.builtin.set_fact:
        nats_server_binary: "{{ nats_server_binary | dirname | dirname }}/2.15.1/nats-server"
        nats_server_allow_restart: true

- name: Roll the upgrade out
  ansible.builtin.import_playbook: leafwright.nats.deploy
