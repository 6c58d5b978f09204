"""What the controller and a host say to each other about the host's server. Answers hold no secret."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ..nats.endpoint import Login
from ..nats.versions import Version
from ..topology.host_settings import Host

if TYPE_CHECKING:
    from ..targets.splice.additions import Additions


@dataclass(frozen=True, repr=False)
class HostRequest:
    """The whole config's `text`, or `additions` to a hand-written one. `system` stands in for a monitoring port.

    `files_digest` names the files as this run last saw them. The host changes no others.
    `client_files` are the TLS files of the collection's own client, if that runs on this host.
    """

    host: Host
    system: Login | None = None
    text: str = ""
    additions: Additions | None = None
    files_digest: str = ""
    creds: Mapping[str, str] = field(default_factory=dict)
    client_files: tuple[str, ...] = ()


@dataclass(frozen=True)
class Inspection:
    """`version` is None while the binary is yet to be installed. `settled` says that the server runs these files.

    `domain` is the JetStream domain in the config on disk, and `logins` has a digest of each derived password there.
    """

    version: Version | None
    running: Version | None = None
    flags: Mapping[str, bool] = field(default_factory=dict)
    text_digest: str = ""
    record: tuple[str, ...] = ()
    accounts_with_streams: tuple[str, ...] = ()
    certificates: str = ""
    settled: bool = False
    domain: str = ""
    logins: Mapping[str, str] = field(default_factory=dict)
    files_digest: str = ""
    # The public key of the config's operator, and a digest of each creds file that we have written, by its path.
    operator: str = ""
    creds: Mapping[str, str] = field(default_factory=dict)
    # By kind of storage, the limits of the store that the config on disk declares.
    store_limits: Mapping[str, int] = field(default_factory=dict)
    # The used and the free bytes of the disk that holds the store. A container's is out of sight.
    disk: tuple[int, int] | None = None

    @property
    def has_config(self) -> bool:
        return self.text_digest != hashlib.sha256().hexdigest()


@dataclass(frozen=True)
class RetiredServer:
    """What a retired host finds of its server. The names are empty if it has no config that can be read."""

    server_name: str
    cluster: str
    is_running: bool
    # Whether its config has the line that keeps it from starting.
    is_barred: bool
    has_streams: bool


@dataclass(frozen=True)
class Glance:
    """What a host sees of its running server without parsing the config. `found` lacks all that takes the parser."""

    found: Inspection
    # The server's own digest of the config that it has loaded, and whether it loaded one since the file was written.
    config_digest: str
    was_loaded_after_write: bool


@dataclass(frozen=True)
class Spliced:
    """A hand-written config with our additions, as the audit's outline in JSON. `our_flags` are those we write."""

    outline: str
    our_flags: tuple[str, ...]


@dataclass(frozen=True)
class ConfigDifference:
    """One account, user or grant that a config gains, loses or changes, or the change of its other settings."""

    action: str
    kind: str
    account: str
    name: str
    # A grant's subject. It is empty for the permission of a client, which no link needs.
    subject: str
    # Each value before and after.
    fields: Mapping[str, tuple[Any, Any]]


@dataclass(frozen=True)
class Proposal:
    """`action` is none, write, start, reload or restart. A diff is a path with its redacted text before and after.

    `reconnect` has the leaves to close, and `shut_out` those among them that have no login any more. `waiting` says
    that someone else has yet to reload or restart the server. `memory_bytes` is what its streams hold in memory.
    `may_be_mute` is the server's name once it has started as a node of a cluster, in a version that can start mute.
    """

    action: str
    reasons: tuple[str, ...] = ()
    diffs: tuple[tuple[str, str, str], ...] = ()
    reconnect: tuple[tuple[str, str], ...] = ()
    new_accounts: tuple[str, ...] = ()
    server_id: str = ""
    spliced: Spliced | None = None
    shut_out: tuple[tuple[str, str], ...] = ()
    waiting: bool = False
    memory_bytes: int = 0
    changes: tuple[ConfigDifference, ...] = ()
    may_be_mute: str = ""


@dataclass(frozen=True)
class Applied:
    """What a host did, and the digest of its files afterwards. Without a `proposal`, another run had changed them."""

    proposal: Proposal | None
    files_digest: str = ""


# A request with additions also holds `Additions` and `Commented`. A glance is spared their code.
CLASSES = (
    HostRequest,
    Inspection,
    RetiredServer,
    Glance,
    Proposal,
    ConfigDifference,
    Applied,
    Spliced,
    Host,
    Login,
    Version,
)
