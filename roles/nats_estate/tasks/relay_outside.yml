---
- name: Run the NATS client on hosts outside this play
  leafwright.nats.estate_host:
    step: relay
    host: "{{ nats_estate_host }}"
  delegate_to: "{{ nats_estate_host }}"
  loop: "{{ nats_estate_result.hosts | difference(ansible_play_batch) }}"
  loop_control:
    loop_var: nats_estate_host
  run_once: true # noqa: run-once[task]
