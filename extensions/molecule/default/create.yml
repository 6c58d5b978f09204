---
- name: Prepare the hosts
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Write a loopback inventory
      leafwright.nats.rehearsal:
        step: create
        directory: "{{ molecule_ephemeral_directory }}"
        inventory: "{{ playbook_dir }}/../../../examples/loopback/hosts.yml"
        versions: {default: "2.15.1"}
        server_dir: "{{ lookup('ansible.builtin.env', 'NATS_SERVER_DIR') or playbook_dir ~ '/../../../.dev/servers' }}"
