---
- name: Check that every link will survive the upgrade
  hosts: "{{ nats_hosts | default('all:localhost') }}"
  gather_facts: false
  any_errors_fatal: true
  tasks:
    - name: Judge the configs as they will be, and prove that every link works now
      ansible.builtin.import_role:
        name: leafwright.nats.nats_estate
        tasks_from: start_with_servers
      vars:
        nats_estate_run: upgrade
      tags: [always]

- name: Roll the servers, and verify again
  ansible.builtin.import_playbook: deploy.yml
  vars:
    nats_server_allow_restart: true
