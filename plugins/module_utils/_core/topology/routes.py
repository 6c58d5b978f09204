"""Find the boundaries between two accounts, and the API prefix on each side of them."""

from __future__ import annotations

from collections.abc import Mapping

from ..nats.subject_table import API
from . import derived_names
from .model import Boundary, Route, Site, Wiring
from .objects import Place


class Routes:
    def __init__(self, sites: Mapping[str, Site]) -> None:
        self._sites = sites
        self._known: dict[tuple[Place, Place], Route | None] = {}

    def between(self, origin: Place, target: Place) -> Route | None:
        """The route with the fewest account boundaries, or None if no leaves join the two sites."""
        if (origin, target) not in self._known:
            self._known[origin, target] = self._find(origin, target)
        return self._known[origin, target]

    def of(self, wiring: Wiring) -> Route:
        """The route of a link or reader, which is empty within one account or if there is none."""
        return self.between(wiring.origin.place, wiring.target.place) or ()

    def sites_on(self, wiring: Wiring) -> set[str]:
        return {side.site for boundary in self.of(wiring) for side in boundary.sides}

    def api_prefixes(self, route: Route, final: str = "") -> list[str]:
        """The prefix in the origin's account and after each boundary. `final` replaces the last import's."""
        prefixes = [API]
        imports = [boundary for boundary in route if not boundary.leaf]
        for boundary in route:
            if not boundary.leaf:
                derived = derived_names.import_prefix(route[0].origin_side, route[-1].copy_side)
                prefixes.append(final if final and boundary is imports[-1] else derived)
            elif prefixes[-1] == API:
                prefixes.append(derived_names.domain_prefix(self._sites[boundary.origin_side.site].domain))
            else:
                prefixes.append(prefixes[-1])
        return prefixes

    def _find(self, origin: Place, target: Place) -> Route | None:
        if any(end.account not in getattr(self._sites.get(end.site), "accounts", ()) for end in (origin, target)):
            return None
        up, down = self.ancestry(origin.site), self.ancestry(target.site)
        meeting = next((site for site in up if site in down), None)
        if meeting is None:
            return None
        best: dict[Place, Route] = {origin: ()}
        for site in up[: up.index(meeting)]:
            best = _cross(best, [Boundary(leaf, hub, leaf) for leaf, hub in self._connections(site)])
        for site in reversed(down[: down.index(meeting)]):
            best = _cross(best, [Boundary(hub, leaf, leaf) for leaf, hub in self._connections(site)])
        return _reach(best, target) if best else None

    def ancestry(self, site: str) -> list[str]:
        """The site, its hub, and that hub's hub."""
        chain = [site]
        while (hub := self._sites[chain[-1]].hub) in self._sites and hub not in chain:
            chain.append(hub)
        return chain

    def _connections(self, name: str) -> list[tuple[Place, Place]]:
        site = self._sites[name]
        return [(Place(name, local), Place(site.hub, remote)) for local, remote in site.bindings.items()]


def _cross(best: dict[Place, Route], choices: list[Boundary]) -> dict[Place, Route]:
    return {choice.copy_side: (*_reach(best, choice.origin_side), choice) for choice in choices if best}


def _reach(best: dict[Place, Route], place: Place) -> Route:
    routes = (route if end == place else (*route, Boundary(end, place)) for end, route in best.items())
    # Ties go by name, so that the order of a YAML map never changes a route.
    return min(routes, key=lambda route: (len(route), [boundary.sides for boundary in route]))
