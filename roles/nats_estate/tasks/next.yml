---
# A task with a false condition would still be printed, so the controller names the file that applies.
# ansible-core 2.16 also renders the name while it loads that file's imports, where it knows no result; hence the default.
- name: Choose the next step
  ansible.builtin.include_tasks: "{{ nats_estate_result.next | default('done') }}.yml"
