---
- name: "{{ nats_estate_title }}"
  leafwright.nats.estate:
    work: "{{ nats_estate_work }}"
  run_once: true # noqa: run-once[task]
  register: nats_estate_result

- name: Involve the sites that run their client on a host
  ansible.builtin.include_tasks: relay.yml
  when: nats_estate_result.waiting_for is defined

- name: Show the outcome
  ansible.builtin.debug:
    msg: "{{ nats_estate_result.lines }}"
  run_once: true # noqa: run-once[task]
  when: nats_estate_result.lines | default([]) | length > 0
