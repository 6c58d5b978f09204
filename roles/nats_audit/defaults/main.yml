---
nats_audit_target_version: ""
nats_audit_fail_on: error
nats_audit_report: ""
nats_audit_environment: "{{ nats_server_environment | default({}) }}"
nats_audit_logins: {}
nats_audit_nsc_store: ""
