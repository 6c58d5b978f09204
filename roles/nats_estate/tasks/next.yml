---
# A task with a false condition would still be printed, so the controller names the file that applies.
- name: Choose the next step
  ansible.builtin.include_tasks: "{{ nats_estate_result.next }}.yml"
