---
- name: Converge JetStream
  ansible.builtin.import_tasks: apply.yml

- name: Fail if an edge was offline, or a link is left broken
  ansible.builtin.fail:
    msg: "{{ nats_estate_result.verdict }}"
  run_once: true # noqa: run-once[task]
  when: nats_estate_result.verdict is defined
