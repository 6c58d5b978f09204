"""Everything that a run reads from Ansible: the topology, the inventory and each host's variables."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any

from ..module_utils._core.base import units
from ..module_utils._core.base.errors import Failure, Problems, suggest
from ..module_utils._core.grants.compiler import compile_topology
from ..module_utils._core.nats.endpoint import Endpoint, Login
from ..module_utils._core.nats.schema import ANYTHING, BOOLEAN, DURATION, JSON, TEXT, Choice, Field, ListOf, Record
from ..module_utils._core.targets.choice import is_hand_written
from ..module_utils._core.topology.host_settings import VARIABLES, Host, read_host
from ..module_utils._core.topology.keys import THRESHOLDS
from ..module_utils._core.topology.logins import Logins
from ..module_utils._core.topology.model import Site, Topology
from ..module_utils._core.topology.objects import Place
from ..module_utils._core.topology.operator_keys import FoundAccount
from ..module_utils._core.verify.evidence import Thresholds
from ._variables import plain, structured

CLIENT_TIMEOUT = 20 * units.SECOND
OPTIONS = Record(
    Field("nats_client_timeout", DURATION, "How long to wait for the answer to one request."),
    Field("nats_jetstream_prune", BOOLEAN, "Remove this topology's objects that it no longer declares."),
    Field("nats_verify_allow_unreachable", BOOLEAN, "Let the play pass although an edge is offline."),
    Field("nats_verify_report", TEXT, "Where to write the JSON report."),
    Field("nats_verify_html", TEXT, "Where to write the HTML report."),
    Field("nats_verify_prometheus", TEXT, "Where to write the metrics."),
    Field("nats_plan_file", TEXT, "Where to write the plan as JSON."),
    Field("nats_plan_markdown", TEXT, "Where to write the plan as Markdown."),
    Field("nats_approved_plan", ANYTHING, "The plan to hold a deploy to: its file, its digest or its content."),
    Field("nats_upgrade_allow_errors", BOOLEAN, "Upgrade although the audit finds errors."),
    Field("nats_upgrade_allow_dead_links", BOOLEAN, "Upgrade although a link is dead."),
    Field("nats_backup_dir", TEXT, "Where backups are kept on the controller."),
    Field("nats_backup_streams", ListOf(TEXT), "The streams and buckets to back up. The default is all managed ones."),
    Field("nats_restore_streams", ListOf(TEXT), "The streams and buckets to restore."),
    Field("nats_restore_force", BOOLEAN, "Restore a stream although it was last restored from the same backup."),
    Field("nats_render_dir", TEXT, "Where to write the rendered blocks."),
    Field("nats_render_format", Choice(("conf", "helm", "nsc")), "Files to include, Helm values or nsc commands."),
    Field("nats_creds_dir", TEXT, "Where to write the creds files of applications' users, in operator mode."),
    Field("nats_adopt_file", TEXT, "Where to write the adopted topology."),
    Field("nats_cleanup_delete", BOOLEAN, "Delete the orphans, instead of only listing them."),
    *(
        replace(entry, name=f"nats_verify_{name}")
        for name, entry in THRESHOLDS.fields.items()
        if name not in ("test_subject", "history_since")
    ),
)
_MAY_HOLD_SECRETS = (
    "nats_secret",
    "nats_secret_previous",
    "nats_credentials",
    "nats_server_settings",
    "nats_server_environment",
)
_STRUCTURED = ("nats_topology", "nats_credentials", "nats_server_settings", "nats_server_environment")


@dataclass(frozen=True, repr=False)
class Inputs:
    """`matches` holds the hosts of each pattern, and `limit` those that `--limit` and nats_hosts leave.

    `unknown_patterns` are sites whose pattern is neither a host nor a group of this inventory, each with a suggestion.
    """

    declared: Any
    matches: Mapping[tuple[str, ...], Sequence[str]]
    site_names: Mapping[str, str]
    topology: Topology
    hosts: Mapping[str, Host]
    retired_hosts: Mapping[str, Host]
    limit: frozenset[str]
    unknown_patterns: Mapping[str, str]
    secret: Any
    previous_secret: Any
    credentials: Any
    options: JSON
    # The accounts of existing operators, once their servers have been asked.
    found_accounts: Mapping[Place, FoundAccount] = field(default_factory=dict)

    def remembering(self, members: Mapping[str, Iterable[str]]) -> Inputs:
        """The same inputs, with fleet members that only the hubs' records know."""
        if all(set(names) <= set(self.topology.fleets.get(fleet, names)) for fleet, names in members.items()):
            return self
        topology = compile_topology(
            self.declared, lambda key: self.matches[tuple(key)], members, lambda name: self.site_names[name]
        )
        return replace(self, topology=topology)

    @property
    def fleet_hubs(self) -> dict[str, str]:
        """By fleet. It is read from the declaration, since a fleet may have no member here."""
        leaves = {fleet: self.declared["sites"][fleet].get("leaf_of") for fleet in self.topology.fleets}
        return {fleet: leaf_of["site"] for fleet, leaf_of in leaves.items() if leaf_of}

    @cached_property
    def hand_written_sites(self) -> set[str]:
        return {site.name for site in self.topology.sites.values() if is_hand_written(site, self.hosts)}

    @cached_property
    def logins(self) -> Logins:
        hand_written, found = self.hand_written_sites, self.found_accounts
        return Logins(self.topology, self.secret, self.credentials, hand_written, self.previous_secret, found)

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

    def endpoints_outside(self) -> dict[Place, Endpoint]:
        """Those of retired members, and of the sites outside the run that the controller can ask by itself."""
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
            for account in (*site.accounts, site.system_account) if self._hosts_of(site) or site.servers else ():
                place = Place(site.name, account)
                try:
                    login = self.logins.account(place)
                except Failure:
                    # Only the server role insists on a system login. Everything else sees a little less without one.
                    if place != site.system or not self.credentials:
                        raise
                    continue
                if login:
                    endpoint, previous = self._endpoint(site, login), self.logins.previous_account(place)
                    found[place] = replace(endpoint, previous_login=previous) if previous else endpoint
        return found

    def _hosts_of(self, site: Site) -> list[Host]:
        retired = [self.retired_hosts[name] for name in site.retired_hosts if name in self.retired_hosts]
        return [self.hosts[name] for name in site.hosts] + retired

    def _endpoint(self, site: Site, login: Login) -> Endpoint:
        hosts, tls = self._hosts_of(site), site.tls or {}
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


def is_plain_name(pattern: str) -> bool:
    """Whether a host pattern is just the name of one host or group."""
    return not any(mark in pattern for mark in "*?[:,&!~")


class VariableReader:
    """Reads variables for any host as that host's own task would see them, play variables included."""

    def __init__(self, task: Any, templar: Any, task_vars: Mapping[str, Any], with_secrets: bool = True) -> None:
        self._left_out = () if with_secrets else _MAY_HOLD_SECRETS
        self._task, self._templar, self._vars = task, templar, task_vars
        self._manager = task.get_variable_manager()
        self._inventory = self._manager._inventory
        # A topology in a group's variables may be unknown to the play's first host.
        if "nats_topology" not in task_vars:
            others = map(self._vars_of, task_vars.get("ansible_play_hosts_all", ()))
            self._vars = next((found for found in others if "nats_topology" in found), task_vars)

    @property
    def has_topology(self) -> bool:
        return bool(self._vars.get("nats_topology"))

    def values_of(self, host: str, names: Iterable[str]) -> JSON:
        """Those of these variables that are set for a host."""
        return self._values(self._vars_of(host), names)

    def options(self) -> JSON:
        problems = Problems()
        given = {key: value for key, value in self._values(self._vars, OPTIONS.fields).items() if value != ""}
        options: JSON = OPTIONS.read(_with_seconds(given), "", problems)
        problems.raise_any()
        return options

    def inputs(self) -> Inputs:
        given = self._values(self._vars, ("nats_topology", "nats_secret", "nats_secret_previous", "nats_credentials"))
        if given.get("nats_topology") is None:
            raise Failure("nats_topology is not set. Declare it in group_vars/all, or pass it with -e @FILE.")
        matches: dict[tuple[str, ...], Sequence[str]] = {}
        problems, vars_of = Problems(), cache(self._vars_of)
        site_names: dict[str, str] = {}

        def site_name_of(name: str) -> str:
            value = self._values(vars_of(name), ["nats_site_name"]).get("nats_site_name")
            return site_names.setdefault(name, str(value or ""))

        topology = compile_topology(
            given["nats_topology"],
            lambda key: matches.setdefault(tuple(key), self._match(key)),
            site_name_of=site_name_of,
        )
        sites, retired_hosts = topology.sites.values(), {}
        hosts = {name: self._host(name, vars_of(name), problems) for site in sites for name in site.hosts}
        for name in (name for site in sites for name in site.retired_hosts):
            # A retired host's variables may refer to secrets that are gone. It is then revoked unasked.
            with contextlib.suppress(Failure):
                retired_hosts[name] = self._host(name, vars_of(name), Problems())
        problems.raise_any()
        return Inputs(
            given["nats_topology"],
            matches,
            site_names,
            topology,
            hosts,
            retired_hosts,
            self._limit(hosts),
            self._unknown_patterns(given["nats_topology"]),
            given.get("nats_secret"),
            given.get("nats_secret_previous"),
            given.get("nats_credentials"),
            self.options(),
        )

    def _limit(self, hosts: Iterable[str]) -> frozenset[str]:
        """Who is in this run. A nats_hosts that names no host of any site only says where the play runs."""
        pattern = self._values(self._vars, ["nats_hosts"]).get("nats_hosts")
        if not pattern or not set(self._match([pattern] if isinstance(pattern, str) else pattern)).intersection(hosts):
            pattern = "all:localhost"
        return frozenset(host.name for host in self._inventory.get_hosts(pattern, ignore_restrictions=True))

    def _match(self, patterns: Sequence[str]) -> list[str]:
        known = [pattern for pattern in patterns if not self._is_unknown(pattern)]
        found = self._inventory.get_hosts(known, ignore_limits=True, ignore_restrictions=True) if known else ()
        return sorted(str.__str__(host.name) for host in found)

    def _is_unknown(self, pattern: str) -> bool:
        plain_name = is_plain_name(pattern) and pattern != "localhost"
        return plain_name and pattern not in self._inventory.groups and pattern not in self._inventory.hosts

    def _unknown_patterns(self, declared: JSON) -> dict[str, str]:
        unknown_patterns = {}
        for name, site in declared["sites"].items():
            given = {key: site.get(key) for key in ("each", "hosts")}
            given.update(
                {f"clusters.{key}.hosts": one.get("hosts") for key, one in (site.get("clusters") or {}).items()}
            )
            for key, patterns in given.items():
                for pattern in filter(self._is_unknown, [patterns] if isinstance(patterns, str) else patterns or ()):
                    advice = suggest(pattern, [*self._inventory.groups, *self._inventory.hosts])
                    said = f"sites.{name}.{key}: the inventory has no host or group '{pattern}'.{advice}"
                    unknown_patterns[name] = said
        return unknown_patterns

    def _host(self, name: str, variables: Mapping[str, Any], problems: Problems) -> Host:
        values = self._values(variables, ("ansible_host", *VARIABLES.fields))
        return read_host(name, str(values.pop("ansible_host", name)), _with_seconds(values), problems)

    def _vars_of(self, name: str) -> Mapping[str, Any]:
        host = self._inventory.get_host(name)
        found: Mapping[str, Any] = self._manager.get_vars(play=self._task.get_play(), host=host, task=self._task)
        return found

    def _values(self, variables: Mapping[str, Any], names: Iterable[str]) -> JSON:
        def template(text: Any) -> Any:
            return self._templar.copy_with_new_env(available_variables=variables).template(text)

        present = [name for name in names if name in variables and name not in self._left_out]
        values = {name: plain(variables[name], name, template) for name in present}
        return {name: structured(value, name) if name in _STRUCTURED else value for name, value in values.items()}


def _with_seconds(values: JSON) -> JSON:
    """Ansible's own timeouts are plain seconds, so ours take those too."""
    return {
        key: f"{value}s" if key.endswith("_timeout") and str(value).replace(".", "", 1).isdigit() else value
        for key, value in values.items()
    }
