"""Ask sites whether their imports let several answers to one call through."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from .._client.dispatch import Dispatcher
from .._client.service_entries import ServiceEntries
from .._client.system import WhoAmI
from .._core.grants.expand import Grant
from .._core.topology.model import Topology
from .._core.topology.objects import Place
from .._core.verify import many_answers


def passing_many_answers(
    topology: Topology, dispatcher: Dispatcher, grants: Iterable[Grant]
) -> dict[Grant, bool | None]:
    """Tell for each grant that needs several answers to one call whether its import lets them through.

    The result is None where that cannot be seen, since only the system account sees exports. Grants across a leaf
    connection are left out, because a leaf connection does not count answers.
    """
    needing_many = [
        grant for grant in grants if grant.wiring.many_answers and grant.need.many_replies and not grant.boundary.leaf
    ]
    sides = {side for grant in needing_many for side in grant.boundary.sides}
    visible = [side for side in sorted(sides) if topology.sites[side.site].system in dispatcher.endpoints]
    names = _names_on_servers(topology, dispatcher, visible)
    accounts: dict[str, list[str]] = defaultdict(list)
    for place, name in names.items():
        accounts[place.site].append(name)
    sites = [topology.sites[name] for name in accounts]
    loaded = dispatcher.each(
        {site.system: ServiceEntries(tuple(accounts[site.name]), site.known_nodes) for site in sites}
    )

    def passes(grant: Grant) -> bool | None:
        exporter, importer = grant.boundary.sides
        nodes = loaded.get(topology.sites[exporter.site].system)
        if exporter not in names or importer not in names or not isinstance(nodes, list):
            return None
        return many_answers.pass_the_import(grant.subject, names[exporter], names[importer], nodes)

    return {grant: passes(grant) for grant in needing_many}


def _names_on_servers(topology: Topology, dispatcher: Dispatcher, places: list[Place]) -> dict[Place, str]:
    """Return the name by which the servers know each account.

    A server in operator mode knows an account by its key, which a login to that account can ask for.
    """
    names = {place: place.account for place in places if not topology.sites[place.site].has_operator}
    keys = dispatcher.each({place: WhoAmI() for place in places if place not in names and dispatcher.can_ask(place)})
    names.update({place: key for place, key in keys.items() if isinstance(key, str) and key})
    return names
