---
galaxy_info:
  author: The leafwright.nats contributors
  description: Prove that every link of a topology copies
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies: []
