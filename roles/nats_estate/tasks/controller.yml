---
- name: Take the next steps on the controller
  leafwright.nats.estate:
    work: go_on
  run_once: true # noqa: run-once[task]
  register: nats_estate_result
