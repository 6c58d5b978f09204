"""Wire what an app uses in other accounts, and refuse crossings that would store a message twice."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import permutations

from ..accounts.model import Import
from ..base import graphs
from ..base.errors import Problems
from ..nats import subjects
from . import derived_names
from .app_entries import Declared, Entries
from .applications import RESERVED_ROOTS, Applications
from .apps import App, Use
from .links import route_or_problem
from .model import Wiring
from .objects import Address, Place
from .routes import Routes


class Crossings:
    def __init__(
        self, declared: Declared, entries: Entries, applications: Applications, routes: Routes, problems: Problems
    ) -> None:
        self._declared, self._entries, self._applications = declared, entries, applications
        self._routes, self._problems = routes, problems
        self._mirror_prefixes = {
            (link.origin, link.copy.place): link.wiring.api_prefix
            for link in declared.links
            if link.mirror and not link.standby
        }

    def wired(self, app: App) -> App:
        """Return the app with the API prefix of each of its uses, and with the wirings that those need."""
        uses = []
        wirings: list[Wiring] = []
        for use in app.uses:
            if route := route_or_problem(self._routes, use.stream.place, app.place, use.path, self._problems):
                prefix = self._routes.api_prefixes(route)[-1]
                if use.intent.startswith("writes "):
                    # A client that writes through its local mirror takes the prefix from that mirror.
                    prefix = self._mirror_prefixes.get((use.stream, app.place), prefix)
                use = use._replace(api_prefix=prefix)
                wirings += self._wirings(app, use)
            uses.append(use)
        if app.home != app.place:
            wirings = [wiring._replace(inbox=app.inbox_prefix) for wiring in wirings]
        return replace(app, uses=tuple(uses), wirings=tuple(dict.fromkeys(wirings)))

    def _wirings(self, app: App, use: Use) -> Iterator[Wiring]:
        wiring = Wiring("", use.stream, Address(*app.place, ""), use.api_prefix, "*", "", str(use.stream))
        if use.operation in ("pull", "push"):
            yield from self._applications.of_consumer(self._entries.consumer_of(use), [str(app.place)], True)
        elif use.operation == "call":
            yield from self._applications.of_call(use.name, self._declared.services[use.name], use.stream, app.place)
        elif use.operation == "write_keys":
            yield wiring._replace(kind="writer")
        elif use.operation in ("publish", "write_objects"):
            self._refuse_passing_a_standby(app, use)
            yield from self._publishers(use, wiring._replace(kind="publisher", api_prefix=""))
            if use.operation == "write_objects":
                yield wiring._replace(kind="purger")
        else:
            inbox = derived_names.inbox_prefix(app.place) if app.home == app.place else app.inbox_prefix
            yield wiring._replace(kind="browse", deliver=f"{inbox}.>")
            if "js" in app.clients:
                account = use.stream._replace(name="")
                yield wiring._replace(kind="account_info", origin=account, owner=str(account.place))

    def _publishers(self, use: Use, wiring: Wiring) -> Iterator[Wiring]:
        """The stream's own subjects cross, whatever `only` says. Imports that overlap would each deliver a message."""
        for subject in self._entries.subjects_taken_by(self._declared.streams[use.stream]):
            if use.operation == "write_objects" or subjects.any_overlap([subject], use.subjects):
                if use.operation == "publish" and subject.partition(".")[0] in RESERVED_ROOTS:
                    self._problems.add(
                        use.path,
                        f"a grant of {subject} would also pass the server's own traffic. Begin the stream's subjects "
                        f"with a word of your own, or put the app into {use.stream.place}.",
                    )
                for boundary in (boundary for boundary in self._routes.of(wiring) if not boundary.leaf):
                    self._check_own_imports(wiring._replace(deliver=subject), boundary.copy_side, use.path)
                yield wiring._replace(deliver=subject)

    def _refuse_passing_a_standby(self, app: App, use: Use) -> None:
        """Refuse a way that leads through one end of a standby link, and up a leaf connection to the other.

        That connection's permissions are in the upper end's config. If it fails and comes back, it still lets the
        subjects through, and stores what the new primary stores. Both directions count, so that no failover is refused.
        """
        for end, other in permutations(self._entries.standby_ends(use.stream), 2):
            passed = {boundary.copy_side for boundary in self._routes.between(end.place, app.place) or ()}
            if other.place in passed and other.site not in self._routes.ancestry(end.site):
                self._problems.add(
                    use.path,
                    f"its publishes would pass through {other.place}, which holds the other end of a standby link. "
                    f"After a failover, both ends could store them. Put the app into {other.place}, or let it publish "
                    "to a stream of its own account, and copy that with a link.",
                )

    def _check_own_imports(self, wiring: Wiring, place: Place, path: str) -> None:
        site = self._declared.sites.by_name[place.site]
        for item in filter(None, map(Import.from_config, site.accounts[place.account].get("imports", ()))):
            is_partial = subjects.overlaps(item.local, wiring.deliver) and not subjects.covers(
                item.local, wiring.deliver
            )
            if item.kind == "service" and is_partial:
                self._problems.add(
                    path,
                    f"{site.path}.accounts.{place.account} imports {item.local} itself, which overlaps "
                    f"{wiring.deliver}, so some messages would be stored twice. Remove that import.",
                )

    def without_cycles(self, apps: Iterable[App]) -> list[App]:
        """Leave `$JS.API.INFO` out where accounts would import it from each other, which the server refuses."""
        every = list(apps)
        asking = {wiring for app in every for wiring in app.wirings if wiring.kind == "account_info"}
        imports = {wiring: [step.sides for step in self._routes.of(wiring) if not step.leaf] for wiring in asking}
        ring_of = graphs.components(sides for steps in imports.values() for sides in steps)
        circular = {wiring for wiring, steps in imports.items() if any(ring_of[a] == ring_of[b] for a, b in steps)}
        for index, app in enumerate(every):
            if dropped := [wiring for wiring in app.wirings if wiring in circular]:
                every[index] = replace(app, wirings=tuple(one for one in app.wirings if one not in circular))
                self._problems.warn(
                    f"{app.path}.clients",
                    f"apps of {app.place.account} and {dropped[0].origin.account} read from each other's account, and "
                    "two accounts cannot both import $JS.API.INFO. Set checkAPI: false in a JavaScript client. If "
                    "this app has none, leave js out here.",
                )
        return every
