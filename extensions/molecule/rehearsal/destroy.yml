---
- name: End the rehearsal
  hosts: localhost
  gather_facts: false
  tasks:
    - name: End the servers and remove their files
      leafwright.nats.rehearsal:
        step: destroy
        directory: "{{ molecule_ephemeral_directory }}"
