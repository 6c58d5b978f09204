"""Resolve the entries of an app, such as `reads: [hub/A/prices]`, to operations on streams, consumers and services."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from ..base.errors import Problems, listing, suggest
from ..nats import subjects
from ..nats.app_table import NAMELESS_DISCOVERY
from ..nats.schema import JSON
from . import derived_names
from .applications import service_subjects
from .apps import Use
from .links import Links
from .model import Link
from .objects import Address, Consumer, Place, Stream
from .sites import MEMBER_PLACEHOLDER, DeclaredSites

_READING = {"": "read_stream", "kv": "read_keys", "object": "read_objects"}


class Entry(NamedTuple):
    """One item under one of an app's verbs."""

    verb: str
    name: str
    only: tuple[str, ...] | None
    path: str

    @property
    def intent(self) -> str:
        return f"{self.verb} {self.name}" + (f" only {', '.join(self.only)}" if self.only else "")


@dataclass(frozen=True)
class Declared:
    """The parts of a topology that an app can use."""

    sites: DeclaredSites
    ends: Links
    streams: Mapping[Address, Stream]
    links: Iterable[Link]
    consumers: Iterable[Consumer]
    services: Mapping[str, JSON]


class Entries:
    def __init__(self, declared: Declared, problems: Problems) -> None:
        self._declared = declared
        self._sites = declared.sites
        self._streams = declared.streams
        self._problems = problems
        self._consumers = {(one.stream, one.name): one for one in declared.consumers if not one.absent}
        self._incoming = {link.copy: link for link in declared.links if not link.absent and not link.standby}
        # For each end of a standby link, both ends, and the one that is the primary now.
        self._standbys: dict[Address, tuple[tuple[Address, Address], Address]] = {}
        for origin, copy, primary in declared.ends.standbys:
            self._standbys.update(dict.fromkeys((origin, copy), ((origin, copy), primary)))
        self._found: dict[tuple[str, str], dict[str, Stream]] = {}

    def far_ends(self, entry: Entry, place: Place) -> Iterator[Place]:
        """Yield the account at the far end of each standby link that has one end at `place`, and that this uses."""
        if entry.verb not in ("calls", "serves"):
            for stream in self._named_streams(entry, place):
                pair, _primary = self._standbys.get(stream.address, ((), None))
                if place in (end.place for end in pair):
                    yield from (end.place for end in pair if end.place != place)

    def uses(self, entry: Entry, place: Place, home: Place) -> Iterator[Use]:
        """Yield the operations that this entry stands for at `place`. The app is declared in `home`."""
        if entry.verb in ("calls", "serves"):
            yield from self._of_service(entry, place, home)
            return
        for named in self._named_streams(entry, home):
            _pair, primary = self._standbys.get(named.address, ((), named.address))
            for stream in self._ends_to_use(entry, named, place):
                use = Use("", entry.intent, entry.path, str(stream.declared_address), stream.address)
                if entry.verb == "publishes":
                    yield from self._publishes(entry, use, self._streams[primary])
                elif entry.verb == "consumes":
                    yield from self._consumes(entry, use, primary)
                else:
                    yield from self._reads_or_writes(entry, use, stream)

    def standby_ends(self, stream: Address) -> tuple[Address, ...]:
        """Return both ends of the stream's standby link, or nothing if it has none."""
        return self._standbys[stream][0] if stream in self._standbys else ()

    def consumer_of(self, use: Use) -> Consumer:
        _pair, primary = self._standbys.get(use.stream, ((), use.stream))
        return self._consumers[primary, use.consumer]

    def _named_streams(self, entry: Entry, place: Place) -> list[Stream]:
        """Find the streams that an address stands for. To a member of a fleet, that fleet's name means itself."""
        text = entry.name.rpartition("/")[0] if entry.verb == "consumes" else entry.name
        if (text, entry.path) not in self._found:
            found = self._declared.ends.streams_at(text, entry.path)
            self._found[text, entry.path] = {stream.address.site: stream for stream in found}
        by_site = self._found[text, entry.path]
        if text.partition("/")[0] == self._sites.by_name[place.site].fleet:
            return [by_site[place.site]] if place.site in by_site else []
        return [stream for site, stream in by_site.items() if not self._sites.by_name[site].retired]

    def _ends_to_use(self, entry: Entry, named: Stream, place: Place) -> list[Stream]:
        """At an end of a standby link an app uses that end. From any other account it uses the primary.

        A publish that could reach both ends would be stored twice when an old primary comes back.
        """
        if named.address not in self._standbys:
            return [named]
        pair, primary = self._standbys[named.address]
        ends = [end for end in pair if end.place == place]
        if not ends:
            ends = list(dict.fromkeys([named.address, primary])) if entry.verb == "reads" else [primary]
        return [self._streams[end] for end in ends]

    def _publishes(self, entry: Entry, use: Use, stream: Stream) -> Iterator[Use]:
        if stream.bucket:
            self._problems.add(entry.path, f"{entry.name} is a bucket. Move it to writes.")
        elif taken := self.subjects_taken_by(stream) or self._undeclared_subjects(entry, stream):
            chosen = self._within(entry, taken) if entry.only else taken
            yield use._replace(operation="publish", subjects=tuple(chosen), is_narrowed=bool(entry.only))

    def subjects_taken_by(self, stream: Stream) -> list[str]:
        """List the subjects on which a stream takes publishes, as far as the topology tells."""
        link = self._incoming.get(stream.address)
        _pair, primary = self._standbys.get(stream.address, ((), stream.address))
        if (link and link.mirror) or primary != stream.address:
            return []
        if stream.subjects or link or not stream.managed:
            return [one for one in stream.subjects if one != derived_names.idle_subject(stream.address.name)]
        # This is the server's default.
        return [stream.address.name]

    def _undeclared_subjects(self, entry: Entry, stream: Stream) -> list[str]:
        link = self._incoming.get(stream.address)
        if link and link.mirror:
            self._refuse_mirror(entry, link)
        else:
            self._problems.add(
                entry.path, f"{entry.name} declares no subjects, so nothing can be granted. Add {stream.path}.subjects."
            )
        return []

    def _within(self, entry: Entry, taken: list[str]) -> list[str]:
        chosen = []
        for wanted in entry.only or ():
            shared = list(filter(None, (subjects.intersection(wanted, one) for one in taken)))
            if not shared:
                self._problems.add(
                    f"{entry.path}.only", f"{entry.name} does not take {wanted}. Its subjects are {listing(taken)}."
                )
            chosen += shared
        return chosen

    def _consumes(self, entry: Entry, use: Use, primary: Address) -> Iterator[Use]:
        stream, _slash, name = entry.name.rpartition("/")
        consumer = self._consumers.get((primary, name))
        if not consumer:
            known = [other for address, other in self._consumers if address == primary]
            advice = suggest(name, known) or " Declare it under consumers."
            self._problems.add(entry.path, f"{stream} has no declared consumer '{name}'.{advice}")
        elif consumer.config.get("ack_policy") == "flow_control":
            self._problems.add(entry.path, "a flow_control durable is read by a stream. Declare a link instead.")
        else:
            deliver = consumer.config.get("deliver_subject")
            yield use._replace(
                operation="push" if deliver else "pull",
                name=f"{use.name}/{name}",
                consumer=name,
                subjects=(deliver,) if deliver else (),
            )

    def _reads_or_writes(self, entry: Entry, use: Use, stream: Stream) -> Iterator[Use]:
        link = self._incoming.get(stream.address)
        if entry.verb == "writes" and not stream.bucket:
            self._problems.add(entry.path, f"{entry.name} is a stream, and writes takes buckets. Move it to publishes.")
        elif entry.verb == "writes" and link and link.mirror:
            self._refuse_mirror(entry, link)
        elif stream.retention == "workqueue":
            self._problems.add(
                entry.path,
                f"{entry.name} is a workqueue, which allows no ordered read. Declare a consumer, and move this to "
                "consumes.",
            )
        elif entry.only and stream.bucket == "object":
            self._problems.add(
                f"{entry.path}.only",
                "an object's name is encoded into one token of its subject, so no permission can select objects. "
                "Remove only, or give these objects a bucket of their own.",
            )
        else:
            use = use._replace(subjects=self._subjects_to_read(entry, stream), is_narrowed=bool(entry.only))
            yield use._replace(operation=_READING[stream.bucket])
            if entry.verb == "writes":
                yield use._replace(operation="write_keys" if stream.bucket == "kv" else "write_objects")

    def _subjects_to_read(self, entry: Entry, stream: Stream) -> tuple[str, ...]:
        if stream.bucket != "kv":
            return entry.only or (">",)
        for key in entry.only or ():
            if key.startswith("$KV."):
                self._problems.add(f"{entry.path}.only", f"this takes keys. Write {key.split('.', 2)[-1]}.")
        return tuple(f"$KV.{stream.declared_address.name}.{key}" for key in entry.only or (">",))

    def _refuse_mirror(self, entry: Entry, link: Link) -> None:
        origin = self._streams[link.origin].declared_address
        declared = origin._replace(site=self._sites.by_name[origin.site].fleet or origin.site)
        self._problems.add(
            entry.path,
            f"{entry.name} is a mirror, which takes no writes. Name its origin {declared} here. To read the mirror, "
            "list it under reads.",
        )

    def _of_service(self, entry: Entry, place: Place, home: Place) -> Iterator[Use]:
        service = self._declared.services.get(entry.name)
        if not service:
            advice = suggest(entry.name, self._declared.services) or " Declare it under services."
            self._problems.add(entry.path, f"there is no service '{entry.name}'.{advice}")
            return
        site, account = service["at"].split("/")
        is_own_fleet = site == self._sites.by_name[home.site].fleet
        origins = self._sites.places(home.site if is_own_fleet else site, account, f"services.{entry.name}.at") or []
        use = Use("call", entry.intent, entry.path, entry.name, Address(*place, ""))
        if entry.verb == "calls":
            for origin in (origin for origin in origins if not self._sites.by_name[origin.site].retired):
                called = service_subjects(entry.name, service, self._sites, origin, place)
                yield use._replace(stream=Address(*origin, ""), subjects=tuple(called))
        elif home in origins:
            served = [_for_any_member(one) for one in service_subjects(entry.name, service, self._sites, home, home)]
            served += NAMELESS_DISCOVERY if service.get("discoverable") else ()
            yield use._replace(operation="serve", subjects=tuple(served), many_answers=service.get("answers") == "many")
        elif origins:
            self._problems.add(
                entry.path,
                f"{entry.name} is at {service['at']}, so only an app in that account can serve it. Change this app's "
                f"in, or services.{entry.name}.at.",
            )


def _for_any_member(subject: str) -> str:
    """Widen a subject of a service that each member of a fleet calls under its own name."""
    return ".".join("*" if MEMBER_PLACEHOLDER in token else token for token in subject.split("."))
