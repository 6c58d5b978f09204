---
- name: Validate the config with the target binary
  leafwright.nats.estate_host:
    step: stage

- name: Audit every config for its target version
  leafwright.nats.estate_servers:
    work: preflight
  run_once: true # noqa: run-once[task]
  register: nats_estate_result

- name: Go on
  ansible.builtin.import_tasks: next.yml
