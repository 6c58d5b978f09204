---
# A host that cannot be read becomes a finding, so that the report covers the others.
- name: Read the config
  leafwright.nats.config_audit:
    path: "{{ nats_server_config_file | default('/etc/nats/nats-server.conf', true) }}"
    environment: "{{ nats_audit_environment }}"
    target_version: "{{ nats_audit_target_version }}"
    outline_as: "{{ inventory_hostname }}"
  register: nats_audit_read
  failed_when: false
  ignore_unreachable: true

- name: List the streams of the accounts that have a login
  leafwright.nats.audit_streams:
    outline: "{{ nats_audit_read.outline | default('') }}"
  register: nats_audit_live

- name: Report on all hosts together
  run_once: true # noqa: run-once[task]
  block:
    - name: Judge the configs and write the report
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
