---
- name: Read each host
  ansible.builtin.import_tasks: read.yml

- name: Report on all hosts together
  run_once: true # noqa: run-once[task]
  block:
    - name: List streams, judge the configs and write the report
      leafwright.nats.audit_report:
        fail_on: "{{ nats_audit_fail_on }}"
        dest: "{{ nats_audit_report }}"
      register: nats_audit_result

    - name: Show the errors and warnings with their fixes
      ansible.builtin.debug:
        var: nats_audit_result.lines

    - name: Fail at the threshold
      ansible.builtin.fail:
        msg: "{{ nats_audit_result.failure }}"
      when: not nats_audit_result.report.ok
