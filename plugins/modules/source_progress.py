#!/usr/bin/python
# Copyright (c) The leafwright.nats contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: source_progress
short_description: Check that an account's sources and mirrors move
version_added: 1.0.0
author: The leafwright.nats contributors (!UNKNOWN)
description:
  - It needs no topology. It watches every source in one shared window, and probes what its logins can reach.
  - Without a login for the origin, a healthy link is C(connected), never C(caught_up).
  - The task fails if a link does not pass, and still returns all of them.
extends_documentation_fragment:
  - leafwright.nats.connection
  - leafwright.nats.attributes.read_only
options:
  streams:
    description: The copies to check. The default is every stream that has a source or is a mirror.
    type: list
    elements: str
  origins:
    description: Logins for the origins' accounts, which show completeness and flow control.
    type: list
    elements: dict
    suboptions:
      api_prefix:
        description: The API prefix under which the sources reach this account.
        type: str
        required: true
      servers:
        description: Its servers. The default is the task's.
        type: list
        elements: str
      user:
        description: The user's name.
        type: str
      password:
        description: The user's password.
        type: str
      token:
        description: A token.
        type: str
      creds:
        description: A creds file's path or text.
        type: str
      nkey:
        description: An nkey seed, or its file.
        type: str
      context:
        description: A C(nats) CLI context.
        type: str
  wait:
    description: How long to wait for copies to catch up, in seconds or as a duration.
    type: raw
    default: 60s
  max_behind:
    description: How many messages a moving copy may be behind and count as caught up.
    type: int
    default: 0
  allow_progressing:
    description: Whether a copy that moves, but has not caught up in time, passes.
    type: bool
    default: true
  on_gap:
    description:
      - Whether a copy that has lost or doubled messages fails. It takes a login for the origin to tell.
      - The choices, in any case, are V(warn), V(fail).
    type: str
    default: warn
    version_added: 1.1.0
"""

EXAMPLES = r"""
- name: Check every source and mirror of the account
  leafwright.nats.source_progress:
    wait: 20s

- name: Check one copy against its origin in another account
  leafwright.nats.source_progress:
    streams: [ORDERS_COPY]
    origins:
      - api_prefix: ACC.ORDERS.API
        user: deploy-orders
        password: "{{ vault_orders }}"
"""

RETURN = r"""
links:
  description:
    - One entry for each source, with the keys of a link in a verify report.
    - Among them are C(verdict), C(reason), C(fix), C(behind), C(missing), C(history), C(lost), C(doubled) and C(gaps).
  returned: always, once the account has answered
  type: list
  elements: dict
ok:
  description: Whether every link passes.
  returned: always, once the account has answered
  type: bool
"""

from typing import Any

from ..module_utils._ansible import options, resources
from ..module_utils._ansible.results import Result
from ..module_utils._client.dispatch import Dispatcher
from ..module_utils._core.base.errors import Failure
from ..module_utils._core.base.units import SECOND
from ..module_utils._core.reports import as_text
from ..module_utils._core.reports.model import VerifyReport
from ..module_utils._core.topology.keys import ON_GAP
from ..module_utils._core.topology.objects import HERE
from ..module_utils._core.verify.evidence import Thresholds
from ..module_utils._workflows.source_progress import progress


def check(module: Any, dispatcher: Dispatcher) -> Result:
    given, own = module.params, dispatcher.endpoints[HERE]
    wait = int(options.seconds(given["wait"], "wait") * SECOND)
    origins = {origin["api_prefix"]: options.other_endpoint(origin, own) for origin in given["origins"] or ()}
    thresholds = Thresholds(wait, given["max_behind"], given["allow_progressing"], ON_GAP.of_option(given, "on_gap"))
    links = progress(dispatcher, given["streams"], origins, thresholds)
    if dead := [link for link in links if not link["ok"]]:
        raise Failure("\n".join(as_text.lines(VerifyReport(dead))), links=links, ok=False)
    gaps = as_text.lines(VerifyReport([link for link in links if link["lost"] or link["doubled"]]))
    return {"links": links, "ok": True, "warnings": [*(text for link in links for text in link["warnings"]), *gaps]}


def main() -> None:
    spec = {
        "streams": {"type": "list", "elements": "str"},
        "origins": options.other_logins(api_prefix={"type": "str", "required": True}),
        "wait": {"type": "raw", "default": "60s"},
        "max_behind": {"type": "int", "default": 0},
        "allow_progressing": {"type": "bool", "default": True},
        "on_gap": {"type": "str", "default": "warn"},
    }
    resources.run(spec, check)


if __name__ == "__main__":
    main()
