---
- name: Write the config, and start or reload the server
  leafwright.nats.estate_host:
    step: reload
  any_errors_fatal: true

- name: Note what was done
  leafwright.nats.estate_servers:
    work: conclude
    of: reload
  run_once: true # noqa: run-once[task]
  register: nats_estate_result

- name: Go on
  ansible.builtin.import_tasks: next.yml
