---
- name: Restart single servers
  leafwright.nats.estate_host:
    step: restart
  any_errors_fatal: true

- name: Note what was done
  leafwright.nats.estate_servers:
    work: conclude
    of: restart
  run_once: true # noqa: run-once[task]
  register: nats_estate_result

- name: Go on
  ansible.builtin.import_tasks: next.yml
