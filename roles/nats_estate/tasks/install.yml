---
- name: Install nats-server
  ansible.builtin.include_role:
    name: leafwright.nats.nats_install
  vars:
    nats_install_skip_unreachable: true
  when: inventory_hostname in nats_estate_result.hosts
  tags: [nats_install]
