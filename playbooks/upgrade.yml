---
- name: Check that every link will survive the upgrade
  hosts: "{{ nats_hosts | default('all:localhost') }}"
  gather_facts: false
  any_errors_fatal: true
  tasks:
    - name: Read the topology
      leafwright.nats.estate:
        work: begin
      run_once: true # noqa: run-once[task]

    # In check mode, a release that is yet to be installed counts with the version that nats_install_version names.
    - name: Judge the configs as they will be
      check_mode: true
      block:
        - name: Check the topology
          leafwright.nats.estate:
            work: prepare
          run_once: true # noqa: run-once[task]

        - name: Inspect the server
          leafwright.nats.estate_host:
            step: inspect

        - name: Plan the configs
          ansible.builtin.import_role:
            name: leafwright.nats.nats_estate
          vars:
            nats_estate_work: plan
            nats_estate_title: Check the target versions and render every config

        - name: Validate the config with the target binary
          leafwright.nats.estate_host:
            step: stage

        - name: Audit the configs
          ansible.builtin.import_role:
            name: leafwright.nats.nats_estate
          vars:
            nats_estate_work: preflight
            nats_estate_title: Audit every config for its target version

    - name: Stop at an error of the preflight
      ansible.builtin.fail:
        msg: "{{ nats_estate_result.verdict }} Nothing has changed. Set nats_upgrade_allow_errors to go on regardless."
      run_once: true # noqa: run-once[task]
      when: nats_estate_result.verdict is defined and not nats_upgrade_allow_errors | default(false) | bool

    - name: Verify before the roll
      ansible.builtin.import_role:
        name: leafwright.nats.nats_estate
      vars:
        nats_estate_work: verify
        nats_estate_title: Prove that every link works now

    - name: Stop if a link is dead already
      ansible.builtin.fail:
        msg: "{{ nats_estate_result.verdict }} Nothing has changed. Set nats_upgrade_allow_dead_links to go on regardless."
      run_once: true # noqa: run-once[task]
      when: nats_estate_result.verdict is defined and not nats_upgrade_allow_dead_links | default(false) | bool

- name: Roll the servers, and verify again
  ansible.builtin.import_playbook: deploy.yml
  vars:
    nats_server_allow_restart: true
