---
- name: Check that every link will survive the upgrade
  hosts: "{{ nats_hosts | default('all:localhost') }}"
  gather_facts: false
  any_errors_fatal: true
  tasks:
    - name: Read the topology
      leafwright.nats.estate:
        work: begin
        of: upgrade
      run_once: true # noqa: run-once[task]
      register: nats_estate_result
      tags: [always]

    # In check mode, a release that is yet to be installed counts with the version that nats_install_version names.
    - name: Judge the configs as they will be
      ansible.builtin.import_role:
        name: leafwright.nats.nats_estate
        tasks_from: servers
      check_mode: true

    - name: Prove that every link works now
      ansible.builtin.import_role:
        name: leafwright.nats.nats_estate
        tasks_from: verify

- name: Roll the servers, and verify again
  ansible.builtin.import_playbook: deploy.yml
  vars:
    nats_server_allow_restart: true
