---
- name: Restore streams and buckets, and repair their links
  hosts: "{{ nats_hosts | default('all:localhost') }}"
  gather_facts: false
  tasks:
    - name: Read the topology
      leafwright.nats.estate:
        work: begin
        of: restore
      run_once: true # noqa: run-once[task]
      register: nats_estate_result

    - name: Restore, and attach the links
      ansible.builtin.import_role:
        name: leafwright.nats.nats_estate
        tasks_from: restore

    - name: Sum up the changes
      leafwright.nats.estate:
        work: sum_up
      run_once: true # noqa: run-once[task]
      register: nats_estate_result

    - name: Show the changes
      ansible.builtin.import_role:
        name: leafwright.nats.nats_estate
        tasks_from: show

    - name: Prove that messages move
      ansible.builtin.import_role:
        name: leafwright.nats.nats_estate
        tasks_from: verify
