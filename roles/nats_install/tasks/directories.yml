---
# One that exists may be shared, as /etc is, so it keeps its owner and its mode.
- name: Look for the directories
  ansible.builtin.stat:
    path: "{{ nats_install_directory }}"
    follow: true
    get_mime: false
    get_attributes: false
  loop: "{{ nats_install_directories }}"
  loop_control:
    loop_var: nats_install_directory
  register: nats_install_looked

- name: Create the missing directories
  ansible.builtin.file:
    path: "{{ nats_install_directory }}"
    state: directory
    mode: "0755"
  loop: "{{ nats_install_looked.results | rejectattr('stat.exists') | map(attribute='nats_install_directory') | list }}"
  loop_control:
    loop_var: nats_install_directory
