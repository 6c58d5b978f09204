---
- name: Give the service a user
  when: nats_install_host.scope == 'system'
  block:
    - name: Look for the user
      ansible.builtin.command:
        argv: [id, -u, "{{ nats_install_host.user }}"]
      register: nats_install_uid
      changed_when: false
      failed_when: false
      check_mode: false

    # Members of the user's group may read the config and its passwords, so the group is its own.
    - name: Create the user's group
      ansible.builtin.group:
        name: "{{ nats_install_host.user }}"
        system: true
      when: nats_install_uid.rc != 0

    - name: Create the user
      ansible.builtin.user:
        name: "{{ nats_install_host.user }}"
        group: "{{ nats_install_host.user }}"
        system: true
        home: "{{ nats_install_host.data_dir }}"
        create_home: false
        shell: /usr/sbin/nologin
      when: nats_install_uid.rc != 0

- name: Find the home of the user whose systemd holds the unit
  ansible.builtin.stat:
    path: "~"
    get_mime: false
    get_attributes: false
  register: nats_install_home
  when: nats_install_host.scope == 'user'

- name: Make room for the config, the unit and the data
  ansible.builtin.import_tasks: directories.yml
  vars:
    nats_install_directories:
      - "{{ nats_install_host.config_file | dirname }}"
      - "{{ nats_install_unit_dir }}"
      - "{{ nats_install_host.data_dir | regex_replace('/+$', '') | dirname }}"

- name: Look for the data directory
  ansible.builtin.stat:
    path: "{{ nats_install_host.data_dir }}"
    follow: true
    get_mime: false
    get_attributes: false
  register: nats_install_data

- name: Create the data directory
  ansible.builtin.file:
    path: "{{ nats_install_host.data_dir }}"
    state: directory
    owner: "{{ nats_install_host.user if nats_install_host.scope == 'system' else omit }}"
    mode: "0700"
  when: not nats_install_data.stat.exists

- name: Refuse another user's data directory
  ansible.builtin.fail:
    msg: >-
      {{ nats_install_host.data_dir }} does not belong to {{ nats_install_host.user }}, so the server could not store
      anything. Run `chown -R {{ nats_install_host.user }} {{ nats_install_host.data_dir }}`, or change
      nats_server_user or nats_server_data_dir.
  when:
    - nats_install_host.scope == 'system' and nats_install_data.stat.exists
    - nats_install_data.stat.pw_name | default('') != nats_install_host.user

- name: Write the unit
  ansible.builtin.template:
    src: nats-server.service.j2
    dest: "{{ nats_install_unit_dir }}/{{ nats_install_host.service_name }}.service"
    mode: "0644"
    backup: true
  register: nats_install_unit

- name: Start the unit at boot
  ansible.builtin.systemd_service:
    name: "{{ nats_install_host.service_name }}.service"
    scope: "{{ nats_install_host.scope }}"
    enabled: true
    daemon_reload: "{{ nats_install_unit is changed }}"
  when: not (ansible_check_mode and nats_install_unit is changed)
