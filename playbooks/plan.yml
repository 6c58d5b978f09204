---
- name: Show what a deploy of the NATS topology would do
  hosts: "{{ nats_hosts | default('all:localhost') }}"
  gather_facts: false
  tasks:
    - name: Make the plan
      ansible.builtin.import_role:
        name: leafwright.nats.nats_estate
        tasks_from: start_with_servers
      vars:
        nats_estate_run: plan
      tags: [always]
