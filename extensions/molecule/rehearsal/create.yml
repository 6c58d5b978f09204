---
- name: Prepare the rehearsal
  hosts: localhost
  gather_facts: false
  vars_files: [settings.yml]
  tasks:
    - name: Write a loopback inventory from the real one
      leafwright.nats.rehearsal:
        step: create
        directory: "{{ molecule_ephemeral_directory }}"
        inventory: "{{ rehearsal_inventory }}"
        versions: "{{ rehearsal_versions }}"
        server_dir: "{{ rehearsal_server_dir }}"
        ports: "{{ rehearsal_ports | default('') }}"
      register: rehearsal_created

    - name: Show the servers
      ansible.builtin.debug:
        var: rehearsal_created.lines
