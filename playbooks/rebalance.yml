---
- name: Even out the replicas and leaders of each cluster
  hosts: "{{ nats_hosts | default('all:localhost') }}"
  gather_facts: false
  tasks:
    - name: Rebalance
      ansible.builtin.import_role:
        name: leafwright.nats.nats_estate
        tasks_from: start
      vars:
        nats_estate_run: rebalance
