"""The generated part of every site's config: grants and flags, once versions are known."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

from ..base.errors import Failure, Problems, suggest
from ..base.gc_pause import collector_paused
from ..nats.schema import JSON
from ..topology.model import Site, Topology, Wiring
from ..topology.objects import Place
from . import import_checks, version_checks
from .compiler import blocks_for, in_order
from .expand import old_leaves
from .flags import Flags, ServerVersions, declared_nodes, oldest


class Rendering:
    """`retained_links` are links that keep their grants although the topology no longer has them in this form."""

    @collector_paused()
    def __init__(
        self,
        topology: Topology,
        nodes: ServerVersions | None = None,
        retained_links: Iterable[Wiring] = (),
        recorded: Mapping[tuple[object, ...], Wiring] | None = None,
        recorded_old_leaves: Collection[str] = (),
    ) -> None:
        self.topology, self.nodes = topology, nodes or declared_nodes(topology)
        kept = list(retained_links)
        links = sorted([*topology.wirings, *kept], key=in_order)
        self.flags = Flags(topology, links, self.nodes)
        narrowed = {link.target.site for link in (recorded or {}).values() if link.narrow_reply}
        narrow = {site: self.flags.narrows_replies(site, site in narrowed) for site in {w.target.site for w in links}}
        self.links = [
            link if link.narrow_reply == narrow[link.target.site] else link._replace(narrow_reply=not link.narrow_reply)
            for link in links
        ]
        eldest = {site: oldest(members) for site, members in self.nodes.items()}
        versions = {site: node.version for site, node in eldest.items() if node}
        self.old_leaves = old_leaves(topology, versions, recorded_old_leaves)
        self.blocks = blocks_for(topology, self.links, self.old_leaves)
        problems = Problems()
        if kept:
            import_checks.check(topology, self.blocks, problems)
        version_checks.check(topology, self.nodes, problems, self.blocks)
        problems.raise_any()

        self.leaves: dict[str, list[Site]] = defaultdict(list)
        for site in topology.sites.values():
            if site.hub and not site.retired:
                self.leaves[site.hub].append(site)
        self.links_through: dict[str, list[Wiring]] = defaultdict(list)
        for link in self.links:
            for name in topology.routes.sites_on(link):
                self.links_through[name].append(link)

    def site(self, name: str) -> Site:
        sites = self.topology.sites
        if name in self.topology.fleets:
            raise Failure(f"{name} is a fleet. Name one of its members, which are called after their hosts.")
        if name not in sites:
            raise Failure(f"there is no site '{name}'.{suggest(name, sites)}")
        return sites[name]

    def account_blocks(self, site: Site) -> dict[str, JSON]:
        """Each account's exports and imports, the user's own first."""
        result: dict[str, JSON] = {}
        for account, settings in sorted(site.accounts.items()):
            ours = self.blocks.account(Place(site.name, account))
            lists = {key: [*settings.get(key, ()), *ours.get(key, ())] for key in ("exports", "imports")}
            result[account] = {key: entries for key, entries in lists.items() if entries}
        return result

    def leaf_connections(self, hub: Site) -> list[tuple[Place, str]]:
        """Each leaf account that connects to this hub, with the hub account that it joins."""
        return [
            (Place(leaf.name, local), remote)
            for leaf in self.leaves[hub.name]
            for local, remote in sorted(leaf.bindings.items())
        ]

    def declared_flags(self, site: Site) -> dict[str, bool]:
        """Flags without asking any server, which takes the version of the site and of all that copy from it."""
        unknown = [node.name for node in self.flags.reading_nodes(site.name) if not node.version]
        if not site.version or (unknown and site.subject_format == "v2"):
            name = site.name if not site.version else unknown[0].removeprefix("site ")
            raise Failure(
                f"{self.topology.sites[name].path}.version: flags depend on the server's version, and no server is "
                'asked here. Add the oldest version at this site, such as version: "2.14.6".'
            )
        return self.flags.of(site.name, self.nodes[site.name][0])
