---
galaxy_info:
  author: The leafwright.nats contributors
  description: Shared tasks of the other roles (internal)
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies: []
