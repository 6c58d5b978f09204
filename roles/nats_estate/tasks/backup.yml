---
- name: Save each stream that has changed
  leafwright.nats.estate_upkeep:
    work: backup
  run_once: true # noqa: run-once[task]
  register: nats_estate_result

- name: Go on
  ansible.builtin.import_tasks: next.yml
