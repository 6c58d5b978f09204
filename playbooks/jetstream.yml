---
- name: Apply the topology's streams, buckets, consumers and links
  hosts: "{{ nats_hosts | default('all:localhost') }}"
  gather_facts: false
  tasks:
    - name: Build streams and links
      ansible.builtin.import_role:
        name: leafwright.nats.nats_estate
        tasks_from: start
      vars:
        nats_estate_run: nats_jetstream
      tags: [nats_jetstream]
