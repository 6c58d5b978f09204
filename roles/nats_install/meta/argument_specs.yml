---
# nats_install_url_password is not listed, because Ansible would echo it on an error.
argument_specs:
  main:
    short_description: Install an official nats-server release, its user and its systemd unit
    description:
      - It unpacks the release beside the earlier ones, and never starts or restarts the server.
      - The role C(nats_server) moves C(nats_install_link) at the restart, and moves it back on failure.
      - The unit, the user and the directories follow C(nats_server_service), C(nats_server_service_name),
        C(nats_server_systemd_scope), C(nats_server_user), C(nats_server_config_file) and C(nats_server_data_dir).
      - C(nats_install_url_password) holds the password for C(nats_install_url_username).
    author: The leafwright.nats contributors
    options:
      nats_install_version:
        type: raw
        description: The release, such as C(2.15.1). Without it, the installed one stays.
      nats_install_dir:
        type: str
        default: /usr/local/lib/nats-server
        description: Holds a directory for each release.
      nats_install_link:
        type: str
        default: /usr/local/bin/nats-server
        description: The link to the release in use.
      nats_install_base_url:
        type: str
        default: https://github.com/nats-io/nats-server/releases/download
        description: Holds C(vVERSION/) with the archives and C(SHA256SUMS). It may be a mirror or a C(file://) URL.
      nats_install_url_username:
        type: str
        default: ""
        description: The user at the mirror.
      nats_install_checksums:
        type: dict
        default: {}
        description: The SHA-256 of each archive by its file name, in place of the C(SHA256SUMS) beside it.
      nats_install_from:
        type: str
        choices: [host, controller]
        default: host
        description: Which machine downloads. With C(controller), the hosts need no way to the internet.
      nats_install_cache_dir:
        type: str
        default: ~/.cache/leafwright-nats
        description: Where the controller keeps the archives that it downloads.
      nats_install_platform:
        type: str
        default: ""
        description: The end of the archive's name, such as C(linux-arm7). The default follows from C(uname).
      nats_install_unit_lines:
        type: list
        elements: str
        default: []
        description: Lines for the end of the unit's service section, such as C(ReadWritePaths=/var/log/nats).
      nats_install_skip_unreachable:
        type: bool
        default: false
        description: Keep an unreachable host in the play. The playbook C(deploy) sets it, and reports offline edges.
