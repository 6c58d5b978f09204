# Copyright (c) The leafwright.nats contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  path:
    description: The server's main config file. Its includes are read too.
    type: path
    required: true
  environment:
    description:
      - The environment variables that the server runs with, for the C($NAME) references that the files do not define.
        They are added to the environment of the module.
      - As in the server, each value is read as config text. Text with spaces or commas needs quotes inside the value.
      - Give secrets here, not in the task keyword of the same name, which Ansible prints at C(-vvv).
    type: dict
    default: {}
"""
