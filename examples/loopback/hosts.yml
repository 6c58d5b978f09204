---
# Two servers on this machine, which need no root. With nats-server 2.14.4 or later on the PATH:
#
#   export NATS_SECRET=$(openssl rand -hex 32)
#   ansible-playbook -i hosts.yml leafwright.nats.deploy
#   kill $(awk 1 run/*/nats.pid)
#
# For real hosts, keep the names and groups, drop every variable here, and set nats_install_version.
all:
  children:
    nats_hub:
      hosts:
        hub-1:
          nats_server_port: 4222
          nats_server_leaf_port: 7422
          nats_server_monitor_port: 8222
    nats_edges:
      hosts:
        edge-ams:
          nats_server_port: 4223
          nats_server_monitor_port: 8223
  vars:
    ansible_connection: local
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
    nats_server_binary: nats-server
    nats_server_service: process
    nats_server_address: 127.0.0.1
    nats_server_bind: 127.0.0.1
    nats_server_config_file: "{{ inventory_dir }}/run/{{ inventory_hostname }}/nats.conf"
    nats_server_data_dir: "{{ inventory_dir }}/run/{{ inventory_hostname }}/data"
    nats_server_pid_file: "{{ inventory_dir }}/run/{{ inventory_hostname }}/nats.pid"
