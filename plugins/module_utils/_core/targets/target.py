"""The interface of every form in which grants are written."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import ClassVar, Generic, NamedTuple, TypeVar

from ..grants.rendering import Rendering
from ..topology.host_settings import Host
from ..topology.logins import Logins
from ..topology.model import Site
from . import app_records, record
from .splice.additions import Additions

Artefact = TypeVar("Artefact")


class Target(ABC, Generic[Artefact]):
    def __init__(self, rendering: Rendering) -> None:
        self._rendering = rendering

    @abstractmethod
    def render(self, site: Site) -> Mapping[str, Artefact]:
        """What to write for one site, by the host or the path that it goes to."""


class RenderedTarget(Target[Artefact]):
    """A target that `render` writes to files. `notes` tell the user what those files leave to be done."""

    def __init__(self, rendering: Rendering) -> None:
        super().__init__(rendering)
        self.notes: list[str] = []


class HostConfig(NamedTuple):
    """What a host is to run: the whole `text`, or `additions` to a hand-written config."""

    text: str = ""
    additions: Additions | None = None
    # The creds files that the text names, by their paths.
    creds: Mapping[str, str] = {}


@dataclass(frozen=True, repr=False)
class HostFacts:
    """What a config needs besides its grants."""

    hosts: Mapping[str, Host]
    logins: Logins
    # Turns an nkey's seed into its public key.
    public_key: Callable[[str], str]
    # A digest of the TLS files of each host that answered. Only those hosts get a config.
    certificates: Mapping[str, str]


class HostTarget(Target[HostConfig]):
    """A target that is applied on the hosts whose nats_server_config_mode is its `mode`."""

    mode: ClassVar[str]

    def __init__(self, rendering: Rendering, facts: HostFacts) -> None:
        super().__init__(rendering)
        self._facts, self._hosts, self._logins = facts, facts.hosts, facts.logins

    def render(self, site: Site) -> dict[str, HostConfig]:
        rendering, configs = self._rendering, {}
        # In operator mode, the accounts' JWTs remember the apps.
        apps = [] if site.has_operator else rendering.topology.apps_at(site.name)
        app_lines = list(app_records.lines_for(apps, self._logins.apps))
        for node in rendering.nodes[site.name]:
            if node.name in self._facts.certificates and self._hosts[node.name].config_mode == self.mode:
                recorded = [*record.lines_for(rendering, site, self._facts.certificates[node.name]), *app_lines]
                flags = rendering.flags.of(site.name, node)
                configs[node.name] = self.config(site, self._hosts[node.name], flags, recorded)
        return configs

    @abstractmethod
    def config(self, site: Site, host: Host, flags: Mapping[str, bool], recorded: list[str]) -> HostConfig:
        """One host's config, with these feature flags and these lines for the next deploy."""
