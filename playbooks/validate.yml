---
- name: Check the NATS topology, with no server and no secret
  hosts: "{{ nats_hosts | default('all:localhost') }}"
  gather_facts: false
  tasks:
    - name: Check the topology
      leafwright.nats.estate_servers:
        work: validate
      run_once: true # noqa: run-once[task]
      register: nats_validation

    - name: Show the outcome
      ansible.builtin.debug:
        msg: "{{ nats_validation.lines }}"
      run_once: true # noqa: run-once[task]
