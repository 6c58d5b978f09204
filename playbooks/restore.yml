---
- name: Restore streams and buckets, and repair their links
  hosts: "{{ nats_hosts | default('all:localhost') }}"
  gather_facts: false
  tasks:
    - name: Restore, attach the links and verify
      ansible.builtin.import_role:
        name: leafwright.nats.nats_estate
        tasks_from: start
      vars:
        nats_estate_run: restore
