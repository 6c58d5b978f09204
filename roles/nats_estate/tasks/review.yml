---
- name: Validate the config with the host's binary
  leafwright.nats.estate_host:
    step: stage

- name: Check consent and the health of clusters
  leafwright.nats.estate_servers:
    work: review
  run_once: true # noqa: run-once[task]
  register: nats_estate_result

- name: Go on
  ansible.builtin.import_tasks: next.yml
