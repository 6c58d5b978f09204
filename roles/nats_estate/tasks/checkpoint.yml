---
- name: Save the consumers' positions at each standby
  leafwright.nats.estate_upkeep:
    work: checkpoint
  run_once: true # noqa: run-once[task]
  register: nats_estate_result

- name: Go on
  ansible.builtin.import_tasks: next.yml
