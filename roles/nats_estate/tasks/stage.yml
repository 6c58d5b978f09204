---
- name: Validate the config with the host's binary
  leafwright.nats.estate_host:
    step: stage
