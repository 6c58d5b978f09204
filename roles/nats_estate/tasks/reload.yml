---
- name: Write the config, and start or reload the server
  leafwright.nats.estate_host:
    step: reload
  any_errors_fatal: true
