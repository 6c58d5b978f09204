"""Refuse imports that the server would not load, or would load only sometimes.

`nats-server -t` cannot be trusted with this: its search for cycles depends on the order of a Go map.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from . import subjects
from .blocks import Blocks, Import
from .errors import Problems, listing, suggest
from .needs import LINK_KINDS
from .objects import Place
from .subjects import SubjectIndex
from .topology.model import Site, Topology


def check(topology: Topology, blocks: Blocks, problems: Problems) -> None:
    for site in topology.sites.values():
        if not site.servers:
            graph = _Graph(site, blocks, problems)
            graph.check_own_imports()
            graph.check_cycles()


def shared_services(site: Site, blocks: Blocks) -> Iterator[tuple[str, Place, Import, Import]]:
    """Each service subject that one account imports from two, with the path to blame."""
    for account in site.accounts:
        place = Place(site.name, account)
        first: dict[str, Import] = {}
        for entry in [*blocks.own_imports(place), *blocks.imports.get(place, ())]:
            if entry.kind == "service" and first.setdefault(entry.local, entry).exporter != entry.exporter:
                yield _path(site, blocks, account, entry), place, first[entry.local], entry


def _path(site: Site, blocks: Blocks, account: str, entry: Import) -> str:
    grants = blocks.imports.get(Place(site.name, account), {}).get(entry)
    if not grants:
        return f"{site.path}.accounts.{account}.imports"
    return f"links.{grants[0].wiring.owner}" if grants[0].wiring.kind in LINK_KINDS else grants[0].needed_by


class _Graph:
    def __init__(self, site: Site, blocks: Blocks, problems: Problems) -> None:
        self._site, self._blocks, self._problems = site, blocks, problems
        self._services: dict[str, list[Import]] = {}
        for account in site.accounts:
            place = Place(site.name, account)
            entries = [*blocks.own_imports(place), *blocks.imports.get(place, ())]
            if services := [entry for entry in entries if entry.kind == "service"]:
                self._services[account] = services
        self._indexes: dict[str, SubjectIndex[Import]] = {}

    def check_own_imports(self) -> None:
        site, add = self._site, self._problems.add
        for account, settings in site.accounts.items():
            path = f"{site.path}.accounts.{account}"
            for index, export in enumerate(settings.get("exports", ())):
                if export.get("accounts") == []:
                    add(f"{path}.exports[{index}].accounts", "an empty list makes the export public. Name accounts.")
            seen: dict[Import, int] = defaultdict(int)
            for index, declared in enumerate(settings.get("imports", ())):
                entry, place = Import.from_config(declared), f"{path}.imports[{index}]"
                if entry is None:
                    add(place, "expected {service: {account: ..., subject: ...}}, or the same with stream.")
                elif entry.exporter not in (*site.accounts, site.system_account):
                    add(place, f"there is no account '{entry.exporter}'.{suggest(entry.exporter, site.accounts)}")
                elif seen[entry]:
                    add(place, "this import is listed twice, which the server refuses. Remove one.")
                else:
                    seen[entry] += 1
                    self._check_lockout(account, entry, place)

    def _check_lockout(self, account: str, entry: Import, path: str) -> None:
        """A restricted export hides a public or wider one from every account that it does not list."""
        own = self._site.accounts.get(entry.exporter, {}).get("exports", ())
        ours = self._blocks.exports.get(Place(self._site.name, entry.exporter), {})
        exact = [export for export in own if export.get(entry.kind) == entry.subject]
        if any(account in export.get("accounts", ()) for export in exact):
            return
        for (kind, subject), export in ours.items():
            hides = subject == entry.subject or (not exact and subjects.covers(subject, entry.subject))
            if kind == entry.kind and hides and account not in export.importers:
                self._problems.add(
                    path,
                    f"{export.grants[0].needed_by} needs a restricted export of {subject}, which would lock this "
                    f"import out. Give {entry.exporter} an export of exactly {entry.subject} "
                    f"with accounts: [{account}].",
                )

    def check_cycles(self) -> None:
        for account, entries in self._services.items():
            for entry in entries:
                if entry.exporter in self._services:
                    self._follow(entry.local, [(account, entry)], {account})

    def _follow(self, subject: str, trail: list[tuple[str, Import]], passed: set[str]) -> bool:
        """Walk as the server does: it calls it a cycle whenever it meets an account again that it has left before."""
        account = trail[-1][1].exporter
        if account in passed:
            self._refuse(trail, passed)
            return False
        if account not in self._indexes:
            self._indexes[account] = SubjectIndex((entry.subject, entry) for entry in self._services.get(account, ()))
        for entry in self._indexes[account].overlapping(subject):
            passed.add(account)
            narrowed = entry.local if subjects.covers(subject, entry.local) else subject
            if not self._follow(narrowed, [*trail, (account, entry)], passed):
                return False
        return True

    def _refuse(self, trail: list[tuple[str, Import]], accounts: set[str]) -> None:
        paths = sorted({_path(self._site, self._blocks, *step) for step in trail})
        self._problems.add(
            paths[0],
            f"the imports for {listing(paths)} overlap between the accounts {listing(sorted(accounts))}, and the "
            "server takes that for an import cycle. This happens where origins share a name. Give each of these links "
            "consumer: durable (each reader's consumer its own name), or rename a stream.",
        )
