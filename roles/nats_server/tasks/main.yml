---
- name: Check the topology
  leafwright.nats.estate:
    work: prepare
  run_once: true # noqa: run-once[task]

- name: Inspect the server
  leafwright.nats.estate_host:
    step: inspect

- name: Plan the configs
  ansible.builtin.import_role:
    name: leafwright.nats.nats_estate
  vars:
    nats_estate_work: plan
    nats_estate_title: Check versions and render every config

- name: Change the servers that differ
  ansible.builtin.include_tasks: change.yml
  when: nats_estate_result.busy

- name: Look for messages that would be stored twice
  leafwright.nats.estate_host:
    step: advise
  run_once: true # noqa: run-once[task]
