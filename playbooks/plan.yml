---
- name: Show what a deploy of the NATS topology would do
  hosts: "{{ nats_hosts | default('all:localhost') }}"
  gather_facts: false
  tasks:
    - name: Read the topology
      leafwright.nats.estate:
        work: begin
        of: plan
      run_once: true # noqa: run-once[task]
      register: nats_estate_result
      tags: [always]

    - name: Make the plan
      ansible.builtin.import_role:
        name: leafwright.nats.nats_estate
        tasks_from: plan

    - name: Show and write the plan
      ansible.builtin.import_role:
        name: leafwright.nats.nats_estate
        tasks_from: report
      tags: [always]
