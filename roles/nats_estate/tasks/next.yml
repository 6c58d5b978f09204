---
# A task with a false condition would still be printed, so the controller names the files that apply.
# Each turn has a loop variable of its own, since Ansible warns when a loop inside another has the same one.
# A task with run_once is skipped for all hosts if a `when` on the role is false for the first. The run then starts over
# from here, among the hosts for which that condition is true.
# These files cannot import others, since ansible-core 2.16 would then evaluate their names without the loop.
- name: Choose the next steps
  ansible.builtin.include_tasks: "{{ lookup('ansible.builtin.vars', ansible_loop_var) }}.yml"
  loop: "{{ nats_estate_start if nats_estate_result is skipped else nats_estate_result.next | default(['done']) }}"
  loop_control:
    loop_var: "nats_estate_file_{{ nats_estate_result.turn | default(0) }}"
