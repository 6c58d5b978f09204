# Copyright (c) The leafwright.nats contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  work:
    description: What to do.
    type: str
    required: true
notes:
  - This is not for playbooks, and may change in any release. Use the roles.
  - It reads the variables itself, because passing a large topology as an argument is slow.
"""
