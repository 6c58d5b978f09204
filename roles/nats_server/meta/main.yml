---
galaxy_info:
  author: The leafwright.nats contributors
  description: Render, validate and apply each server's config
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies: []
