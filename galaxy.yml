---
namespace: leafwright
name: nats
version: 1.2.0
readme: README.md
authors:
  - The leafwright.nats contributors
description: Run NATS JetStream across accounts, clusters and leafnodes, with the least permissions and proof that messages move
# `make dist` puts the real address in place of this one.
repository: https://example.com/leafwright/nats
license:
  - GPL-3.0-or-later
tags: [infrastructure, networking, nats, jetstream, messaging]
build_ignore:
  # Every hidden file but .ansible-lint, which Galaxy's import reads.
  - .[!a]*
  - .ansible
  - "*/__pycache__"
  - Makefile
  - benchmarks
  - changelogs/.plugin-cache.yaml
  - dist
  - examples/*/run
  # What the example estate writes if somebody runs it in the checkout.
  - examples/estate/.vault-password
  - examples/estate/backups
  - examples/estate/creds
  - extensions/molecule/cluster
  - extensions/molecule/default
  - extensions/molecule/fleet
  - pyproject.toml
  - requirements
  - tests
  - tools
