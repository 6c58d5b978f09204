---
# For practice: every host of hosts.yml becomes a process on this machine, with its files under run/.
all:
  vars:
    ansible_connection: local
    ansible_become: false
    ansible_python_interpreter: "{{ ansible_playbook_python }}"

    nats_server_binary: nats-server
    nats_server_service: process
    nats_server_config_file: "{{ inventory_dir }}/run/{{ inventory_hostname }}/nats.conf"
    nats_server_data_dir: "{{ inventory_dir }}/run/{{ inventory_hostname }}/data"
    nats_server_pid_file: "{{ inventory_dir }}/run/{{ inventory_hostname }}/nats.pid"
    nats_server_tls_cert_file: ""
    nats_server_tls_key_file: ""
    nats_server_tls_ca_file: ""

    # The last number of a host's address picks its ports. Clients reach hub-1, 192.0.2.11, at 127.0.0.1:30011.
    loopback_port: "{{ 30000 + ansible_host.split('.')[-1] | int }}"
    nats_server_address: 127.0.0.1
    nats_server_bind: 127.0.0.1
    nats_server_port: "{{ loopback_port }}"
    nats_server_leaf_port: "{{ loopback_port | int + 300 }}"
    nats_server_cluster_port: "{{ loopback_port | int + 600 }}"
    nats_server_monitor_port: "{{ loopback_port | int + 900 }}"
