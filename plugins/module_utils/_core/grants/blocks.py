"""Gather grants into each account's exports and imports, and each leaf's permissions."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from ..accounts.model import Account, Export, Import
from ..accounts.permissions import DENY_ALL
from ..base.errors import listing
from ..conf.emit import Commented
from ..nats.schema import JSON
from ..nats.subject_table import LINK_KINDS
from ..nats.subjects import SubjectIndex
from ..topology.model import Site, Topology
from ..topology.objects import Place
from .expand import Grant


class Blocks:
    """Entries keep the order of their grants, which the compiler sorts by link name."""

    def __init__(self, topology: Topology, grants: Iterable[Grant]) -> None:
        self._sites = topology.sites
        self.imports: dict[Place, dict[Import, list[Grant]]] = defaultdict(dict)
        self.exports: dict[Place, dict[Export, list[Grant]]] = defaultdict(dict)
        # The grants that need no entry of ours, by the import of the user's own that carries them.
        self.carried: dict[Place, dict[Import, list[Grant]]] = defaultdict(lambda: defaultdict(list))
        self._allowed: dict[tuple[Place, str], dict[str, list[Grant]]] = defaultdict(dict)
        for grant in grants:
            origin_side, copy_side, leaf = grant.boundary
            if leaf:
                self._allowed[leaf, grant.leaf_direction].setdefault(grant.subject, []).append(grant)
            else:
                entry = Import(grant.need.export, origin_side.account, grant.subject, grant.copy_side_subject)
                self.imports[copy_side].setdefault(entry, []).append(grant)
        for place, imports in self.imports.items():
            self._absorb(place, imports)
        self._export_what_is_imported()

    def own_imports(self, place: Place) -> list[Import]:
        declared = self._sites[place.site].accounts[place.account].get("imports", ())
        return [entry for entry in map(Import.from_config, declared) if entry]

    def accounts(self, site: Site) -> list[Account]:
        """The site's accounts as its server will load them, with the user's own entries first."""
        accounts = []
        for name, settings in site.accounts.items():
            place = Place(site.name, name)
            own_exports = filter(None, map(Export.from_config, settings.get("exports", ())))
            exports = (*own_exports, *self.exports.get(place, ()))
            imports = (*self.own_imports(place), *self.imports.get(place, ()))
            accounts.append(Account(name, exports=exports, imports=imports))
        return accounts

    def account(self, place: Place) -> dict[str, list[Commented]]:
        """The config entries that links and readers need, without the user's own."""
        exports = [_noted(entry.as_config(), needed) for entry, needed in self.exports.get(place, {}).items()]
        imports = [_noted(entry.as_config(), needed) for entry, needed in self.imports.get(place, {}).items()]
        return {key: entries for key, entries in (("exports", exports), ("imports", imports)) if entries}

    def allowed(self, leaf: Place, direction: str) -> list[Commented]:
        own = self._sites[leaf.site].allow.get(direction, ())
        entries = {
            subject: _noted(subject, needed) for subject, needed in self._allowed.get((leaf, direction), {}).items()
        }
        for subject in own:
            entries.setdefault(subject, Commented(subject, "leaf_of.allow"))
        return list(entries.values())

    def permissions(self, leaf: Place) -> JSON:
        """An empty allow list, or a missing direction, would allow everything; so nothing is a deny of all."""
        lists = {direction: self.allowed(leaf, direction) for direction in ("publish", "subscribe")}
        return {direction: {"allow": allow} if allow else dict(DENY_ALL) for direction, allow in lists.items()}

    def _absorb(self, place: Place, imports: dict[Import, list[Grant]]) -> None:
        """Drop imports that a wider one carries: the server would deliver their messages twice."""
        own, rivals = self.own_imports(place), _of_shared_origins(imports)
        index = SubjectIndex((entry.subject, entry) for entry in [*own, *rivals])
        for entry in list(imports) if own else rivals:
            wider = [other for other in index.covering(entry.subject) if other != entry and other.carries(entry)]
            if carrier := next((other for other in (entry, *wider) if other in own), None):
                self.carried[place][carrier] += imports.pop(entry)
            elif wider:
                imports[next(other for other in wider if other in imports)] += imports.pop(entry)

    def _export_what_is_imported(self) -> None:
        wanted: dict[tuple[Place, str, str], dict[str, list[Grant]]] = defaultdict(dict)
        for place, imports in self.imports.items():
            for entry, needed in imports.items():
                by_importer = wanted[Place(place.site, entry.account), entry.kind, entry.subject]
                by_importer.setdefault(place.account, []).extend(needed)
        for (exporter, kind, subject), by_importer in wanted.items():
            grants = [grant for needed in by_importer.values() for grant in needed]
            many_replies = any(grant.need.many_replies for grant in grants)
            self.exports[exporter][Export(kind, subject, tuple(sorted(by_importer)), 0, many_replies)] = grants


def _of_shared_origins(imports: dict[Import, list[Grant]]) -> list[Import]:
    """The imports of ours of which one may carry another.

    Each service subject of a link names its origin. So those of the only link from a stream of that name cannot meet
    another's, unless an application has wider ones.
    """
    wirings = {grant.wiring for needed in imports.values() for grant in needed}
    if any(wiring.kind not in LINK_KINDS for wiring in wirings):
        return list(imports)
    links_from = Counter(wiring.origin.name for wiring in wirings)
    return [
        entry
        for entry, needed in imports.items()
        if entry.kind == "stream" or links_from[needed[0].wiring.origin.name] > 1
    ]


def _noted(value: Any, grants: list[Grant]) -> Commented:
    if len(grants) == 1:
        return Commented(value, grants[0].needed_by)
    return Commented(value, listing(dict.fromkeys(grant.needed_by for grant in grants)))
