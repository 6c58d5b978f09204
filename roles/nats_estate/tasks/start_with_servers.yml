---
# A run that begins with a pass over the servers. nats_estate_run names it.
- name: Read the topology
  leafwright.nats.estate:
    work: begin
    of: "{{ nats_estate_run }}"
  run_once: true # noqa: run-once[task]
  register: nats_estate_result

- name: Look at each host
  ansible.builtin.import_tasks: glance.yml

- name: Take the steps that follow
  ansible.builtin.import_tasks: controller.yml

- name: Go on
  ansible.builtin.import_tasks: next.yml
