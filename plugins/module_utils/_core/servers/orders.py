"""What the controller and a host say to each other about the host's server. Answers hold no secret."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..access import Login
from ..conf.emit import Noted
from ..splice.additions import Additions
from ..versions import Version
from .hosts import Host


@dataclass(frozen=True, repr=False)
class Order:
    """The whole config's `text`, or `additions` to a hand-written one. `system` stands in for a monitoring port."""

    host: Host
    system: Login | None = None
    text: str = ""
    additions: Additions | None = None


@dataclass(frozen=True)
class Inspection:
    """`version` is None while the binary is yet to be installed. `settled` says that the server runs these files.

    `domain` is the JetStream domain in the config on disk.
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


@dataclass(frozen=True)
class Spliced:
    """A hand-written config with our additions, as the audit's outline in JSON. `our_flags` are those we write."""

    outline: str
    our_flags: tuple[str, ...]


@dataclass(frozen=True)
class Proposal:
    """`action` is none, write, start, reload or restart. A diff is a path with its redacted text before and after."""

    action: str
    reasons: tuple[str, ...] = ()
    diffs: tuple[tuple[str, str, str], ...] = ()
    reconnect: tuple[tuple[str, str], ...] = ()
    new_accounts: tuple[str, ...] = ()
    server_id: str = ""
    spliced: Spliced | None = None


CLASSES = (Order, Inspection, Proposal, Spliced, Host, Login, Additions, Noted, Version)
