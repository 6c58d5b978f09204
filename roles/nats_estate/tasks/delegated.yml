---
- name: Take the next steps with the NATS client on a host
  leafwright.nats.estate:
    work: go_on
    host: "{{ nats_estate_result.hosts[0] }}"
  delegate_to: "{{ nats_estate_result.hosts[0] }}"
  run_once: true # noqa: run-once[task]
  register: nats_estate_result
