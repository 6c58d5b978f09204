---
# The collection checks these itself, for every host of the topology at once. nats_topology, nats_secret and
# nats_credentials are not listed, because Ansible would copy them for each host and echo them on an error.
argument_specs:
  main:
    short_description: Render, validate and apply each server's config
    description:
      - It reads C(nats_topology), C(nats_secret) and C(nats_credentials), and leaves hosts of no site alone.
      - While C(nats_secret) changes, C(nats_secret_previous) keeps the logins of hosts outside the run working.
      - Every version and every config is checked before any host writes.
      - It starts, reloads or restarts each server, proves that the config took, and otherwise puts the old one back.
      - Leaves whose permissions changed are reconnected, since a reload alone does not apply them.
      - C(nats_server_settings) holds any other server settings, as a map in the server's own words.
      - C(nats_server_environment) holds the environment variables that a hand-written config refers to.
    author: The leafwright.nats contributors
    options:
      nats_creds_dir:
        type: str
        description: The directory on the controller that gets apps' CLI contexts, and in operator mode the creds files.
      nats_site_name:
        type: str
        description: A fleet member's site name, so that its host can be renamed. The default is the host's name.
      nats_server_binary:
        type: str
        description: The server program, whose version decides what is rendered. Setting it skips installation.
      nats_server_address:
        type: str
        description: Where other servers and the controller reach this host. The default is C(ansible_host).
      nats_server_bind:
        type: str
        description: The address to listen on. The default is all of them.
      nats_server_port:
        type: raw
        default: 4222
        description: The port for clients.
      nats_server_leaf_port:
        type: raw
        default: 7422
        description: A hub's port for leaves.
      nats_server_cluster_port:
        type: raw
        default: 6222
        description: A cluster's port for routes.
      nats_server_websocket_port:
        type: raw
        default: 8080
        description: A hub's port for leaves over WebSocket. It is opened only if the hub has such leaves.
      nats_server_gateway_port:
        type: raw
        default: 7222
        description: A supercluster's port for gateways.
      nats_server_monitor_port:
        type: raw
        default: 8222
        description: The monitoring port.
      nats_server_monitor_bind:
        type: str
        default: 127.0.0.1
        description: The address that the monitoring port listens on. To publish that port of a container, set 0.0.0.0.
      nats_server_config_file:
        type: str
        default: /etc/nats/nats-server.conf
        description: The main config file.
      nats_server_data_dir:
        type: str
        default: /var/lib/nats
        description: Where JetStream stores its data.
      nats_server_pid_file:
        type: str
        default: /run/nats/nats-server.pid
        description: Where the C(process) service keeps the process id.
      nats_server_service:
        type: str
        default: systemd
        description:
          - C(systemd) drives a unit. C(process) runs a background process as the connecting user.
          - C(container) needs no program on the host, and reloads through the system account.
          - C(none) only writes the config.
      nats_server_restart_command:
        type: str
        description: For C(container), the shell command that starts it anew. It runs in the config's directory.
      nats_server_service_name:
        type: str
        default: nats-server
        description: The systemd unit.
      nats_server_systemd_scope:
        type: str
        default: system
        description: Which systemd holds the unit, C(system) or C(user).
      nats_server_user:
        type: str
        default: nats
        description: The service's user, whose group may read the config.
      nats_server_config_mode:
        type: str
        default: whole
        description: C(whole) owns the config. C(splice) adds to a hand-written one.
      nats_server_keep_unrestricted:
        type: raw
        default: false
        description: In a splice, leave a leaf user without permissions as it is, instead of refusing to restrict it.
      nats_server_allow_restart:
        type: raw
        default: false
        description: Consent to restarts. Without it, a change that needs one fails before anything is written.
      nats_server_rolling:
        type: raw
        default: true
        description: With C(false), a cluster's nodes restart together and without a health check.
      nats_server_timeout:
        type: raw
        default: 2m
        description: How long a start, a stop or a replica's catch-up may take.
      nats_server_tls_cert_file:
        type: str
        description: The certificate on the host. It turns on TLS for clients, routes and leaves.
      nats_server_tls_key_file:
        type: str
        description: The certificate's key on the host.
      nats_server_tls_ca_file:
        type: str
        description: The CA on the host that signed the other servers' and the clients' certificates.
      nats_server_tls_verify:
        type: raw
        default: false
        description: Require certificates of clients and leaves. Routes always need one.
