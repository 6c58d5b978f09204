---
nats_hub:
  hosts:
    hub-1: {ansible_host: 192.0.2.11}
    hub-2: {ansible_host: 192.0.2.12}
    hub-3: {ansible_host: 192.0.2.13}

nats_dr:
  hosts:
    dr-1: {ansible_host: 192.0.2.21}

nats_stores:
  hosts:
    ams: {ansible_host: 192.0.2.101}
    ber: {ansible_host: 192.0.2.102}

all:
  vars:
    ansible_become: true
    nats_install_version: "2.15.1"
    nats_server_data_dir: /var/lib/nats
    # Your own tooling puts these files on each host. The controller has to trust the same CA.
    nats_server_tls_cert_file: /etc/nats/tls/server.pem
    nats_server_tls_key_file: /etc/nats/tls/server.key
    nats_server_tls_ca_file: /etc/nats/tls/ca.pem
