---
- name: Audit existing nats-server configs
  hosts: "{{ nats_hosts | default('all') }}"
  gather_facts: false
  roles:
    - leafwright.nats.nats_audit
