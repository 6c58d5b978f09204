---
galaxy_info:
  author: The leafwright.nats contributors
  description: Install an official nats-server release, its user and its systemd unit
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies: []
