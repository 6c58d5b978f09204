---
nats_install_base_url: https://github.com/nats-io/nats-server/releases/download
nats_install_url_username: ""
nats_install_url_password: ""
nats_install_checksums: {}
nats_install_from: host
nats_install_cache_dir: ~/.cache/leafwright-nats
nats_install_platform: ""
nats_install_unit_lines: []
nats_install_skip_unreachable: false
