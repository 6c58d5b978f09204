"""Decide whether a host may do what it proposes."""

from __future__ import annotations

from collections.abc import Mapping

from ..base.errors import Problems, listing
from ..targets.whole_config import server_name
from ..topology.host_settings import Host
from ..topology.model import Site
from .messages import Proposal


def cluster_to_wait_for(site: Site, name: str, hosts: Mapping[str, Host]) -> tuple[str, ...]:
    """The servers that a rolling restart of this host waits for. Those of a hand-written config are only counted."""
    if len(site.hosts) < 2 or not hosts[name].rolling:
        return ()
    return tuple(server_name(hosts[peer]) if hosts[peer].owns_config else "" for peer in site.hosts)


def check(
    site: Site, host: Host, proposal: Proposal, is_rolled: bool, has_system_login: bool, problems: Problems
) -> None:
    why, restarts = "; ".join(proposal.reasons), proposal.action == "restart"
    if host.lacks_restart_command and proposal.action in ("start", "restart"):
        problems.add(
            host.name,
            f"its container has to {proposal.action}, because {why}. Set nats_server_restart_command, such as "
            "`docker compose up --detach --force-recreate nats`.",
        )
    elif restarts and not host.allow_restart:
        problems.add(host.name, f"this needs a restart, because {why}. Set nats_server_allow_restart to consent.")
    elif not has_system_login and (proposal.reconnect or (restarts and is_rolled)):
        need = "reconnect its leaves" if proposal.reconnect else "roll its cluster"
        problems.add(host.name, f"it takes the system account to {need}. List nats_credentials.accounts.{site.system}.")
    if proposal.waiting:
        problems.warn("", f"{host.name} does not run its config yet ({why}), and nats_server_service is none.")
    if proposal.action == "reload" and proposal.new_accounts and len(site.hosts) > 1:
        problems.warn(
            "",
            f"A reload adds {listing(proposal.new_accounts)} to the cluster {site.name}. Some versions then drop "
            "messages between accounts until a restart, so have verify send traffic with a test_subject.",
        )
    if restarts and proposal.memory_bytes and not is_rolled:
        problems.warn("", f"The restart of {host.name} empties its memory streams ({proposal.memory_bytes} bytes).")
