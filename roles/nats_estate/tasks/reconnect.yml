---
- name: Reconnect leaves whose permissions changed
  leafwright.nats.estate_host:
    step: reconnect
  any_errors_fatal: true
