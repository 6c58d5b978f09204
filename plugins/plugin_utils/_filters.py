"""What the filters share: a topology from a template's value, and errors that Ansible shows as they are."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar, cast

from ansible.errors import AnsibleFilterError

from ..module_utils._core.compiler import compile_topology
from ..module_utils._core.errors import Failure
from ..module_utils._core.servers.rendering import Rendering
from ._variables import plain, structured

Filter = TypeVar("Filter", bound=Callable[..., Any])

_latest: list[Any] = []


def reporting(function: Filter) -> Filter:
    @functools.wraps(function)
    def wrapped(*arguments: Any, **options: Any) -> Any:
        try:
            return function(*arguments, **options)
        except Failure as failure:
            raise AnsibleFilterError(str(failure)) from None

    return cast(Filter, wrapped)


def rendering_of(context: Any, topology: Any) -> Rendering:
    """Fleets take their members from the template's `groups`. Versions are the sites' own `version` keys."""
    declared = structured(plain(topology, "nats_topology"), "nats_topology")
    sites = declared.get("sites") if isinstance(declared, Mapping) else None
    has_fleet = isinstance(sites, Mapping) and any(
        isinstance(site, Mapping) and "each" in site for site in sites.values()
    )
    groups = plain(context.get("groups") or {}, "groups") if has_fleet else {}
    site_names = _site_names(context.get("hostvars") or {}, groups.get("all", ()))
    # A template calls several filters on one topology.
    if _latest and _latest[0] == (declared, groups, site_names):
        return cast(Rendering, _latest[1])

    def hosts_of(patterns: Sequence[str]) -> list[str]:
        return [host for pattern in patterns for host in groups.get(pattern, [pattern])]

    rendering = Rendering(compile_topology(declared, hosts_of, site_name_of=lambda host: site_names.get(host, "")))
    _latest[:] = [(declared, groups, site_names), rendering]
    return rendering


def _site_names(hostvars: Mapping[str, Any], hosts: Sequence[str]) -> dict[str, str]:
    return {host: str(hostvars[host].get("nats_site_name") or "") for host in hosts if host in hostvars}
