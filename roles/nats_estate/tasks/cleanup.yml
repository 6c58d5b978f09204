---
- name: List orphans, and delete them on request
  leafwright.nats.estate_upkeep:
    work: cleanup
  run_once: true # noqa: run-once[task]
  register: nats_estate_result

- name: Go on
  ansible.builtin.import_tasks: next.yml
