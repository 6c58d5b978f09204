---
- name: Start a node, for it to join its cluster
  leafwright.nats.estate_host:
    step: join
  any_errors_fatal: true
