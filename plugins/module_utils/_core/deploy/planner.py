"""Decide what each host is to run, from the topology and the hosts' own answers."""

from __future__ import annotations

import hashlib
import ipaddress
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from ..base.errors import Problems, listing
from ..grants.flags import ServerVersion, ServerVersions
from ..grants.rendering import Rendering
from ..jetstream.snapshot import AccountSnapshot
from ..nats.versions import Version
from ..targets import record
from ..targets.choice import HOST_TARGETS
from ..targets.target import HostConfig, HostFacts
from ..topology.host_settings import Host
from ..topology.model import Site, Topology, Wiring
from ..topology.objects import Place
from ..topology.operator_keys import OperatorKeys
from .messages import Inspection


class ServerPlanner:
    """`inspections` has the hosts that answered. `unknown_sites` are those whose hosts this inventory lacks."""

    def __init__(
        self,
        topology: Topology,
        hosts: Mapping[str, Host],
        inspections: Mapping[str, Inspection],
        unknown_sites: Collection[str],
        problems: Problems,
        operators: Mapping[str, OperatorKeys],
    ) -> None:
        self._operators = operators
        self._topology, self._hosts, self._inspections = topology, hosts, inspections
        self._unknown_sites, self._problems = unknown_sites, problems

    def versions(self, answering: Mapping[str, Version], check_mode: bool) -> ServerVersions:
        """What each server runs and will run. One that was not inspected goes by its site's answer or declaration."""
        versions: dict[str, tuple[ServerVersion, ...]] = {}
        for site in self._topology.sites.values():
            running = answering.get(site.name) if len(site.hosts) < 2 else None
            versions[site.name] = tuple(
                self._inspected_version(name, check_mode)
                if name in self._inspections
                else ServerVersion(name, running or site.version, running, {} if site.servers else None)
                for name in site.hosts or (f"site {site.name}",)
            )
        return versions

    def check_sites(self) -> None:
        for site in self._topology.sites.values():
            for name in self._inspected_hosts(site):
                if not site.is_hand_written(self._hosts):
                    self._check_accounts(site, name)
                if site.fleet:
                    self._check_member_name(site, name)

    def rendering(
        self,
        versions: ServerVersions,
        retained: Iterable[Wiring],
        recorded: Mapping[tuple[object, ...], Wiring],
        to_the_end: bool,
    ) -> Rendering:
        """Some flags wait for a restart, and so for a later pass. With `to_the_end`, this is the last pass's."""
        sites = self._topology.sites.values()
        hubs = (self._inspections[name] for site in sites if site.clusters for name in self._inspected_hosts(site))
        old_leaves = record.old_leaves_in(line for found in hubs for line in found.record)
        rendering = Rendering(self._topology, versions, retained, recorded, old_leaves)
        while to_the_end and rendering.flags.held_back:
            later = self._after_restarts(rendering)
            if later == rendering.nodes:
                break
            rendering = Rendering(self._topology, later, retained, recorded, old_leaves)
        return rendering

    def configs(self, rendering: Rendering, facts: HostFacts, offline: Collection[str]) -> dict[str, HostConfig]:
        targets = [target(rendering, facts) for target in HOST_TARGETS.values()]
        configs: dict[str, HostConfig] = {}
        for site in self._topology.sites.values():
            if site.name in offline or not self._inspected_hosts(site):
                continue
            if site.name in self._unknown_sites or self._lacks_hub(site):
                message = f"{site.name} stays as it is, since this inventory lacks hosts that its config must name."
                self._problems.warn("", message)
                continue
            for target in targets:
                configs.update(target.render(site))
        return configs

    def may_change(self, name: str, config: HostConfig) -> bool:
        """Whether this host has to look closer. Only its host can tell what a splice would change."""
        found = self._inspections[name]
        creds = {path: hashlib.sha256(text.encode()).hexdigest() for path, text in config.creds.items()}
        is_same = hashlib.sha256(config.text.encode()).hexdigest() == found.text_digest and creds == found.creds
        return not (is_same and found.settled and found.running in (found.version, None))

    def configured_sites(self) -> set[str]:
        """The sites in which some host has a config, or was not asked."""
        return {
            site.name
            for site in self._topology.sites.values()
            if any(name not in self._inspections or self._inspections[name].has_config for name in site.hosts)
        }

    def accounts_with_streams(self) -> set[Place]:
        """Those that have streams on a host's disk, whether its server runs or not."""
        return {
            Place(site.name, account)
            for site in self._topology.sites.values()
            for name in self._inspected_hosts(site)
            for account in site.accounts
            if self._directory_of(site, account) in self._inspections[name].accounts_with_streams
        }

    def warn_of_cleartext(self) -> None:
        exposed = [
            host.name
            for site in self._topology.sites.values()
            for host in (self._hosts[name] for name in self._inspected_hosts(site))
            if host.owns_config and not host.tls_cert_file and "tls" not in host.settings
            if not _is_loopback(host.address) and (site.is_hub or len(site.hosts) > 1 or not site.run_on_host)
        ]
        if exposed:
            advice = "Set nats_server_tls_cert_file and nats_server_tls_key_file."
            self._problems.warn("", f"Logins to {listing(exposed)} cross the network in the clear. {advice}")

    def _inspected_hosts(self, site: Site) -> list[str]:
        return [name for name in site.hosts if name in self._inspections]

    def _inspected_version(self, name: str, check_mode: bool) -> ServerVersion:
        found, host = self._inspections[name], self._hosts[name]
        # In check mode, the release was not installed.
        version = found.version or (host.install_version if check_mode else None)
        if not version and host.service == "container":
            self._problems.add(
                name, "its container does not run, so it cannot tell its version. Give the site's version."
            )
        elif not version:
            self._problems.add(
                name,
                f"there is no nats-server at {host.program}. Set nats_server_binary, or set nats_install_version and "
                "run the nats_install role.",
            )
        return ServerVersion(name, version, found.running, found.flags)

    def _check_accounts(self, site: Site, name: str) -> None:
        found = self._inspections[name]
        if found.accounts_with_streams and found.has_config and site.has_operator != bool(found.operator):
            self._problems.add(
                f"{site.path}.auth",
                f"{name} holds streams, which do not survive a change between config and operator mode. Run backup, "
                "deploy the site with an empty nats_server_data_dir, and run restore.",
            )
            return
        declared = {self._directory_of(site, account) for account in (*site.accounts, site.system_account)}
        for account in sorted(set(found.accounts_with_streams) - declared):
            way = "Declare the account, with this as its key" if site.has_operator else "Declare the account"
            self._problems.add(
                f"{site.path}.accounts",
                f"{name} holds streams of account {account}, which is not in the topology, and a config without "
                f"it would cut them off. {way}; to remove it, first give its streams state: absent.",
            )

    def _directory_of(self, site: Site, account: str) -> str:
        """What a server calls an account."""
        return self._operators[site.name].account_key(account) if site.name in self._operators else account

    def _check_member_name(self, site: Site, name: str) -> None:
        deployed_as = self._inspections[name].domain
        if self._inspections[name].record and deployed_as not in ("", site.domain):
            self._problems.add(
                name,
                f"this server was deployed as the member {deployed_as}, and would now be {site.name}. Its copies "
                f"would take it for a new origin. Set nats_site_name: {deployed_as} for this host.",
            )

    def _lacks_hub(self, site: Site) -> bool:
        hub = self._topology.sites.get(site.hub)
        if not hub or hub.leaf_urls or hub.servers:
            return False
        return not hub.hosts or hub.name in self._unknown_sites

    def _after_restarts(self, rendering: Rendering) -> ServerVersions:
        def later(site: str, node: ServerVersion) -> ServerVersion:
            if node.name not in self._inspections or self._hosts[node.name].service == "none":
                return node
            return replace(node, running=node.version, flags=rendering.flags.of(site, node))

        return {site: tuple(later(site, node) for node in nodes) for site, nodes in rendering.nodes.items()}


def as_deployed(live: AccountSnapshot, nodes: tuple[ServerVersion, ...]) -> AccountSnapshot:
    """An account as the JetStream plan will find it, once its servers run their new binaries."""
    version = min((node.version for node in nodes if node.version), default=live.version)
    return replace(live, version=version, clustered=live.clustered or len(nodes) > 1)


def _is_loopback(address: str) -> bool:
    try:
        return ipaddress.ip_address(address).is_loopback
    except ValueError:
        return address == "localhost"
