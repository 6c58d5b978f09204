"""The variables that describe one host, and how they are read."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..base.errors import Problems
from ..nats.schema import BOOLEAN, DURATION, FREE_MAP, TEXT, VERSION, Choice, Field, Integer, MapOf, Record, Text
from .host_settings import Host

_PORT = Integer(1, 65535)
_HOST = Text(r"[A-Za-z0-9_.:%-]+", "%s is not a host name or an IP address. Leave out the scheme and the port.")
_PATH = Text(r"/.*", "%s is not an absolute path. Begin it with /.")

VARIABLES = Record(
    Field("nats_site_name", _HOST, "A fleet member's site name, so that its host can be renamed."),
    Field("nats_server_binary", TEXT, "The server program. Its version decides what is rendered."),
    Field("nats_server_address", _HOST, "Where other servers and the controller reach this host."),
    Field("nats_server_bind", _HOST, "The address to listen on."),
    Field("nats_server_port", _PORT, "The port for clients."),
    Field("nats_server_leaf_port", _PORT, "The port for leaves, on a hub."),
    Field("nats_server_cluster_port", _PORT, "The port for routes, in a cluster."),
    Field("nats_server_websocket_port", _PORT, "The port for leaves over WebSocket, on a hub that has any."),
    Field("nats_server_gateway_port", _PORT, "The port for gateways, in a supercluster."),
    Field("nats_server_monitor_port", _PORT, "The monitoring port."),
    Field("nats_server_monitor_bind", _HOST, "The address that the monitoring port listens on."),
    Field("nats_server_config_file", _PATH, "The main config file."),
    Field("nats_server_data_dir", _PATH, "Where JetStream stores its data."),
    Field("nats_server_pid_file", _PATH, "Where the process service keeps the server's process id."),
    Field("nats_server_service", Choice(("systemd", "process", "container", "none")), "What runs the server."),
    Field("nats_server_restart_command", TEXT, "The shell command that starts a container anew."),
    Field("nats_server_service_name", Text(r"\w[\w@.-]*", "%s is not a unit name."), "The systemd unit."),
    Field("nats_server_systemd_scope", Choice(("system", "user")), "Which systemd holds the unit."),
    Field("nats_server_user", TEXT, "The user that the systemd unit runs as."),
    Field("nats_server_config_mode", Choice(("whole", "splice")), "Own the config, or add to a hand-written one."),
    Field("nats_server_environment", MapOf(TEXT, TEXT), "The variables that a hand-written config refers to."),
    Field("nats_server_keep_unrestricted", BOOLEAN, "In a splice, leave a leaf without permissions as it is."),
    Field("nats_server_allow_restart", BOOLEAN, "Consent to restarts."),
    Field("nats_server_rolling", BOOLEAN, "Restart a cluster one node at a time."),
    Field("nats_server_timeout", DURATION, "How long a start, a stop or a replica's catch-up may take."),
    Field("nats_server_settings", FREE_MAP, "Any other server settings."),
    Field(
        "nats_server_tls_cert_file", _PATH, "The host's certificate. It turns on TLS for clients, routes and leaves."
    ),
    Field("nats_server_tls_key_file", _PATH, "The certificate's key."),
    Field("nats_server_tls_ca_file", _PATH, "The CA that signed the other servers' and the clients' certificates."),
    Field("nats_server_tls_verify", BOOLEAN, "Require certificates of clients and leaves."),
    Field("nats_install_version", VERSION, "The release to run."),
    Field("nats_install_dir", _PATH, "Where releases are kept, each in a directory named after its version."),
    Field("nats_install_link", _PATH, "The link to the release in use."),
)


def read_host(name: str, address: str, variables: Mapping[str, Any], problems: Problems) -> Host:
    """An empty value, as a survey gives for a skipped question, counts as not set."""
    given = VARIABLES.read({key: value for key, value in variables.items() if value != ""}, name, problems)
    settings = {key.removeprefix("nats_").removeprefix("server_"): value for key, value in given.items()}
    host = Host(name, **{"address": address, **settings})
    if bool(host.tls_cert_file) != bool(host.tls_key_file) or (host.tls_verify and not host.tls_cert_file):
        problems.add(name, "TLS needs both nats_server_tls_cert_file and nats_server_tls_key_file.")
    return host
