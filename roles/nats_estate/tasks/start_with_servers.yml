---
# A run that begins with a pass over the servers. nats_estate_run names it.
- name: Begin
  ansible.builtin.import_tasks: begin.yml

- name: Look at each host
  ansible.builtin.import_tasks: glance.yml

- name: Take the steps that follow
  ansible.builtin.import_tasks: controller.yml

- name: Go on
  ansible.builtin.import_tasks: next.yml
  vars:
    nats_estate_start: [begin, glance, controller, next]
