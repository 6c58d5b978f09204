---
- name: Save the positions of each primary's consumers at its standby
  hosts: "{{ nats_hosts | default('all:localhost') }}"
  gather_facts: false
  tasks:
    - name: Save a checkpoint
      ansible.builtin.import_role:
        name: leafwright.nats.nats_estate
        tasks_from: start
      vars:
        nats_estate_run: checkpoint
