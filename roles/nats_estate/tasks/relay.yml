---
- name: Run the NATS client on the site's host
  leafwright.nats.estate_host:
    step: relay

- name: Go on with the hosts' answers
  leafwright.nats.estate:
    work: resume
  run_once: true # noqa: run-once[task]
  register: nats_estate_result

- name: Go on
  ansible.builtin.import_tasks: next.yml
