---
- name: Restart clusters, one node at a time
  leafwright.nats.estate_host:
    step: roll
  throttle: 1
  any_errors_fatal: true

- name: Note what was done
  leafwright.nats.estate_servers:
    work: conclude
    of: roll
  run_once: true # noqa: run-once[task]
  register: nats_estate_result

- name: Go on
  ansible.builtin.import_tasks: next.yml
