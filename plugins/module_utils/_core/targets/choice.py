"""Which target writes a host's config."""

from __future__ import annotations

from collections.abc import Mapping

from ..topology.host_settings import Host
from ..topology.model import Site
from .splice.target import Splices
from .target import HostTarget
from .whole_config import WholeConfigs

HOST_TARGETS: dict[str, type[HostTarget]] = {WholeConfigs.mode: WholeConfigs, Splices.mode: Splices}


def owns_config(host: Host) -> bool:
    return HOST_TARGETS[host.config_mode].owns_config


def is_hand_written(site: Site, hosts: Mapping[str, Host]) -> bool:
    """Whether someone else decides any of this site's users, accounts or servers."""
    return bool(site.servers) or not all(owns_config(hosts[name]) for name in site.hosts)
