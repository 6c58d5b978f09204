"""Wire the accounts whose clients read a consumer, a stream or a whole account from outside."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ..base.errors import Problems
from . import derived_names
from .links import route_or_problem
from .model import Wiring
from .objects import Address, Consumer
from .routes import Routes
from .sites import DeclaredSites


class Readers:
    def __init__(self, sites: DeclaredSites, routes: Routes, problems: Problems) -> None:
        self._sites, self._routes, self._problems = sites, routes, problems

    def of_consumer(self, consumer: Consumer, readers: Iterable[str], may_inspect: bool) -> Iterator[Wiring]:
        path, deliver = f"{consumer.path}.readers", consumer.config.get("deliver_subject", "")
        if readers and consumer.config.get("ack_policy") == "flow_control":
            self._problems.add(path, "a flow_control durable is read by a stream. Declare a link instead.")
        kinds = ["push" if deliver else "pull"]
        if consumer.config.get("flow_control"):
            kinds.append("push_flow_control")
        if may_inspect:
            kinds.append("inspect")
        for target, prefix in self._reach(consumer.stream, readers, path):
            for kind in kinds:
                yield Wiring(kind, consumer.stream, target, prefix, consumer.name, deliver, str(consumer))

    def of_all_consumers(self, origin: Address, readers: Iterable[str], path: str) -> Iterator[Wiring]:
        """Readers that create their own consumers: on one stream, or on any if the origin has no name."""
        kind, owner = ("stream", str(origin)) if origin.name else ("account", str(origin.place))
        for target, prefix in self._reach(origin, readers, path):
            yield Wiring(
                kind, origin, target, prefix, "*", f"{derived_names.push_prefix(origin.place, target.place)}.>", owner
            )

    def _reach(self, origin: Address, readers: Iterable[str], path: str) -> Iterator[tuple[Address, str]]:
        home = self._sites.by_name[origin.site]
        for reader in sorted(set(readers)):
            site, account = reader.split("/")
            for place in self._sites.places(origin.site if site == home.fleet else site, account, path) or ():
                if home.retired or self._sites.by_name[place.site].retired:
                    continue
                # An account's own clients need no grant, so an empty route gives none.
                if route := route_or_problem(self._routes, origin.place, place, path, self._problems):
                    yield Address(*place, ""), self._routes.api_prefixes(route)[-1]
