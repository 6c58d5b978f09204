---
- name: Check that each cluster hears the nodes that have started
  leafwright.nats.estate_host:
    step: start_again
  throttle: 1
  any_errors_fatal: true
