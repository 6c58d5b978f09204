---
# A host that cannot be read is reported together with the others.
- name: Read the config
  leafwright.nats.config_audit:
    path: "{{ nats_server_config_file | default('/etc/nats/nats-server.conf', true) }}"
    environment: "{{ nats_audit_environment }}"
    target_version: "{{ nats_audit_target_version }}"
    outline_as: "{{ inventory_hostname }}"
  register: nats_audit_read
  failed_when: false
  ignore_unreachable: true
