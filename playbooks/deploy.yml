---
# The roles check their variables themselves. Ansible's own check would also evaluate them for localhost and for
# hosts of no site, which may lack what they refer to.
- name: Deploy the NATS topology
  hosts: "{{ nats_hosts | default('all:localhost') }}"
  gather_facts: false
  tasks:
    - name: Read the topology
      leafwright.nats.estate:
        work: begin
      run_once: true # noqa: run-once[task]
      register: nats_deploy_start

    - name: Install nats-server
      ansible.builtin.include_role:
        name: leafwright.nats.nats_install
      vars:
        nats_install_skip_unreachable: true
      when: inventory_hostname in nats_deploy_start.installs

    - name: Configure the servers
      ansible.builtin.import_role:
        name: leafwright.nats.nats_server
        rolespec_validate: false

    # Without its closing check: an offline edge is for the verification to report.
    - name: Build streams and links
      ansible.builtin.import_role:
        name: leafwright.nats.nats_jetstream
        tasks_from: apply

    - name: Withdraw the grants of removed links, and restore those of absent members
      ansible.builtin.include_role:
        name: leafwright.nats.nats_server
        rolespec_validate: false
      when: nats_estate_result.again

    - name: Prove that messages move
      ansible.builtin.import_role:
        name: leafwright.nats.nats_verify
        rolespec_validate: false
