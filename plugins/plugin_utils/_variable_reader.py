"""Read a run's inputs from Ansible's variables and inventory."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, cached_property, partial
from typing import Any

from ansible.errors import AnsibleError

from ..module_utils._core.base.errors import Failure, Problems, suggest
from ..module_utils._core.conf import store_limits
from ..module_utils._core.conf.aliases import lowered
from ..module_utils._core.grants.compiler import compile_topology
from ..module_utils._core.nats.schema import JSON
from ..module_utils._core.topology.host_settings import Host
from ..module_utils._core.topology.host_variables import VARIABLES, read_host
from ._inputs import OPTIONS, Inputs
from ._variables import plain, structured

_MAY_HOLD_SECRETS = (
    "nats_secret",
    "nats_secret_previous",
    "nats_credentials",
    "nats_server_settings",
    "nats_server_environment",
)
_STRUCTURED = ("nats_topology", "nats_credentials", "nats_server_settings", "nats_server_environment")


def is_plain_name(pattern: str) -> bool:
    """Whether a host pattern is just the name of one host or group."""
    return not any(mark in pattern for mark in "*?[:,&!~")


def is_blank(value: Any) -> bool:
    """Whether a value is what a skipped survey question or an unset environment variable gives."""
    return value is None or (isinstance(value, str) and not value.strip())


class VariableReader:
    """Reads variables for any host as that host's own task would see them, play variables included."""

    def __init__(self, task: Any, templar: Any, task_vars: Mapping[str, Any], with_secrets: bool = True) -> None:
        self._left_out = () if with_secrets else _MAY_HOLD_SECRETS
        self._task = task
        self._templar = templar
        self._vars = task_vars
        self._manager = task.get_variable_manager() if task else task_vars["hostvars"]._variable_manager
        self._inventory = self._manager._inventory
        # A topology in a group's variables may be unknown to the play's first host.
        if "nats_topology" not in task_vars:
            others = map(self._vars_of, task_vars.get("ansible_play_hosts_all", ()))
            self._vars = next((found for found in others if "nats_topology" in found), task_vars)

    @property
    def has_topology(self) -> bool:
        return bool(self._vars.get("nats_topology"))

    def values_of(self, host: str, names: Iterable[str]) -> JSON:
        """Read these variables for a host. A variable that is not set there is left out."""
        return self._values(self._vars_of(host), names)

    def options(self) -> JSON:
        """Read and check the variables that steer a run, such as nats_backup_dir."""
        problems = Problems()
        values = self._values(self._vars, OPTIONS.fields)
        given = {key: value for key, value in values.items() if value != ""}
        options: JSON = OPTIONS.read(_with_seconds(given), "", problems)
        problems.raise_any()
        if "nats_approved_plan" in values and is_blank(values["nats_approved_plan"]):
            # Any other blank option counts as not set. This one may be an approval that got lost on its way.
            options["nats_approved_plan"] = ""
        if limit := self._vars.get("ansible_limit"):
            options.setdefault("nats_verify_slice", str.__str__(limit))
        return options

    def inputs(self) -> Inputs:
        """Compile the topology, and read the settings of each of its hosts."""
        given = self._values(self._vars, ("nats_topology", "nats_secret", "nats_secret_previous", "nats_credentials"))
        if given.get("nats_topology") is None:
            raise Failure("nats_topology is not set. Declare it in group_vars/all, or pass it with -e @FILE.")
        matches: dict[tuple[str, ...], Sequence[str]] = {}
        problems = Problems()
        vars_of = cache(self._vars_of)
        site_names: dict[str, str] = {}

        def site_name_of(name: str) -> str:
            value = self._values(vars_of(name), ["nats_site_name"]).get("nats_site_name")
            return site_names.setdefault(name, str(value or ""))

        topology = compile_topology(
            given["nats_topology"],
            lambda key: matches.setdefault(tuple(key), self._match(key)),
            site_name_of=site_name_of,
        )
        sites = topology.sites.values()
        hosts = {name: self._host(name, vars_of(name), problems) for site in sites for name in site.hosts}
        retired_hosts = {}
        for name in (name for site in sites for name in (*site.retired_hosts, *site.leaving_hosts)):
            # A retired host's variables may refer to secrets that are gone. It then counts as out of reach.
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
        """Name the hosts that --limit and nats_hosts leave in this run.

        If nats_hosts matches no host of any site, it only says where the play runs, and leaves nobody out.
        """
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
        """Return a message for each site that names a host or group which the inventory lacks."""
        unknown_patterns = {}
        for name, site in declared["sites"].items():
            given = {key: site.get(key) for key in ("each", "hosts")}
            given.update(
                {f"clusters.{key}.hosts": one.get("hosts") for key, one in (site.get("clusters") or {}).items()}
            )
            # A node that is gone may still be listed under hosts, as long as it is retired.
            retired = () if "each" in site else _listed(site.get("retired"))
            for key, patterns in given.items():
                for pattern in (one for one in _listed(patterns) if self._is_unknown(one) and one not in retired):
                    advice = suggest(pattern, [*self._inventory.groups, *self._inventory.hosts])
                    said = f"sites.{name}.{key}: the inventory has no host or group '{pattern}'.{advice}"
                    unknown_patterns[name] = said
        return unknown_patterns

    def _host(self, name: str, variables: Mapping[str, Any], problems: Problems) -> Host:
        values = self._values(variables, ("ansible_host", *VARIABLES.fields))
        if "nats_server_settings" in self._left_out:
            values["nats_server_settings"] = self._capacity_settings(variables)
        return read_host(name, str(values.pop("ansible_host", name)), _with_seconds(values), problems)

    def _capacity_settings(self, variables: Mapping[str, Any]) -> JSON:
        """Read only the store's limits and the tags from nats_server_settings, or nothing if those need a secret."""

        def evaluated(value: Any) -> Any:
            return plain(value, "nats_server_settings", partial(self._template, variables))

        def as_map(value: Any) -> Any:
            # The values of a map stay as they are, since any of them may be a secret.
            return value if isinstance(value, Mapping) else structured(evaluated(value), "nats_server_settings")

        try:
            settings = lowered(as_map(variables.get("nats_server_settings")), "server")
            jetstream = lowered(as_map(settings.get("jetstream")), "jetstream")
            limits = {option: jetstream[option] for option in store_limits.OPTIONS.values() if option in jetstream}
            found: JSON = evaluated({"jetstream": limits, "server_tags": settings.get("server_tags") or []})
        except (Failure, AnsibleError):
            return {}
        return found

    def _vars_of(self, name: str) -> Mapping[str, Any]:
        host = self._inventory.get_host(name)
        found: Mapping[str, Any] = self._manager.get_vars(play=self._task.get_play(), host=host, task=self._task)
        return found

    def _template(self, variables: Mapping[str, Any], text: Any) -> Any:
        return self._templar.copy_with_new_env(available_variables=variables).template(text)

    def _values(self, variables: Mapping[str, Any], names: Iterable[str]) -> JSON:
        template = partial(self._template, variables)
        present = [name for name in names if name in variables and name not in self._left_out]
        values = {name: plain(variables[name], name, template) for name in present}
        return {name: structured(value, name) if name in _STRUCTURED else value for name, value in values.items()}


class LookupReader(VariableReader):
    """Reads the inputs for a lookup, which is given its task's variables but not the task."""

    def __init__(self, templar: Any, task_vars: Mapping[str, Any]) -> None:
        self._task_vars = task_vars
        super().__init__(None, templar, task_vars)

    @cached_property
    def _of_the_play(self) -> dict[str, Any]:
        """The variables that the task's host does not get from the inventory. They count for every host."""
        own = self._inventory_vars(self._task_vars["inventory_hostname"])
        return {
            name: value
            for name, value in self._task_vars.items()
            if name not in own or (name.startswith("nats_") and own[name] != value)
            if not name.startswith("ansible_")
        }

    def _inventory_vars(self, name: str) -> Mapping[str, Any]:
        found: Mapping[str, Any] = self._manager.get_vars(host=self._inventory.get_host(name))
        return found

    def _vars_of(self, name: str) -> Mapping[str, Any]:
        return {**self._inventory_vars(name), **self._of_the_play}


def _listed(value: Any) -> Sequence[str]:
    return [value] if isinstance(value, str) else value or ()


def _with_seconds(values: JSON) -> JSON:
    """Read a timeout without a unit as seconds, as Ansible does with its own timeouts."""
    return {
        key: f"{value}s" if key.endswith("_timeout") and str(value).replace(".", "", 1).isdigit() else value
        for key, value in values.items()
    }
