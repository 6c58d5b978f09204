---
- name: Sum up the changes
  leafwright.nats.estate:
    work: sum_up
  run_once: true # noqa: run-once[task]
  register: nats_estate_result

- name: Go on
  ansible.builtin.import_tasks: next.yml
