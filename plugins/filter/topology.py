# Copyright (c) The leafwright.nats contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

"""The generated blocks as data, for people who keep their own templates."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from jinja2 import pass_context

from ..module_utils._core.base.errors import Failure, suggest
from ..module_utils._core.conf.emit import emit, inline, without_notes
from ..module_utils._core.grants.app_permissions import permission_block
from ..module_utils._core.grants.expand import Grants
from ..module_utils._core.nats.schema import JSON
from ..module_utils._core.topology.objects import Place
from ..plugin_utils._filters import rendering_of, reporting
from ..plugin_utils._variables import plain, structured


def _one_of(choices: Mapping[str, Any], key: str, what: str) -> Any:
    if key not in choices:
        raise Failure(f"there is no {what} '{key}'.{suggest(key, choices)}")
    return choices[key]


@pass_context
@reporting
def account_blocks(context: Any, topology: Any, site: str, account: str | None = None) -> Any:
    rendering = rendering_of(context, topology)
    blocks = rendering.account_blocks(rendering.site(site))
    return without_notes(blocks if account is None else _one_of(blocks, account, "account"))


@pass_context
@reporting
def leaf_permissions(context: Any, topology: Any, leaf: str) -> Any:
    rendering = rendering_of(context, topology)
    site = rendering.site(leaf.partition("/")[0])
    places = [*(Place(site.name, account) for account in site.bindings), *dict(rendering.leaf_connections(site))]
    permissions = {str(place): rendering.blocks.permissions(place) for place in places}
    return without_notes(_one_of(permissions, leaf, "leaf account") if "/" in leaf else permissions)


@pass_context
@reporting
def app_permissions(context: Any, topology: Any, app: str, site: str | None = None) -> JSON:
    return permission_block(rendering_of(context, topology).topology.app(app, site))


@pass_context
@reporting
def feature_flags(context: Any, topology: Any, site: str, version: Any = None) -> dict[str, bool]:
    rendering = rendering_of(context, topology)
    if version is not None:
        declared = structured(plain(topology, "nats_topology"), "nats_topology")
        declared["sites"][rendering.site(site).fleet or site]["version"] = plain(version, "version")
        rendering = rendering_of(context, declared)
    return rendering.declared_flags(rendering.site(site))


@pass_context
@reporting
def link_grants(context: Any, topology: Any, link: str | None = None) -> list[JSON]:
    rendering = rendering_of(context, topology)
    if link is not None:
        _one_of(dict.fromkeys(one.name for one in rendering.topology.links), link, "link")
    grants = Grants(rendering.topology, rendering.old_leaves)
    return [
        {
            "link": wiring.owner,
            "from": str(wiring.origin),
            "to": str(wiring.target),
            "purpose": grant.need.purpose,
            "subject": grant.subject,
            "local_subject": grant.copy_side_subject,
            "boundary": "leaf" if grant.boundary.leaf else "account",
            "direction": "to_origin" if grant.need.toward_origin else "to_copy",
            "where": grant.where,
            "symptom": grant.need.symptom,
        }
        for wiring in rendering.links
        if link in (None, wiring.owner)
        for grant in grants.of(wiring)
    ]


@reporting
def to_conf(data: Any, indent: int = 0) -> str:
    value = plain(data, "to_conf")
    return emit(value, int(indent)) if isinstance(value, Mapping) else inline(value)


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        functions: list[Any] = [account_blocks, app_permissions, leaf_permissions, feature_flags, link_grants, to_conf]
        return {function.__name__: function for function in functions}
