---
- name: Back up streams and buckets
  hosts: "{{ nats_hosts | default('all:localhost') }}"
  gather_facts: false
  tasks:
    - name: Back up
      ansible.builtin.import_role:
        name: leafwright.nats.nats_estate
        tasks_from: start
      vars:
        nats_estate_run: backup
