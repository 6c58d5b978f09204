---
galaxy_info:
  author: The leafwright.nats contributors
  description: Find what will stall or expose JetStream links in existing nats-server configs
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies: []
