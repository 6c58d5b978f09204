---
- name: Reconnect leaves whose permissions changed
  leafwright.nats.estate_host:
    step: reconnect
  any_errors_fatal: true

- name: Note what was done
  leafwright.nats.estate_servers:
    work: conclude
    of: reconnect
  run_once: true # noqa: run-once[task]
  register: nats_estate_result

- name: Go on
  ansible.builtin.import_tasks: next.yml
