#!/usr/bin/python
# Copyright (c) The leafwright.nats contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: rehearsal
short_description: Rehearse a real topology on loopback
version_added: 1.0.0
author: The leafwright.nats contributors (!UNKNOWN)
description:
  - It turns a real inventory into one whose servers all run on this machine, with throwaway logins.
  - The ordinary playbooks then deploy and verify that inventory. No real host and none of a site's C(servers) is
    contacted.
  - A site with C(servers) gets local servers, and a stream that is not managed is created.
  - The molecule scenario C(extensions/molecule/rehearsal) of this collection shows all three steps.
attributes:
  check_mode:
    description: A rehearsal is itself a trial, so the task is skipped in check mode.
    support: none
  diff_mode:
    description: Shows no diff.
    support: none
options:
  step:
    description:
      - V(create) writes C(inventory/rehearsal.yml) under O(directory), and ends an earlier rehearsal there.
      - V(load) sends over 6 MB through every link, and requires each message in each copy exactly once. It runs in a
        play of the written inventory, and refuses any other.
      - V(destroy) ends the servers and removes their files.
    type: str
    required: true
    choices: [create, load, destroy]
  directory:
    description: Where the inventory, the servers' files and C(report.json) go.
    type: path
    required: true
  inventory:
    description: For V(create), the real inventory's files or directories. They are only read.
    type: list
    elements: path
  topology:
    description: For V(create), the topology, if the inventory's variables do not hold C(nats_topology).
    type: raw
  versions:
    description:
      - For V(create), the server version by host, by site or as C(default), in this order.
      - Otherwise a host runs its C(nats_install_version), or else its site's C(version).
    type: dict
  server_dir:
    description:
      - For V(create), a directory that holds C(VERSION/nats-server) for each version.
      - Without it, the role C(nats_install) downloads them, from the inventory's C(nats_install_base_url) if set.
    type: path
  ports:
    description:
      - For V(create), the first and the last port that the servers may use. Each host takes four that are free.
      - Keep it outside the range that the kernel hands to outgoing connections.
    type: str
    default: 30000-32767
  skip_links:
    description: For V(load), links that cannot carry test messages. They are still deployed and verified.
    type: list
    elements: str
"""

EXAMPLES = r"""
- name: Write a loopback inventory of production, with the hub on a newer release
  leafwright.nats.rehearsal:
    step: create
    directory: /tmp/rehearsal
    inventory: inventories/production
    versions: {hub: "2.15.1", default: "2.14.6"}

- name: Load every link, after deploy has run with -i /tmp/rehearsal/inventory
  leafwright.nats.rehearsal:
    step: load
    directory: /tmp/rehearsal
  run_once: true
"""

RETURN = r"""
lines:
  description: Each host with its version and port, or each link with what it copied.
  returned: after V(create) and V(load)
  type: list
  elements: str
"""
