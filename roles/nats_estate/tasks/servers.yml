---
- name: Configure the servers
  tags: [nats_server]
  block:
    - name: Check the topology
      leafwright.nats.estate_servers:
        work: prepare
      run_once: true # noqa: run-once[task]

    - name: Inspect the server
      leafwright.nats.estate_host:
        step: inspect

    - name: Check versions and render every config
      leafwright.nats.estate_servers:
        work: plan
      run_once: true # noqa: run-once[task]
      register: nats_estate_result

    - name: Go on
      ansible.builtin.import_tasks: next.yml
