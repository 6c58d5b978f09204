"""The settings of one host, with their defaults. Every host is sent this file, so it imports little."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..base.units import SECOND
from ..nats.versions import Version

# The services whose process the collection starts itself, and can tell from any other.
MANAGED_SERVICES = ("systemd", "process")


@dataclass(frozen=True)
class Host:
    name: str
    address: str
    site_name: str = ""
    binary: str = ""
    bind: str = ""
    port: int = 4222
    leaf_port: int = 7422
    cluster_port: int = 6222
    websocket_port: int = 8080
    gateway_port: int = 7222
    monitor_port: int = 8222
    monitor_bind: str = "127.0.0.1"
    config_file: str = "/etc/nats/nats-server.conf"
    data_dir: str = "/var/lib/nats"
    pid_file: str = "/run/nats/nats-server.pid"
    service: str = "systemd"
    restart_command: str = field(default="", repr=False)
    service_name: str = "nats-server"
    systemd_scope: str = "system"
    user: str = "nats"
    config_mode: str = "whole"
    environment: Mapping[str, str] = field(default_factory=dict, repr=False)
    keep_unrestricted: bool = False
    allow_restart: bool = False
    rolling: bool = True
    timeout: int = 120 * SECOND
    settings: dict[str, Any] = field(default_factory=dict, repr=False)
    tls_cert_file: str = ""
    tls_key_file: str = ""
    tls_ca_file: str = ""
    tls_verify: bool = False
    install_version: Version | None = None
    install_dir: str = "/usr/local/lib/nats-server"
    install_link: str = "/usr/local/bin/nats-server"

    @property
    def program(self) -> str:
        """The binary that this host is to run."""
        if not self.binary and self.install_version:
            return f"{self.install_dir}/{self.install_version}/nats-server"
        return self.binary or self.install_link

    @property
    def owns_config(self) -> bool:
        """Whether we write its whole config, so that its users, accounts and name are known to be the topology's."""
        return self.config_mode == "whole"

    @property
    def lacks_restart_command(self) -> bool:
        """Only the user's own command can start a container."""
        return self.service == "container" and not self.restart_command

    def at(self, port: int) -> str:
        return f"[{self.address}]:{port}" if ":" in self.address else f"{self.address}:{port}"
