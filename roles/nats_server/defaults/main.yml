---
# This role's variables and their defaults, as `make generate` writes them. The collection applies them
# itself, so that those of a role which wraps this one count. Set a variable in your inventory or play.

# The directory on the controller that gets apps' CLI contexts, and in operator mode the creds files.
# nats_creds_dir: ''

# A fleet member's site name, so that its host can be renamed. The default is the host's name.
# nats_site_name: ''

# The server program, whose version decides what is rendered. Setting it skips installation.
# nats_server_binary: ''

# Where other servers and the controller reach this host. The default is ansible_host.
# nats_server_address: ''

# The address to listen on. The default is all of them.
# nats_server_bind: ''

# The port for clients.
# nats_server_port: 4222

# A hub's port for leaves.
# nats_server_leaf_port: 7422

# A cluster's port for routes.
# nats_server_cluster_port: 6222

# A hub's port for leaves over WebSocket. It is opened only if the hub has such leaves.
# nats_server_websocket_port: 8080

# A supercluster's port for gateways.
# nats_server_gateway_port: 7222

# The monitoring port.
# nats_server_monitor_port: 8222

# The address that the monitoring port listens on. To publish that port of a container, set 0.0.0.0.
# nats_server_monitor_bind: 127.0.0.1

# The main config file.
# nats_server_config_file: /etc/nats/nats-server.conf

# Where JetStream stores its data.
# nats_server_data_dir: /var/lib/nats

# Where the process service keeps the process id.
# nats_server_pid_file: /run/nats/nats-server.pid

# systemd drives a unit. process runs a background process as the connecting user. container needs no program on the
# host, and reloads through the system account. none only writes the config.
# nats_server_service: systemd

# For container, the shell command that starts it anew. It runs in the config's directory.
# nats_server_restart_command: ''

# The systemd unit.
# nats_server_service_name: nats-server

# Which systemd holds the unit, system or user.
# nats_server_systemd_scope: system

# The service's user, whose group may read the config.
# nats_server_user: nats

# whole owns the config. splice adds to a hand-written one.
# nats_server_config_mode: whole

# In a splice, leave a leaf user without permissions as it is, instead of refusing to restrict it.
# nats_server_keep_unrestricted: false

# Consent to restarts. Without it, a change that needs one fails before anything is written.
# nats_server_allow_restart: false

# With false, a cluster's nodes restart together and without a health check.
# nats_server_rolling: true

# How long a start, a stop or a replica's catch-up may take.
# nats_server_timeout: 2m

# The certificate on the host. It turns on TLS for clients, routes and leaves.
# nats_server_tls_cert_file: ''

# The certificate's key on the host.
# nats_server_tls_key_file: ''

# The CA on the host that signed the other servers' and the clients' certificates.
# nats_server_tls_ca_file: ''

# Require certificates of clients and leaves. Routes always need one.
# nats_server_tls_verify: false
