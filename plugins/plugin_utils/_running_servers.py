"""What `audit` and `adopt` start from: each host's config as the role has read it, and what its server holds."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from ..module_utils._client.dispatch import Dispatcher, JobFailure
from ..module_utils._core.accounts.model import NOWHERE, Location
from ..module_utils._core.audit.findings import Finding, finding
from ..module_utils._core.audit.from_jwts import with_accounts
from ..module_utils._core.audit.outline import Outline, from_json
from ..module_utils._core.audit.report import Running
from ..module_utils._core.base.errors import Failure, Problems, suggest
from ..module_utils._core.jetstream.snapshot import AccountQuery, AccountSnapshot
from ..module_utils._core.nats.endpoint import Endpoint, Login
from ..module_utils._core.nats.schema import BOOLEAN, JSON, TEXT, Field, ListOf, MapOf, Record
from ..module_utils._core.topology import derived_names
from ..module_utils._core.topology.host_settings import Host
from ..module_utils._core.topology.keys import URL
from ..module_utils._core.topology.objects import Place
from ..module_utils._core.topology.operator_keys import FoundAccount
from ..module_utils._host.jwt_files import read_store
from ._inputs import Inputs
from ._variable_reader import VariableReader
from ._variables import structured

_LOGINS = MapOf(
    TEXT,
    Record(
        *(Field(key, TEXT, "A part of the login.") for key in vars(Login())),
        Field("servers", ListOf(URL), "Where to connect."),
        Field("tls_ca", TEXT, "The file with the CA that signed the server's certificate."),
        Field("tls_first", BOOLEAN, "Shake hands before the server's greeting."),
    ),
)
_ADDRESSES = ("nats_server_address", "ansible_host")
_AUDIT_VARIABLES = ("nats_audit_logins", "nats_audit_target_version", *_ADDRESSES)


class RunningServers:
    """Reads the configs and the live streams of the play's hosts.

    `gaps` collects a finding for whatever could not be read. With `use_topology`, only the topology's hosts have to
    have a config, and the topology's logins are used to list streams.
    """

    def __init__(self, reader: VariableReader, task_vars: Mapping[str, Any], use_topology: bool) -> None:
        self._reader = reader
        self._vars = task_vars
        self.gaps: list[Finding] = []
        self._inputs: Inputs | None = None
        try:
            self._inputs = reader.inputs() if use_topology and reader.has_topology else None
        except Failure as failure:
            self._note_gap(NOWHERE, f"The topology's logins were not used: {failure}", "Correct it.")
        sites = self._inputs.topology.sites.values() if self._inputs else ()
        self._site_of = {host: site for site in sites for host in site.hosts}

    def hosts(self, query: AccountQuery) -> list[Running]:
        """Return each host's config with the accounts that could be read there.

        A config is judged for its running server's version, unless nats_audit_target_version names another.
        """
        configs = {}
        endpoints = {}
        with_target_version = set()
        for config in self._configs():
            configs[config.name] = config
            try:
                variables = self._reader.values_of(config.name, _AUDIT_VARIABLES)
                if variables.get("nats_audit_target_version"):
                    with_target_version.add(config.name)
                found = {**dict(self._from_topology(config)), **dict(_from_audit_logins(config, variables))}
                endpoints.update({Place(config.name, account): endpoint for account, endpoint in found.items()})
            except Failure as failure:
                self._note_unlisted(config, str(failure))
        accounts: dict[str, dict[str, AccountSnapshot]] = {name: {} for name in configs}
        with Dispatcher(endpoints) as dispatcher:
            for (name, account), live in dispatcher.each(dict.fromkeys(endpoints, query)).items():
                if isinstance(live, JobFailure):
                    self._note_unlisted(configs[name], f"account {account}: {live.message}")
                    continue
                accounts[name][account] = live
                if name not in with_target_version:
                    configs[name] = replace(configs[name], version=live.version)
        return [Running(config, accounts[name]) for name, config in configs.items()]

    def _configs(self) -> Iterator[Outline]:
        for name in map(str.__str__, self._vars["ansible_play_hosts_all"]):
            read = self._vars["hostvars"][name].get("nats_audit_read", {})
            if "outline" in read:
                store = self._reader.values_of(name, ["nats_audit_nsc_store"]).get("nats_audit_nsc_store")
                yield with_accounts(from_json(read["outline"]), read_store(store), int(time.time()))
            elif not self._inputs or name in self._site_of:
                cause = read.get("cause") or read.get("msg") or "the host did not get this far in the play."
                self._note_gap(
                    Location(name, read.get("file", ""), read.get("line", 0)),
                    f"The config was not read: {cause}",
                    "Correct that or nats_server_config_file, or leave the host out with nats_hosts.",
                )

    def _from_topology(self, config: Outline) -> Iterator[tuple[str, Endpoint]]:
        """Yield each account of this config for which the topology has a login, with its endpoint."""
        inputs = self._inputs
        site = self._site_of.get(config.name)
        if not inputs or not site or not (inputs.secret or inputs.credentials):
            return
        if site.run_on_host:
            message = f"The topology's logins were not used, since the client of site {site.name} runs on its host."
            fix = "If the controller can reach this server, list logins in nats_audit_logins."
            self.gaps.append(finding("not_audited", config.location, "", message, fix))
            return
        keys = {Place(site.name, one.name): FoundAccount(one.key) for one in config.accounts if one.key}
        host = inputs.hosts[config.name]
        endpoints = replace(inputs, found_accounts=keys).endpoints([site.name])
        for account in (account for account in config.accounts if account.jetstream):
            place = Place(site.name, account.name)
            endpoint = endpoints.get(place)
            # A derived login only exists once a deploy has written this config.
            is_there = any(user.name.rpartition(" ")[2] == derived_names.account_user(place) for user in account.users)
            if endpoint and (is_there or not inputs.logins.is_derived(place)):
                yield account.name, replace(endpoint, servers=(f"nats://{host.at(host.port)}",))

    def _note_unlisted(self, config: Outline, reason: str) -> None:
        fix = "Correct the login or the server's address, or remove the login."
        self._note_gap(config.location, f"Streams were not listed: {reason}", fix)

    def _note_gap(self, location: Location, message: str, fix: str) -> None:
        self.gaps.append(finding("unreadable", location, "", message, fix))


def _from_audit_logins(config: Outline, variables: JSON) -> Iterator[tuple[str, Endpoint]]:
    """Yield each account that nats_audit_logins lists, with its endpoint."""
    problems = Problems()
    known = [account.name for account in config.accounts]
    given = structured(variables.get("nats_audit_logins") or {}, "nats_audit_logins")
    logins = _LOGINS.read(given, "nats_audit_logins", problems)
    problems.raise_any()
    host = Host(config.name, str(next(filter(None, map(variables.get, _ADDRESSES)), config.name)))
    for account, login in logins.items():
        if account not in known:
            raise Failure(f"nats_audit_logins.{account}: the config has no such account.{suggest(account, known)}")
        servers = tuple(login.pop("servers", ())) or (f"nats://{host.at(config.client_port)}",)
        tls_ca = login.pop("tls_ca", "")
        tls_first = login.pop("tls_first", False)
        yield account, Endpoint(servers, Login(**login), tls_ca=tls_ca, tls_first=tls_first)
