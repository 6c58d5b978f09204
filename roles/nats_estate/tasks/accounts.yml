---
- name: Push the accounts' JWTs, and prove them on every node
  leafwright.nats.estate_servers:
    work: push
  run_once: true # noqa: run-once[task]
  register: nats_estate_result

- name: Go on
  ansible.builtin.import_tasks: next.yml
