---
# The roles check their variables themselves. Ansible's own check would also evaluate them for localhost and for
# hosts of no site, which may lack what they refer to.
- name: Apply the topology's streams, buckets, consumers and links
  hosts: "{{ nats_hosts | default('all:localhost') }}"
  gather_facts: false
  tasks:
    - name: Build streams and links
      ansible.builtin.import_role:
        name: leafwright.nats.nats_jetstream
        rolespec_validate: false
