# Copyright (c) The leafwright.nats contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

"""List one host's streams for the audit. It reads the logins from variables, so that they are in no task argument."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._ansible.results import Result, outcome
from ..module_utils._client.connection import Connection
from ..module_utils._client.jetstream import JetStream
from ..module_utils._core import names
from ..module_utils._core.audit.outline import Outline, from_json
from ..module_utils._core.errors import Failure, suggest
from ..module_utils._core.logins import Endpoint, Login

_LOGIN_KEYS = [field.name for field in fields(Login)]
_KEYS = [*_LOGIN_KEYS, "servers", "tls_ca", "tls_first"]
_STREAM_KEYS = ("name", "retention", "sources", "mirror")


class ActionModule(ActionBase):  # type: ignore[misc]
    _requires_connection = False
    _VALID_ARGS = frozenset({"outline"})

    def run(self, tmp: None = None, task_vars: Any = None) -> Result:
        super().run(tmp, task_vars)
        self._variables = task_vars
        return outcome(self._work)

    def _work(self) -> Result:
        sites = self._map("nats_topology").get("sites") or {}
        name = next((name for name, site in sites.items() if self._belongs_to(site)), None)
        result: Result = {"outside_topology": bool(sites) and name is None, "streams": {}, "problems": []}
        if not self._task.args.get("outline"):
            return result
        config = from_json(self._task.args["outline"])
        for account, login in self._logins(config, name, sites.get(name, {})).items():
            try:
                if account not in (known := [account.name for account in config.accounts]):
                    raise Failure(f"the config has no such account.{suggest(account, known)}")
                version, result["streams"][account] = asyncio.run(_streams(self._endpoint(config, login)))
                if not self._value("nats_audit_target_version"):
                    result["version"] = version
            except Failure as failure:
                result["problems"].append(f"account {account}: {failure}")
        return result

    def _value(self, name: str) -> Any:
        return self._templar.template(self._variables[name]) if name in self._variables else None

    def _map(self, name: str) -> Mapping[str, Any]:
        value = self._value(name) or {}
        if not isinstance(value, Mapping):
            raise Failure(f"{name} must be a map.")
        return value

    def _belongs_to(self, site: Any) -> bool:
        if not isinstance(site, Mapping):
            raise Failure("nats_topology.sites: each site must be a map.")
        given = site.get("hosts") or site.get("each") or []
        inventory = self._task.get_variable_manager()._inventory
        hosts = inventory.get_hosts(given, ignore_limits=True, ignore_restrictions=True) if given else ()
        return any(host.name == self._variables["inventory_hostname"] for host in hosts)

    def _logins(self, config: Outline, name: str | None, site: Mapping[str, Any]) -> dict[str, Any]:
        listed = self._map("nats_credentials").get("accounts") or {} if name else {}
        tls = site.get("tls") or {}
        shared = {key: tls.get(key[4:]) for key in ("tls_ca", "tls_cert", "tls_key", "tls_first")}
        own_name = names.token(self._variables["inventory_hostname"]) if "each" in site else name
        logins = {
            account.name: {**shared, **login}
            for account in config.accounts
            if account.jetstream
            and (login := listed.get(f"{own_name}/{account.name}") or listed.get(f"{name}/{account.name}"))
        }
        return {**logins, **self._map("nats_audit_logins")}

    def _endpoint(self, config: Outline, login: Any) -> Endpoint:
        if not isinstance(login, Mapping) or not set(login) <= set(_KEYS):
            raise Failure(f"a login is a map with some of these keys: {', '.join(_KEYS)}.")
        address = str(
            next(filter(None, map(self._value, ("nats_server_address", "ansible_host", "inventory_hostname"))))
        )
        own = f"nats://{f'[{address}]' if ':' in address else address}:{config.client_port}"
        servers = login.get("servers") or own
        return Endpoint(
            servers=(str(servers),) if isinstance(servers, str) else tuple(map(str, servers)),
            login=Login(**{key: str(login[key]) for key in _LOGIN_KEYS if login.get(key)}),
            tls_ca=str(login.get("tls_ca") or ""),
            tls_first=bool(login.get("tls_first")),
        )


async def _streams(endpoint: Endpoint) -> tuple[str, list[dict[str, Any]]]:
    """The server's version, and what the audit needs of each stream."""
    connection = Connection(endpoint)
    await connection.open()
    try:
        configs = [info["config"] for info in (await JetStream(connection).streams()).values()]
        return str(connection.version), [{key: c[key] for key in _STREAM_KEYS if key in c} for c in configs]
    finally:
        await connection.close()
