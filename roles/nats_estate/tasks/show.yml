---
- name: Show the outcome
  ansible.builtin.debug:
    msg: "{{ nats_estate_result.lines }}"
  run_once: true # noqa: run-once[task]
