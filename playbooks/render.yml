---
- name: Render each site's grants and flags
  hosts: "{{ nats_hosts | default('all:localhost') }}"
  gather_facts: false
  tasks:
    - name: Write the blocks
      leafwright.nats.estate_servers:
        work: render
      run_once: true # noqa: run-once[task]
