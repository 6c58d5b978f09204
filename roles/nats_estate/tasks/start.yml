---
# A run that has no pass over the servers. nats_estate_run names it.
- name: Begin
  ansible.builtin.import_tasks: begin.yml

- name: Go on
  ansible.builtin.import_tasks: next.yml
  vars:
    nats_estate_start: [begin, next]
