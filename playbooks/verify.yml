---
# The roles check their variables themselves. Ansible's own check would also evaluate them for localhost and for
# hosts of no site, which may lack what they refer to.
- name: Verify the NATS topology
  hosts: "{{ nats_hosts | default('all:localhost') }}"
  gather_facts: false
  tasks:
    - name: Prove that messages move
      ansible.builtin.import_role:
        name: leafwright.nats.nats_verify
        rolespec_validate: false
