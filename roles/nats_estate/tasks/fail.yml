---
- name: Show the lines that explain the failure
  ansible.builtin.import_tasks: show.yml

- name: Fail the play
  leafwright.nats.estate:
    work: fail
  run_once: true # noqa: run-once[task]
