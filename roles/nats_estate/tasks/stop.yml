---
- name: Stop a retired node, and keep it from starting again
  leafwright.nats.estate_host:
    step: stop
