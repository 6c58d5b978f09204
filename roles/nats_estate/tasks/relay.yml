---
- name: Run the NATS client on the site's host
  leafwright.nats.estate_host:
    step: relay
  when: inventory_hostname in nats_estate_result.waiting_for

- name: Run the NATS client on hosts outside this play
  leafwright.nats.estate_host:
    step: relay
    host: "{{ nats_estate_host }}"
  delegate_to: "{{ nats_estate_host }}"
  loop: "{{ nats_estate_result.waiting_for | difference(ansible_play_batch) }}"
  loop_control:
    loop_var: nats_estate_host
  run_once: true # noqa: run-once[task]

- name: Go on with the hosts' answers
  leafwright.nats.estate:
    work: "{{ nats_estate_work }}"
    resume: true
  run_once: true # noqa: run-once[task]
  register: nats_estate_result

- name: Involve the hosts again
  ansible.builtin.include_tasks: relay.yml
  when: nats_estate_result.waiting_for is defined
