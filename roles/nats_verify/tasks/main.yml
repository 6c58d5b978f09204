---
- name: Verify the topology
  ansible.builtin.import_role:
    name: leafwright.nats.nats_estate
  vars:
    nats_estate_work: verify
    nats_estate_title: Probe every grant and watch every copy

- name: Fail if a link is dead
  ansible.builtin.fail:
    msg: "{{ nats_estate_result.verdict }}"
  run_once: true # noqa: run-once[task]
  when: nats_estate_result.verdict is defined
