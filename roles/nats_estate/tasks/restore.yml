---
- name: Check the backups, and restore them
  leafwright.nats.estate_upkeep:
    work: restore
  run_once: true # noqa: run-once[task]
  register: nats_estate_result

- name: Go on
  ansible.builtin.import_tasks: next.yml
