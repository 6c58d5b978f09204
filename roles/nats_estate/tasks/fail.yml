---
- name: Fail the play
  leafwright.nats.estate:
    work: fail
  run_once: true # noqa: run-once[task]
