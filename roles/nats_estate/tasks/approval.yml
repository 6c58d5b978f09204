---
- name: Make the plan anew
  ansible.builtin.import_tasks: plan.yml
  diff: false

- name: Compare it with the approved plan
  leafwright.nats.estate:
    work: approve
  run_once: true # noqa: run-once[task]
  register: nats_estate_result
  tags: [always]

- name: Go on
  ansible.builtin.import_tasks: next.yml
  tags: [always]
