"""What a run works from: the topology, its hosts, its options, and the way to log in to each account."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from ..module_utils._client.dispatch import JobFailure
from ..module_utils._core.base import units
from ..module_utils._core.base.errors import Failure
from ..module_utils._core.grants.compiler import compile_topology
from ..module_utils._core.nats.endpoint import Endpoint, Login
from ..module_utils._core.nats.schema import (
    ANYTHING,
    BOOLEAN,
    DURATION,
    JSON,
    TEXT,
    TIME,
    Choice,
    Field,
    Integer,
    ListOf,
    Record,
)
from ..module_utils._core.topology.host_settings import Host
from ..module_utils._core.topology.keys import THRESHOLDS
from ..module_utils._core.topology.logins import Logins
from ..module_utils._core.topology.model import Site, Topology
from ..module_utils._core.topology.objects import Place
from ..module_utils._core.topology.operator_keys import FoundAccount
from ..module_utils._core.verify.evidence import Thresholds

CLIENT_TIMEOUT = 20 * units.SECOND
OPTIONS = Record(
    Field("nats_client_timeout", DURATION, "How long to wait for the answer to one request."),
    Field("nats_jetstream_prune", BOOLEAN, "Remove this topology's objects that it no longer declares."),
    Field("nats_verify_allow_unreachable", BOOLEAN, "Let the play pass although an edge is offline."),
    Field("nats_verify_on_degraded", Choice(("warn", "fail")), "What a missing or stray node or replica does."),
    Field("nats_verify_storage_warning", Integer(1, 100), "The percentage of a limit from which storage is warned of."),
    Field("nats_verify_disks", BOOLEAN, "Log in to the hosts, to measure their disks."),
    Field("nats_verify_report", TEXT, "Where to write the JSON report."),
    Field("nats_verify_html", TEXT, "Where to write the HTML report."),
    Field("nats_verify_prometheus", TEXT, "Where to write the metrics."),
    Field("nats_verify_slice", TEXT, "The label `slice` of the metrics. The default is the text of --limit."),
    Field("nats_plan_file", TEXT, "Where to write the plan as JSON."),
    Field("nats_plan_markdown", TEXT, "Where to write the plan as Markdown."),
    Field("nats_approved_plan", ANYTHING, "The plan to hold a deploy to: its file, its digest or its content."),
    Field("nats_upgrade_allow_errors", BOOLEAN, "Upgrade although the audit finds errors."),
    Field("nats_upgrade_allow_dead_links", BOOLEAN, "Upgrade although a link is dead."),
    Field("nats_backup_dir", TEXT, "Where backups are kept on the controller."),
    Field("nats_backup_streams", ListOf(TEXT), "The streams and buckets to back up. The default is all managed ones."),
    Field("nats_backup_keep", Integer(1), "How many generations of each stream to keep."),
    Field("nats_backup_before_delete", BOOLEAN, "Save a stream before a replacement, or a move that could lose it."),
    Field("nats_restore_before", TIME, "Restore the newest generation that is older than this time."),
    Field("nats_restore_from", TEXT, "The directory of the one backup to restore, in place of the newest."),
    Field("nats_restore_streams", ListOf(TEXT), "The streams and buckets to restore."),
    Field("nats_restore_force", BOOLEAN, "Restore a stream although it was last restored from the same backup."),
    Field("nats_render_dir", TEXT, "Where to write the rendered blocks."),
    Field("nats_render_format", Choice(("conf", "helm", "nsc")), "Files to include, Helm values or nsc commands."),
    Field("nats_creds_dir", TEXT, "Where to write apps' CLI contexts, and in operator mode the creds files."),
    Field("nats_adopt_file", TEXT, "Where to write the adopted topology."),
    Field("nats_cleanup_delete", BOOLEAN, "Delete the orphans, instead of only listing them."),
    *(
        replace(entry, name=f"nats_verify_{name}")
        for name, entry in THRESHOLDS.fields.items()
        if name not in ("test_subject", "history_since")
    ),
)


def client_hosts(site: Site, limit: Collection[str], doubtful: Collection[str]) -> list[str]:
    """List the hosts on which the NATS client of a site with run_on: host may run, in the order in which to try them.

    Hosts within the limit come first. Among those, and among the others, a host that has not answered comes last.
    """
    return sorted(site.hosts + site.retired_hosts, key=lambda host: (host not in limit, host in doubtful))


def client_files(site: Site) -> tuple[str, ...]:
    """List the TLS files with which the collection's own client connects to a site."""
    return tuple(path for key, path in (site.tls or {}).items() if key in ("ca", "cert", "key"))


@dataclass(frozen=True, repr=False)
class Inputs:
    """All that a run has read from Ansible's variables and inventory."""

    # nats_topology as it was given, the hosts that each of its patterns matches, and each host's nats_site_name.
    declared: Any
    matches: Mapping[tuple[str, ...], Sequence[str]]
    site_names: Mapping[str, str]
    topology: Topology
    hosts: Mapping[str, Host]
    retired_hosts: Mapping[str, Host]
    # The hosts that `--limit` and nats_hosts leave.
    limit: frozenset[str]
    # The sites whose pattern is neither a host nor a group of this inventory, each with the message that says so.
    unknown_patterns: Mapping[str, str]
    secret: Any
    previous_secret: Any
    credentials: Any
    options: JSON
    # The accounts of existing operators, once their servers have been asked.
    found_accounts: Mapping[Place, FoundAccount] = field(default_factory=dict)
    # By account, what only a dead retired node held. Until it is deleted, no request may wait for it.
    lost: Mapping[Place, tuple[str, ...]] = field(default_factory=dict)

    def remembering(self, members: Mapping[str, Iterable[str]]) -> Inputs:
        """Return the same inputs, with the fleet members added that only the hubs' records know."""
        if all(set(names) <= set(self.topology.fleets.get(fleet, names)) for fleet, names in members.items()):
            return self
        topology = compile_topology(
            self.declared, lambda key: self.matches[tuple(key)], members, lambda name: self.site_names[name]
        )
        return replace(self, topology=topology)

    @property
    def fleet_hubs(self) -> dict[str, str]:
        """The hub of each fleet. It is read from the declaration, since the inventory may have no member of a fleet."""
        leaves = {fleet: self.declared["sites"][fleet].get("leaf_of") for fleet in self.topology.fleets}
        return {fleet: leaf_of["site"] for fleet, leaf_of in leaves.items() if leaf_of}

    @cached_property
    def hand_written_sites(self) -> set[str]:
        return {site.name for site in self.topology.sites.values() if site.is_hand_written(self.hosts)}

    @cached_property
    def logins(self) -> Logins:
        return Logins(
            self.topology,
            self.secret,
            self.credentials,
            self.hand_written_sites,
            self.previous_secret,
            self.found_accounts,
        )

    @cached_property
    def listed_logins(self) -> Logins:
        """Only the logins and users that nats_credentials lists. They take no nats_secret."""
        return Logins(self.topology, None, self.credentials, self.topology.sites)

    @property
    def own_operator_sites(self) -> set[str]:
        """The sites under an operator that the collection makes."""
        sites = self.topology.sites.values()
        return {site.name for site in sites if site.has_operator and site.name not in self.hand_written_sites}

    @cached_property
    def writable_sites(self) -> set[str]:
        return {
            site.name for site in self.topology.sites.values() if site.servers or self.limit.intersection(site.hosts)
        }

    @cached_property
    def readable_sites(self) -> set[str]:
        """The sites to read: those in the limit, and the hubs that their links pass through."""
        return self.writable_sites | {site.name for site in self.topology.sites.values() if site.is_hub and site.hosts}

    @property
    def verify_timeout(self) -> int:
        return int(self.options.get("nats_verify_timeout", Thresholds.timeout))

    @property
    def backup_directory(self) -> str | None:
        given = self.options.get("nats_backup_dir")
        return str(os.path.abspath(os.path.expanduser(given))) if given else None

    @property
    def save_in(self) -> str | None:
        """Where a stream is saved before a replacement, or a move that could lose it. None if it is not saved."""
        return self.backup_directory if self.options.get("nats_backup_before_delete", True) else None

    def excuses(self, place: Place, failure: JobFailure) -> bool:
        """Whether the play passes although this account did not answer."""
        is_tolerated = failure.offline and self.topology.may_be_offline(place.site)
        return bool(is_tolerated and self.options.get("nats_verify_allow_unreachable"))

    def endpoints_outside(self) -> dict[Place, Endpoint]:
        """Find the endpoints of retired members, and of the sites outside the run that the controller can reach."""
        found: dict[Place, Endpoint] = {}
        for site in self.topology.sites.values():
            if site.retired or not (site.name in self.readable_sites or site.run_on_host):
                # Such a site is not ours to insist on: its login may have left nats_credentials with it.
                with contextlib.suppress(Failure):
                    found.update(self.endpoints([site.name]))
        return found

    def endpoints(self, sites: Iterable[str]) -> dict[Place, Endpoint]:
        found = {}
        for site in (self.topology.sites[name] for name in sites):
            if not (self._hosts_of(site) or site.servers):
                continue
            for account in (*site.accounts, site.system_account):
                place = Place(site.name, account)
                try:
                    login = self.logins.account(place)
                except Failure:
                    # Only the server role insists on a system login. Everything else sees a little less without one.
                    if place != site.system or not self.credentials:
                        raise
                    continue
                if login:
                    previous = self.logins.previous_account(place)
                    endpoint = self._endpoint(site, login)
                    found[place] = replace(endpoint, previous_login=previous, lost=self.lost.get(place, ()))
        return found

    def _hosts_of(self, site: Site) -> list[Host]:
        retired = [self.retired_hosts[name] for name in site.retired_hosts if name in self.retired_hosts]
        return [self.hosts[name] for name in site.hosts] + retired

    def _endpoint(self, site: Site, login: Login) -> Endpoint:
        hosts = self._hosts_of(site)
        tls = site.tls or {}
        secured = [host for host in hosts if host.tls_cert_file]
        if not login.tls_cert and "cert" in tls:
            login = replace(login, tls_cert=tls["cert"], tls_key=tls.get("key", ""))
        endpoint = Endpoint(
            servers=site.servers or tuple(f"nats://{host.at(host.port)}" for host in hosts),
            login=login,
            tls=site.tls is not None,
            tls_ca=tls.get("ca", secured[0].tls_ca_file if secured and site.run_on_host else ""),
            tls_first=tls.get("first", False),
            timeout=self.options.get("nats_client_timeout", CLIENT_TIMEOUT) / units.SECOND,
        )
        if site.run_on_host and len(hosts) == 1:
            # Such a site's address may be one that only SSH can use.
            local = replace(
                hosts[0], address=hosts[0].bind if hosts[0].bind not in ("", "0.0.0.0", "::") else "127.0.0.1"
            )
            return replace(endpoint, servers=(f"nats://{local.at(local.port)}",), tls_hostname=hosts[0].address)
        return endpoint
