---
- name: Find sourcing durables whose copy is gone, and chunks that no object uses
  hosts: "{{ nats_hosts | default('all:localhost') }}"
  gather_facts: false
  tasks:
    - name: Clean up
      ansible.builtin.import_role:
        name: leafwright.nats.nats_estate
        tasks_from: start
      vars:
        nats_estate_run: cleanup
