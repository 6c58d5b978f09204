---
- name: Run the NATS client on the site's host
  leafwright.nats.estate_host:
    step: relay
