# Copyright (c) The leafwright.nats contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: from_conf
short_description: Read text in the nats-server config format
version_added: 1.0.0
author: The leafwright.nats contributors (!UNKNOWN)
description:
  - Turns config text into data, with its variables resolved.
  - Text has no directory, so an C(include) is refused. M(leafwright.nats.config_info) reads a tree of files.
options:
  _input:
    description: The config text.
    type: str
    required: true
  environment:
    description: Values for the C($NAME) references that the text does not define. The controller's own are not used.
    type: dict
    default: {}
  show_secrets:
    description: Return passwords, tokens, seeds and encryption keys as they are.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: List the accounts of a config
  ansible.builtin.debug:
    msg: "{{ (lookup('ansible.builtin.file', 'hub.conf') | leafwright.nats.from_conf).accounts | list }}"
"""

RETURN = r"""
_value:
  description: The tree. A secret reads C([REDACTED]) unless O(show_secrets) is set.
  type: dict
"""

from collections.abc import Callable, Mapping
from typing import Any

from ansible.errors import AnsibleFilterError
from ansible.module_utils.parsing.convert_bool import boolean

from ..module_utils._core.conf.parse import ConfigError, parse_text
from ..module_utils._core.conf.redact import redact


def from_conf(text: object, environment: object = None, show_secrets: object = False) -> Any:
    if not isinstance(text, str):
        raise AnsibleFilterError("from_conf reads text. Give it the content of a config file.")
    if not isinstance(environment, (Mapping, type(None))):
        raise AnsibleFilterError("from_conf: environment must be a map of names to values.")
    try:
        data = parse_text(str(text), environment=environment).data
    except ConfigError as error:
        raise AnsibleFilterError(f"from_conf: line {error.line}: {error.cause}") from None
    return data if boolean(show_secrets) else redact(data)


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"from_conf": from_conf}
