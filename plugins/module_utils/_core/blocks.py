"""Gather grants into each account's exports and imports, and each leaf's permissions."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from . import subjects
from .conf.emit import Noted
from .errors import listing
from .grants import Grant
from .objects import Place
from .shapes import JSON
from .subjects import SubjectIndex
from .topology.model import Topology


class Import(NamedTuple):
    """`kind` is service or stream. `subject` is the exporter's, and `local` is what the importer uses."""

    kind: str
    exporter: str
    subject: str
    local: str

    @classmethod
    def from_config(cls, entry: Mapping[str, Any]) -> Import | None:
        kind = "service" if "service" in entry else "stream"
        source = entry.get(kind)
        if not isinstance(source, Mapping) or not all(isinstance(source.get(k), str) for k in ("account", "subject")):
            return None
        prefix = f"{entry['prefix']}." if kind == "stream" and entry.get("prefix") else ""
        return cls(kind, source["account"], source["subject"], str(entry.get("to") or prefix + source["subject"]))

    def as_config(self) -> JSON:
        renamed = {"to": self.local} if self.local != self.subject else {}
        return {self.kind: {"account": self.exporter, "subject": self.subject}, **renamed}

    def carries(self, other: Import) -> bool:
        """Whether this import already does all that the other would."""
        return (
            self[:2] == other[:2]
            and subjects.covers(self.subject, other.subject)
            and subjects.translate(other.subject, self.subject, self.local) == other.local
        )


@dataclass
class Export:
    importers: set[str] = field(default_factory=set)
    grants: list[Grant] = field(default_factory=list)


class Blocks:
    """Entries keep the order of their grants, which the compiler sorts by link name."""

    def __init__(self, topology: Topology, grants: Iterable[Grant]) -> None:
        self._sites = topology.sites
        self.imports: dict[Place, dict[Import, list[Grant]]] = defaultdict(dict)
        self.exports: dict[Place, dict[tuple[str, str], Export]] = defaultdict(dict)
        self._allowed: dict[tuple[Place, str], dict[str, list[Grant]]] = defaultdict(dict)
        for grant in grants:
            near, far, leaf = grant.boundary
            if leaf:
                self._allowed[leaf, grant.leaf_direction].setdefault(grant.subject, []).append(grant)
            else:
                entry = Import(grant.need.export, near.account, grant.subject, grant.far_subject)
                self.imports[far].setdefault(entry, []).append(grant)
        for place, imports in self.imports.items():
            self._absorb(place, imports)
            for entry, needed in imports.items():
                export = self.exports[Place(place.site, entry.exporter)].setdefault(
                    (entry.kind, entry.subject), Export()
                )
                export.importers.add(place.account)
                export.grants += needed

    def own_imports(self, place: Place) -> list[Import]:
        declared = self._sites[place.site].accounts[place.account].get("imports", ())
        return [entry for entry in map(Import.from_config, declared) if entry]

    def account(self, place: Place) -> dict[str, list[Noted]]:
        """The exports and imports that links and readers need, without the user's own."""
        exports = []
        for (kind, subject), export in self.exports.get(place, {}).items():
            many = {"response": "stream"} if any(grant.need.many_replies for grant in export.grants) else {}
            exports.append(_noted({kind: subject, "accounts": sorted(export.importers), **many}, export.grants))
        imports = [_noted(entry.as_config(), needed) for entry, needed in self.imports.get(place, {}).items()]
        return {key: entries for key, entries in (("exports", exports), ("imports", imports)) if entries}

    def allowed(self, leaf: Place, direction: str) -> list[Noted]:
        own = self._sites[leaf.site].allow.get(direction, ())
        entries = {
            subject: _noted(subject, needed) for subject, needed in self._allowed.get((leaf, direction), {}).items()
        }
        for subject in own:
            entries.setdefault(subject, Noted(subject, "leaf_of.allow"))
        return list(entries.values())

    def permissions(self, leaf: Place) -> JSON:
        """An empty allow list, or a missing direction, would allow everything; so nothing is a deny of all."""
        lists = {direction: self.allowed(leaf, direction) for direction in ("publish", "subscribe")}
        return {direction: {"allow": allow} if allow else {"deny": [">"]} for direction, allow in lists.items()}

    def _absorb(self, place: Place, imports: dict[Import, list[Grant]]) -> None:
        """Drop imports that a wider one carries: the server would deliver their messages twice."""
        own = self.own_imports(place)
        index = SubjectIndex((entry.subject, entry) for entry in [*own, *imports])
        for entry in list(imports):
            wider = [other for other in index.covering(entry.subject) if other != entry and other.carries(entry)]
            if entry in own or any(other in own for other in wider):
                del imports[entry]
            elif wider:
                imports[next(other for other in wider if other in imports)] += imports.pop(entry)


def _noted(value: Any, grants: list[Grant]) -> Noted:
    return Noted(value, listing(dict.fromkeys(grant.needed_by for grant in grants)))
