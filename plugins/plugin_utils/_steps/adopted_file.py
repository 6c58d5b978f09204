"""Write an adopted estate as a vars file. Much of its text comes from servers, and must not become a template."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence

import yaml

from ...module_utils._core.adopt import apps
from ...module_utils._core.adopt.run import Adoption
from ...module_utils._core.audit.outline import Outline
from ...module_utils._core.nats.schema import JSON
from .._variables import VariablesDumper

HEADER = "# Written by leafwright.nats.adopt, which replaces this file when it runs again. Edit a copy.\n"
HOST_VARIABLES = ("nats_server_port", "nats_server_binary", "nats_server_service", "nats_server_pid_file")


def text(adoption: Adoption, remarks: Sequence[str]) -> str:
    variables: JSON = {"nats_server_config_mode": "splice"}
    if adoption.has_open_leaves:
        variables["nats_server_keep_unrestricted"] = True
    variables["nats_topology"] = adoption.topology
    body = yaml.dump(variables, Dumper=VariablesDumper, sort_keys=False, width=118, explicit_start=True)
    return HEADER + "".join(f"# {line}".rstrip() + "\n" for line in ("", *remarks)) + body


def remarks(adoption: Adoption, configs: Sequence[Outline], variables: Mapping[str, JSON]) -> list[str]:
    """Write the file's opening comments: what the topology lacks, and what its user has to add.

    `variables` are those that each host already has.
    """
    lines = ["Left out of the topology. A deploy leaves these as they are:"] if adoption.left_out else []
    lines += [f"- {line}" for line in adoption.left_out]
    for name, link in adoption.topology.get("links", {}).items():
        if "allow" in link:
            lines.append(f"Link {name} can lose messages until both ends run 2.14. Its allow key only records that.")
    lines += apps.remarks(adoption.apps)
    lines += ["Before a deploy, supply these logins, from a vault:", "  nats_credentials:", "    accounts:"]
    sites = adoption.topology["sites"]
    with_operator = [name for name, site in sites.items() if "auth" in site]
    for place in adoption.logins:
        login = "creds: ..." if place.site in with_operator else "user: ..., password: ..."
        lines.append(f"      {_quoted(place)}: {{{login}}}")
    if with_operator:
        lines += ["    operators:", *(f"      {_quoted(name)}: {{signing_key: ...}}" for name in with_operator)]
    if adoption.leaf_users:
        lines.append("    leaves:")
    for leaf, user in adoption.leaf_users.items():
        if sites[leaf.site]["leaf_of"]["site"] in with_operator:
            login = "creds: ..."
        else:
            login = f"user: {_quoted(user)}" if user else ""
        lines.append(f"      {_quoted(leaf)}: {{{login}}}")
    for config in configs:
        if lacking := list(_lacking(config, variables[config.name])):
            lines += [f"For host {config.name}, set:", *(f"  {line}" for line in lacking)]
    # A line break in a name would end the comment, and what follows it would be read as YAML.
    return ["".join(char if char.isprintable() else ascii(char)[1:-1] for char in line) for line in lines]


def _lacking(config: Outline, given: JSON) -> Iterator[str]:
    """Name the host variables that a deploy to this host needs, and that are not set yet."""
    if str(given.get("nats_server_port") or 4222) != str(config.client_port):
        yield f"nats_server_port: {config.client_port}"
    if not given.get("nats_server_binary"):
        yield "nats_server_binary, unless the server's program is /usr/local/bin/nats-server"
    if not given.get("nats_server_service"):
        yield "nats_server_service or nats_server_service_name, unless the systemd unit nats-server runs it"
    elif given["nats_server_service"] == "process" and not given.get("nats_server_pid_file"):
        yield "nats_server_pid_file"


def _quoted(value: object) -> str:
    return json.dumps(str(value))
