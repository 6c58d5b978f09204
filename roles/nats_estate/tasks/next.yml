---
# A task with a false condition would still be printed, so the controller names the files that apply.
# Each turn has a loop variable of its own, since Ansible warns when a loop inside another has the same one.
- name: Choose the next steps
  ansible.builtin.include_tasks: "{{ lookup('ansible.builtin.vars', ansible_loop_var) }}.yml"
  loop: "{{ nats_estate_result.next | default(['done']) }}"
  loop_control:
    loop_var: "nats_estate_file_{{ nats_estate_result.turn | default(0) }}"
