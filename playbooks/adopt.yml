---
- name: Write a topology from running servers and their configs
  hosts: "{{ nats_hosts | default('all') }}"
  gather_facts: false
  tasks:
    - name: Adopt the estate
      ansible.builtin.import_role:
        name: leafwright.nats.nats_audit
        tasks_from: adopt
