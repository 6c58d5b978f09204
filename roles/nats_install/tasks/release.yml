---
- name: Make room for the release
  ansible.builtin.import_tasks: directories.yml
  vars:
    nats_install_directories:
      - "{{ nats_install_program | dirname }}"
      - "{{ nats_install_host.link | dirname }}"

- name: Announce the download
  ansible.builtin.debug:
    msg: "{{ nats_install_url }}/{{ nats_install_archive }} would be unpacked to {{ nats_install_program }}."
  changed_when: true
  when: ansible_check_mode and not nats_install_found.stat.exists

- name: Download and unpack the release
  ansible.builtin.include_tasks: download.yml
  when: not ansible_check_mode and not nats_install_found.stat.exists

- name: Link to the first release
  ansible.builtin.file:
    path: "{{ nats_install_host.link }}"
    src: "{{ nats_install_program }}"
    state: link
    follow: false
    force: "{{ ansible_check_mode }}"
  when: not nats_install_linked.stat.exists
