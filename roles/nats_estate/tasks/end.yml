---
- name: End the run
  leafwright.nats.estate:
    work: end
  run_once: true # noqa: run-once[task]
  register: nats_estate_result
