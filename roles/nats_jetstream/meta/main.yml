---
galaxy_info:
  author: The leafwright.nats contributors
  description: Create a topology's streams, buckets, consumers and links
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies: []
