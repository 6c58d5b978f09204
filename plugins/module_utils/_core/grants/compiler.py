"""From a declared topology to its links and grants."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

from ..base.errors import Problems
from ..base.gc_pause import collector_paused
from ..topology.load import load
from ..topology.model import Topology, Wiring
from ..topology.routes import Routes
from ..topology.sites import HostsOf, SiteNameOf
from . import double_calls, import_checks
from .blocks import Blocks
from .expand import Grants

# A rendering mostly asks for the very blocks that its topology was checked with.
_LAST_BLOCKS: WeakKeyDictionary[Routes, tuple[object, Blocks]] = WeakKeyDictionary()


def compile_topology(
    declared: Any,
    hosts_of: HostsOf = list,
    remembered: Mapping[str, Iterable[str]] | None = None,
    site_name_of: SiteNameOf | None = None,
) -> Topology:
    """Check all that does not depend on server versions, and raise every mistake together."""
    problems = Problems()
    with collector_paused():
        topology = load(declared, hosts_of, remembered or {}, problems, site_name_of)
        import_checks.check(topology, blocks_for(topology, topology.wirings), problems)
        double_calls.check(topology, problems)
    problems.raise_any()
    return replace(topology, warnings=problems.warnings)


def blocks_for(topology: Topology, links: Iterable[Wiring], old_leaves: Collection[str] = ()) -> Blocks:
    """The config entries for these links, in the order of their names, and for the topology's applications."""
    asked = [*sorted(links, key=in_order), *topology.applications], set(old_leaves)
    last_asked, blocks = _LAST_BLOCKS.get(topology.routes, (None, None))
    if blocks is None or asked != last_asked:
        grants = Grants(topology, old_leaves)
        with collector_paused():
            blocks = Blocks(topology, (grant for wiring in asked[0] for grant in grants.of(wiring)))
        _LAST_BLOCKS[topology.routes] = asked, blocks
    return blocks


def in_order(link: Wiring) -> tuple[object, ...]:
    return link.owner, link.origin, link.target
