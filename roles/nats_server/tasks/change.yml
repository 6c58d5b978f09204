---
- name: Validate the config with the host's binary
  leafwright.nats.estate_host:
    step: stage

- name: Review the plan
  ansible.builtin.import_role:
    name: leafwright.nats.nats_estate
  vars:
    nats_estate_work: review
    nats_estate_title: Check consent and the health of clusters

# Reloads and reconnects come first, so that every grant is in force before a restart brings in a flag that needs it.
- name: Bring the configs into force
  any_errors_fatal: true
  block:
    - name: Write the config, and start or reload the server
      leafwright.nats.estate_host:
        step: reload

    - name: Reconnect leaves whose permissions changed
      leafwright.nats.estate_host:
        step: reconnect

    - name: Restart single servers
      leafwright.nats.estate_host:
        step: restart

    - name: Restart clusters, one node at a time
      leafwright.nats.estate_host:
        step: roll
      throttle: 1

    - name: Find out whether another run came between
      leafwright.nats.estate_host:
        step: conclude
      run_once: true # noqa: run-once[task]
      register: nats_server_overtaken

- name: Plan again, for what waited for those restarts or for another run
  ansible.builtin.include_tasks: main.yml
  when: (nats_estate_result.again or nats_server_overtaken.again) and not ansible_check_mode
