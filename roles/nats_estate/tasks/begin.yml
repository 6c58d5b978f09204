---
- name: Read the topology, and begin
  leafwright.nats.estate:
    work: begin
    of: "{{ nats_estate_run }}"
  run_once: true # noqa: run-once[task]
  register: nats_estate_result
