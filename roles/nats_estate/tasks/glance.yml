---
- name: Look at the server
  leafwright.nats.estate_host:
    step: glance
