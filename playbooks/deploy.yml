---
- name: Deploy the NATS topology
  hosts: "{{ nats_hosts | default('all:localhost') }}"
  gather_facts: false
  tasks:
    - name: Read the topology
      leafwright.nats.estate:
        work: begin
        of: deploy
      run_once: true # noqa: run-once[task]
      register: nats_estate_result
      tags: [always]

    # The check of an approved plan and the installation come first, where they apply.
    - name: Prepare the servers
      ansible.builtin.include_role:
        name: leafwright.nats.nats_estate
        tasks_from: "{{ nats_estate_result.next }}"
      tags: [always]

    - name: Build streams and links
      ansible.builtin.import_role:
        name: leafwright.nats.nats_estate
        tasks_from: jetstream

    - name: Sum up the changes
      leafwright.nats.estate:
        work: sum_up
      run_once: true # noqa: run-once[task]
      register: nats_estate_result
      tags: [always]

    - name: Show the changes
      ansible.builtin.import_role:
        name: leafwright.nats.nats_estate
        tasks_from: show
      tags: [always]

    - name: Prove that messages move
      ansible.builtin.import_role:
        name: leafwright.nats.nats_estate
        tasks_from: verify
