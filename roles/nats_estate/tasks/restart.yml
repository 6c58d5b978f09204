---
- name: Restart single servers
  leafwright.nats.estate_host:
    step: restart
  any_errors_fatal: true
