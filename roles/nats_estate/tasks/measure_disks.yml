---
- name: Measure the disk of the store
  leafwright.nats.estate_host:
    step: measure_disks
