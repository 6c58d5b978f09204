---
- name: Close retired nodes to placement
  leafwright.nats.estate_host:
    step: close
