---
# What you give to -i. It is only read, for nats_topology, the groups and the versions.
rehearsal_inventory: "{{ lookup('ansible.builtin.env', 'MOLECULE_PROJECT_DIRECTORY') }}/inventory"

# By host, by site, or as `default`. Otherwise a host runs its nats_install_version, or else its site's version.
rehearsal_versions: {}

# A directory with VERSION/nats-server for each version. Without one, the official releases are downloaded.
rehearsal_server_dir: "{{ lookup('ansible.builtin.env', 'NATS_SERVER_DIR') }}"

# The ports that the servers may use. Each host takes four that are free.
rehearsal_ports: 30000-32767

# Links that cannot carry test messages. They are still deployed and verified.
rehearsal_skip_links: []
