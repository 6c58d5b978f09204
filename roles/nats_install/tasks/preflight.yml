---
- name: Look for the link
  ansible.builtin.stat:
    path: "{{ nats_install_host.link }}"
    get_checksum: false
    get_mime: false
    get_attributes: false
  register: nats_install_linked

- name: Look for the release
  ansible.builtin.stat:
    path: "{{ nats_install_program if nats_install_release else nats_install_host.link }}"
    follow: true
    get_checksum: false
    get_mime: false
    get_attributes: false
  register: nats_install_found

- name: Refuse what cannot be installed
  ansible.builtin.fail:
    msg: "{{ nats_install_faults | selectattr('found') | map(attribute='message') | join(' ') }}"
  when: nats_install_faults | selectattr('found') | list | length > 0
  vars:
    nats_install_paths: "{{ ['dir', 'link', 'config_file', 'data_dir'] | map('extract', nats_install_host) | list }}"
    nats_install_faults:
      - found: "{{ not nats_install_release and not nats_install_found.stat.exists }}"
        message: >-
          There is no nats-server at {{ nats_install_host.link }}. Set nats_install_version to the release to install,
          such as "2.15.1", or set nats_server_binary.
      - found: "{{ nats_install_release is not match('([0-9]+[.][0-9]{2,}[.][0-9]+)?$') }}"
        message: >-
          nats_install_version: {{ nats_install_host.version }} is not a final release of 2.10 or later.
          Write it in quotes, like "2.15.1".
      - found: "{{ nats_install_release | length > 0 and not nats_install_linked.stat.islnk | default(true) }}"
        message: >-
          {{ nats_install_host.link }} is not a link, so it could not follow an upgrade. Move it to
          {{ nats_install_host.dir }}/ITS_VERSION/nats-server and link to that, or set nats_install_link.
      - found: "{{ nats_install_paths | reject('match', '/[^\\n]*$') | list | length > 0 }}"
        message: >-
          nats_install_dir, nats_install_link, nats_server_config_file and nats_server_data_dir have to begin with /.
          Correct {{ nats_install_paths | reject('match', '/[^\n]*$') | join(', ') }}.
      - found: "{{ nats_install_host.service not in ['systemd', 'process', 'none'] }}"
        message: "nats_server_service: choose systemd, process or none."
      - found: "{{ nats_install_host.scope not in ['system', 'user'] }}"
        message: "nats_server_systemd_scope: choose system or user."
      - found: "{{ [nats_install_host.service_name, nats_install_host.user] | reject('match', '\\w[\\w@.-]*$') | list | length > 0 }}"
        message: "nats_server_service_name and nats_server_user: use letters, digits, '_', '-', '.' and '@'."
      - found: "{{ nats_install_base_url is not match('(https?|file)://[^/@]*(/|$)') }}"
        message: >-
          nats_install_base_url: give a URL like https://mirror/path or file:///path. A login belongs in
          nats_install_url_username and nats_install_url_password.
      - found: >-
          {{ nats_install_checksums | length > 0 and nats_install_release | length > 0
             and not nats_install_found.stat.exists and nats_install_archive not in nats_install_checksums }}
        message: "nats_install_checksums has no entry for {{ nats_install_archive }}. Add its SHA-256."
