"""What the filters share: a topology from a template's value, and errors that Ansible shows as they are."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar, cast

from ansible.errors import AnsibleFilterError
from ansible.inventory.manager import InventoryManager
from ansible.parsing.dataloader import DataLoader

from ..module_utils._core.base.errors import Failure
from ..module_utils._core.grants.compiler import compile_topology
from ..module_utils._core.grants.rendering import Rendering
from ..module_utils._core.topology.sites import HostsOf
from ._variable_reader import is_plain_name
from ._variables import plain, structured

Filter = TypeVar("Filter", bound=Callable[..., Any])

# The arguments and the result of the last rendering. A template usually calls several filters on one topology.
_latest: list[Any] = []


def reporting(function: Filter) -> Filter:
    """Have a filter raise its Failure as an error that Ansible prints without a traceback."""

    @functools.wraps(function)
    def wrapped(*arguments: Any, **options: Any) -> Any:
        try:
            return function(*arguments, **options)
        except Failure as failure:
            raise AnsibleFilterError(str(failure)) from None

    return cast(Filter, wrapped)


def rendering_of(context: Any, topology: Any) -> Rendering:
    """Compile a topology that a template has passed to a filter.

    Fleets take their members from the template's `groups`. Versions come from the sites' `version` keys.
    """
    declared = structured(plain(topology, "nats_topology"), "nats_topology")
    sites = declared.get("sites") if isinstance(declared, Mapping) else None
    has_fleet = isinstance(sites, Mapping) and any(
        isinstance(site, Mapping) and "each" in site for site in sites.values()
    )
    groups = plain(context.get("groups") or {}, "groups") if has_fleet else {}
    site_names = _site_names(context.get("hostvars") or {}, groups.get("all", ()))
    if _latest and _latest[0] == (declared, groups, site_names):
        return cast(Rendering, _latest[1])

    hosts_of = _matcher(groups)
    rendering = Rendering(compile_topology(declared, hosts_of, site_name_of=lambda host: site_names.get(host, "")))
    _latest[:] = [(declared, groups, site_names), rendering]
    return rendering


def _site_names(hostvars: Mapping[str, Any], hosts: Sequence[str]) -> dict[str, str]:
    return {host: str(hostvars[host].get("nats_site_name") or "") for host in hosts if host in hostvars}


def _matcher(groups: Mapping[str, Sequence[str]]) -> HostsOf:
    """Make a function that matches host patterns against a template's `groups`, as Ansible would.

    A plain name that is not a group stands for a host.
    """
    inventory = InventoryManager(DataLoader(), parse=False)
    for group, hosts in groups.items():
        inventory.add_group(group)
        for host in hosts:
            inventory.add_host(host, group)
    inventory.reconcile_inventory()

    def hosts_of(patterns: Sequence[str]) -> list[str]:
        if all(map(is_plain_name, patterns)) or not groups:
            return [host for name in patterns for host in groups.get(name, [name])]
        return sorted(str.__str__(host.name) for host in inventory.get_hosts(list(patterns)))

    return hosts_of
