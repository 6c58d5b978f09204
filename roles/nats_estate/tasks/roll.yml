---
- name: Restart clusters, one node at a time
  leafwright.nats.estate_host:
    step: roll
  throttle: 1
  any_errors_fatal: true
