---
- name: Inspect a server that may have to change
  leafwright.nats.estate_host:
    step: inspect
