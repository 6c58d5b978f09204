---
# A run that has no pass over the servers. nats_estate_run names it.
- name: Read the topology, and do the work
  leafwright.nats.estate:
    work: begin
    of: "{{ nats_estate_run }}"
  run_once: true # noqa: run-once[task]
  register: nats_estate_result

- name: Go on
  ansible.builtin.import_tasks: next.yml
