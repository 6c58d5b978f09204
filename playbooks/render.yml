---
- name: Render each site's grants and flags
  hosts: "{{ nats_hosts | default('all:localhost') }}"
  gather_facts: false
  tasks:
    - name: Write the blocks
      leafwright.nats.estate_servers:
        work: render
      run_once: true # noqa: run-once[task]
      register: nats_rendering

    - name: Say what the files leave to be done
      ansible.builtin.debug:
        msg: "{{ nats_rendering.lines }}"
      when: nats_rendering.lines | length > 0
      run_once: true # noqa: run-once[task]
