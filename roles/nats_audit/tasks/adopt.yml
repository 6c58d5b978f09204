---
- name: Read each host
  ansible.builtin.import_tasks: read.yml

- name: Adopt all hosts together
  run_once: true # noqa: run-once[task]
  block:
    - name: List streams and consumers, and write the topology
      leafwright.nats.adopt_file:
        dest: "{{ nats_adopt_file | default('') }}"
      register: nats_audit_adopted

    - name: Show what was left out, and what a deploy still needs
      ansible.builtin.debug:
        msg: "{{ nats_audit_adopted.lines }}"
