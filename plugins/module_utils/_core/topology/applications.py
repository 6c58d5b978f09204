"""Wire the accounts whose clients read, write to a bucket or call a service in another account."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ..base.errors import Problems
from ..nats.schema import JSON
from ..nats.subject_table import DISCOVERY
from . import derived_names
from .links import route_or_problem
from .model import Link, Wiring
from .objects import Address, Consumer, Place, Stream
from .routes import Routes
from .sites import MEMBER_PLACEHOLDER, DeclaredSites, for_member, warn_of_placeholder

# A subject that begins with one of these would also match the server's own traffic.
RESERVED_ROOTS = ("*", ">", "$JS", "$JSC", "$SYS", "$NRG", "$KV", "$O", "_R_", "_GR_", "_INBOX")


class Applications:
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

    def of_bucket(self, bucket: Stream, writers: Iterable[str], links: Iterable[Link]) -> Iterator[Wiring]:
        """A client that writes through a mirror takes the API prefix from that mirror."""
        origin, path = bucket.address, f"{bucket.path}.writers"
        if bucket.bucket != "kv":
            self._problems.add(path, "only a key-value bucket has writers. Remove this.")
            return
        mirrors = {link.copy.place: link.wiring.api_prefix for link in links if link.mirror and link.origin == origin}
        for target, prefix in self._reach(origin, writers, path):
            yield Wiring("writer", origin, target, mirrors.get(target.place, prefix), "*", "", str(origin))

    def of_service(self, name: str, given: JSON, is_used_by_an_app: bool) -> Iterator[Wiring]:
        path, (site, account) = f"services.{name}", given["at"].split("/")
        if not given["subjects"]:
            self._problems.add(f"{path}.subjects", "name at least one.")
        if not (given.get("callers") or is_used_by_an_app):
            self._problems.add(f"{path}.callers", "name at least one. Or list this service under an app's calls.")
        for subject in given["subjects"]:
            if subject.partition(".")[0] in RESERVED_ROOTS:
                message = f"{subject} would also pass the server's own traffic. Begin it with a word of your own."
                self._problems.add(f"{path}.subjects", message)
        if given.get("discoverable") and "." in name:
            message = f"micro allows no dot in a name, so no instance can be called {name}. Rename this service."
            self._problems.add(f"{path}.discoverable", message)
        for place in self._sites.places(site, account, f"{path}.at") or ():
            origin = Address(*place, "")
            for target, _prefix in self._reach(origin, given.get("callers", ()), f"{path}.callers"):
                yield from self.of_call(name, given, origin, target.place)

    def of_call(self, name: str, given: JSON, origin: Address, caller: Place) -> Iterator[Wiring]:
        """Wire one account's calls to a service in one other account."""
        if not any(self._sites.by_name[end.site].fleet for end in (origin, caller)):
            warn_of_placeholder(given, f"services.{name}", self._problems)
        for subject, many_answers in service_subjects(name, given, self._sites, origin.place, caller).items():
            yield Wiring("caller", origin, Address(*caller, ""), "", "*", subject, name, many_answers=many_answers)

    def _reach(self, origin: Address, readers: Iterable[str], path: str) -> Iterator[tuple[Address, str]]:
        origin_site = self._sites.by_name[origin.site]
        for reader in sorted(set(readers)):
            site, account = reader.split("/")
            for place in self._sites.places(origin.site if site == origin_site.fleet else site, account, path) or ():
                if origin_site.retired or self._sites.by_name[place.site].retired:
                    continue
                # An account's own clients need no grant, so an empty route gives none.
                if route := route_or_problem(self._routes, origin.place, place, path, self._problems):
                    yield Address(*place, ""), self._routes.api_prefixes(route)[-1]


def service_subjects(name: str, service: JSON, sites: DeclaredSites, at: Place, caller: Place) -> dict[str, bool]:
    """List the subjects that a service's callers send to, each with whether several answers may come back."""
    subjects = dict.fromkeys(service["subjects"], service.get("answers") == "many")
    if service.get("discoverable"):
        subjects.update({template.format(name=name): many for template, many in DISCOVERY.items()})
    member = next((end.site for end in (at, caller) if sites.by_name[end.site].fleet), MEMBER_PLACEHOLDER)
    return {for_member(subject, member): many_answers for subject, many_answers in subjects.items()}
