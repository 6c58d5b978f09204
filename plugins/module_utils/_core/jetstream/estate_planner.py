"""Plan a whole topology: which links can be worked on, what they add to their ends, and what is left over."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from .. import units
from ..errors import listing
from ..objects import Address, Consumer, Place, Stream, filters_of
from ..shapes import JSON
from ..topology.model import Link, Topology
from . import marks
from .consumer_planner import ConsumerPlanner
from .linking import CopyEdit, Relinking
from .live import Live, Look, look_for
from .plan import ATTACH, Plan, Step
from .stream_planner import StreamPlanner


def looks_for(topology: Topology, prune: bool) -> dict[Place, Look]:
    """Every account is looked at whole, since a link that left the topology can be in any of them."""
    streams: dict[Place, list[Stream]] = defaultdict(list)
    parents: dict[Place, set[str]] = defaultdict(set)
    handovers: dict[Place, dict[str, tuple[JSON, ...]]] = defaultdict(dict)
    for stream in topology.streams.values():
        streams[stream.address.place].append(stream)
    for address in [*(consumer.stream for consumer in topology.consumers), *(link.origin for link in topology.links)]:
        parents[address.place].add(address.name)
    for link in topology.present_links:
        if link.durable:
            waiting = handovers[link.copy.place]
            waiting[link.copy.name] = (*waiting.get(link.copy.name, ()), link.source)
    looks = {}
    for site in (site for site in topology.sites.values() if not site.retired):
        for place in (Place(site.name, account) for account in site.accounts):
            whole = look_for(streams[place], (), everything=True)
            whole = replace(
                whole, consumers=tuple(sorted(parents[place])), all_consumers=prune, handovers=handovers[place]
            )
            # An account without JetStream is still connected to, since probes pass through it.
            looks[place] = Look(()) if site.accounts[place.account].get("jetstream") in (False, "disabled") else whole
    return looks


class EstatePlanner:
    """`live` holds the accounts that answered, and `writable` the sites that this run may change.

    `foreign` are accounts of someone else's site for which there is no login. `held` are links to leave as they are.
    """

    def __init__(
        self,
        topology: Topology,
        live: Mapping[Place, Live],
        writable: Collection[str],
        foreign: Collection[Place] = (),
        prune: bool = False,
        held: Collection[tuple[Address, Address]] = (),
    ) -> None:
        self._topology, self._live, self._prune = topology, live, prune
        self._writable, self._foreign, self._held = writable, foreign, held
        self.plan, self.relinking = Plan(topology.name, topology.former_names), Relinking()
        self._streams = StreamPlanner(live, self.plan)
        self._consumers = ConsumerPlanner(live, self.plan, self._streams)
        self._declared = {(link.origin, link.copy): link for link in topology.links}
        self._gone: set[tuple[Address, Address]] = set()
        self._incoming: dict[Address, list[Link]] = defaultdict(list)
        for link in topology.links:
            self._incoming[link.copy].append(link)
        self._waiting = self._find_waiting()
        self._workable = {ends: link for ends, link in self._declared.items() if self._can_work_on(link)}
        self._check_retention()
        self._plan_streams()
        self._plan_consumers()

    def _can_write(self, place: Place) -> bool:
        return place in self._live and place.site in self._writable

    def _info(self, address: Address) -> JSON | None:
        return self._live[address.place].streams.get(address.name) if address.place in self._live else None

    def _is_retired(self, address: Address) -> bool:
        return address.site in self._topology.sites and self._topology.sites[address.site].retired

    def _can_remove(self, origin: Address, copy: Address) -> bool:
        """Both ends must be in hand, or known to be gone for good."""
        return all(
            self._can_write(end.place)
            or self._is_retired(end)
            or end.place in self._foreign
            or end.account not in getattr(self._topology.sites.get(end.site), "accounts", ())
            for end in (origin, copy)
        )

    def _can_work_on(self, link: Link) -> bool:
        if link.absent:
            return self._can_remove(link.origin, link.copy)
        origin = link.origin.place
        if (link.origin, link.copy) in self._held or link.origin in self._waiting:
            return False
        if not (self._can_write(link.copy.place) or link.copy.place in self._foreign):
            return False
        if origin in self._foreign or self._can_write(origin):
            return True
        # An origin outside the limit is only read, so it must be ready, and a leaf outside it is left alone.
        live = self._live.get(origin)
        if not live or not self._topology.sites[origin.site].is_hub or link.origin.name not in live.streams:
            return False
        return not link.durable or link.durable.name in live.consumers.get(link.origin.name, {})

    def _find_waiting(self) -> set[Address]:
        """Mirrors that cannot be created yet, since a stream cannot become one later."""
        self._waiting = set()
        mirrors = [link for link in self._topology.present_links if link.mirror and not self._info(link.copy)]
        while more := {link.copy for link in mirrors if link.copy not in self._waiting and not self._can_work_on(link)}:
            self._waiting |= more
        return self._waiting

    def _check_retention(self) -> None:
        """A link's kind follows the declared retention, which for these origins the plan does not enforce."""
        for link in self._workable.values():
            stream, info = self._topology.streams.get(link.origin), self._info(link.origin)
            if link.absent or stream is None:
                continue
            if info and info["config"]["retention"] != stream.retention:
                if not stream.managed or "retention" not in stream.config:
                    message = f"the live stream has retention {info['config']['retention']}. Declare that."
                    self.plan.problems.add(f"{stream.path}.retention", message)
            elif not info and not stream.managed and link.origin.place in self._live:
                message = f"{link.origin} does not exist, and with managed: false it is not created here."
                self.plan.problems.add(f"{link.path}.from", message)

    def _plan_streams(self) -> None:
        feeds: dict[Address, set[str]] = defaultdict(set)
        for link in self._topology.present_links:
            if link.copy.site != link.origin.site:
                feeds[link.origin].add(self._topology.sites[link.copy.site].fleet or link.copy.site)
        wanted, origins = [], {}
        for stream in [*self._topology.streams.values(), *self._undeclared_streams()]:
            address = stream.address
            if not stream.managed or not self._can_write(address.place) or address in self._waiting:
                continue
            if not stream.absent:
                stream = self._linked(stream)
                fed = {marks.FEEDS: self._feeds(address, feeds[address])} if address in self._topology.streams else {}
                wanted.append(
                    replace(stream, config={**stream.config, "metadata": {**stream.config["metadata"], **fed}})
                )
                origins[address] = [link.origin for link in self._incoming[address] if not link.absent]
            elif busy := self._out_of_reach(address):
                self.plan.warnings.append(f"{address} stays for now: it is linked with {busy}, which is out of reach.")
            else:
                wanted.append(stream)
                self._gone.update((origin, address) for origin in marks.links(self._info(address)))
        self._streams.add(wanted, origins)

    def _undeclared_streams(self) -> Iterator[Stream]:
        """Streams of ours that left the topology. They keep their data, but their links need a decision."""
        for place, live in self._live.items():
            for name, info in live.streams.items():
                address = Address(*place, name)
                if address not in self._topology.streams and self.plan.owns(info):
                    yield Stream(address, f"streams.{address}", {}, absent=self._prune)

    def _feeds(self, address: Address, declared: set[str]) -> str:
        """A reader that is out of reach stays on the list, even if its link has gone from the topology."""
        before = marks.metadata(self._info(address)).get(marks.FEEDS, "").split()
        return " ".join(sorted(declared.union(name for name in before if self._unreached([name]))))

    def _unreached(self, names: list[str]) -> list[str]:
        topology = self._topology
        sites = (topology.sites.get(member) for name in names for member in topology.fleets.get(name, (name,)))
        return [
            site.name
            for site in sites
            if site and not site.retired and not site.servers
            if not any(self._can_write(Place(site.name, account)) for account in site.accounts)
        ]

    def _out_of_reach(self, address: Address) -> str:
        info = self._info(address)
        linked = marks.links(info)
        strays = [origin.site for origin, mark in linked.items() if self._is_unlisted_member(origin, mark.fleet)]
        sites = [*(origin.site for origin in linked), *marks.metadata(info).get(marks.FEEDS, "").split()]
        return listing(sorted({*strays, *self._unreached(sites)}))

    def _is_unlisted_member(self, address: Address, fleet: str) -> bool:
        """A host that is missing from this inventory, or from this slice of it, has not left its fleet."""
        return fleet in self._topology.fleets and address.site not in self._topology.sites

    def _linked(self, stream: Stream) -> Stream:
        address = stream.address
        edit = CopyEdit(stream, self._live[address.place], self.plan, self.relinking)
        for origin, mark in edit.marks.items():
            if (origin, address) in self._declared or self._is_unlisted_member(origin, mark.fleet):
                continue
            if edit.source_of(origin) and not self._prune and not self._is_retired(origin):
                self.plan.problems.add(
                    f"links.{mark.name}",
                    f"this link from {origin} to {address} is live, but has left the topology, and without its grants "
                    "it would stall unseen. Put it back with state: absent to remove it, or set nats_jetstream_prune.",
                )
            elif self._can_remove(origin, address):
                edit.remove(origin)
                self._gone.add((origin, address))
        links = [link for link in self._incoming[address] if (link.origin, address) in self._workable]
        for link in sorted(links, key=lambda link: not link.absent):
            if link.absent:
                edit.remove(link.origin, link.source)
            else:
                edit.keep(link, self._topology.sites[link.origin.site].fleet)
        return edit.result(self._incoming[address])

    def _plan_consumers(self) -> None:
        consumers, topology = self._consumers, self._topology
        wanted = [c for c in topology.consumers if self._can_write(c.stream.place) and c.stream not in self._waiting]
        paused = {(link.origin, link.copy) for link in self.relinking.paused}
        durables = []
        for ends, link in self._workable.items():
            if link.durable and not link.absent and self._can_write(link.origin.place):
                exists = link.durable.name in consumers.existing(link.origin)
                if self._streams.config_of(link.origin) and not (ends in paused and exists):
                    fleet = topology.sites[link.copy.site].fleet
                    metadata = {
                        **link.durable.config.get("metadata", {}),
                        marks.COPY: str(link.copy),
                        marks.FLEET: fleet,
                    }
                    wanted.append(replace(link.durable, config={**link.durable.config, "metadata": metadata}))
                    durables += [link] * exists
        consumers.add([*wanted, *self._leftover_consumers(paused)])
        resumed = {(link.origin, link.copy): position for link, position in self.relinking.resumed}
        for link in durables:
            name, first = link.wiring.consumer, link.reading.get("opt_start_seq", 1)
            if resumed.get((link.origin, link.copy), 0) >= first:
                consumers.reset(link.origin, name, resumed[link.origin, link.copy] + 1)
                self._release_copied(link, resumed[link.origin, link.copy])
            elif (
                self._streams.is_new(link.copy)
                and "opt_start_time" not in link.reading
                and consumers.existing(link.origin)[name]["ack_floor"]["stream_seq"] >= first
            ):
                # A new copy would get nothing of what the old one acknowledged.
                consumers.reset(link.origin, name, first)

    def _release_copied(self, link: Link, position: int) -> None:
        """A workqueue would keep for good what the copy stored, but had not acknowledged, when it was detached."""
        origin, copy = self._info(link.origin), self._info(link.copy)
        if not origin or not copy or origin["config"]["retention"] != "workqueue":
            return
        if not origin["state"]["messages"] or origin["state"]["first_seq"] > position:
            return
        # An origin that is younger than its copy may have been recreated, and then the position says nothing of it.
        is_older = units.epoch_nanoseconds(origin["created"]) < units.epoch_nanoseconds(copy["created"])
        if is_older and self._topology.streams[link.origin].managed and not origin["config"].get("deny_purge"):
            for subject in filters_of(link.reading):
                purge = {"seq": position + 1, "filter": subject}
                self.plan.add(ATTACH - 1, link.origin.place, Step(link.path, f"STREAM.PURGE.{link.origin.name}", purge))
        else:
            self.plan.warnings.append(
                f"{link.origin} keeps messages up to sequence {position} that {link.copy} has too."
            )

    def _leftover_consumers(self, paused: set[tuple[Address, Address]]) -> Iterator[Consumer]:
        """Durables of links that are gone or that now read through another, and with pruning, undeclared consumers."""
        declared = {(consumer.stream, consumer.name) for consumer in self._topology.consumers}
        declared |= {(link.origin, link.wiring.consumer) for link in self._topology.present_links}
        ended: dict[Address, list[tuple[Address, Link | None]]] = defaultdict(list)
        for ends, link in self._workable.items():
            copy = self._topology.streams.get(link.copy)
            if (link.absent or link.durable) and ends not in paused and (link.absent or (copy and copy.managed)):
                ended[link.origin].append((link.copy, link))
        for origin, copy_address in self._gone:
            ended[origin].append((copy_address, None))
        for place in filter(self._can_write, self._live):
            for stream in (Address(*place, name) for name in self._live[place].consumers):
                for name, info in self._consumers.existing(stream).items():
                    if (stream, name) not in declared and self._is_leftover(stream, info, ended.get(stream, [])):
                        yield Consumer(stream, name, f"consumers.{stream}/{name}", {}, absent=True)

    def _is_leftover(self, stream: Address, info: JSON, ended: list[tuple[Address, Link | None]]) -> bool:
        metadata, sites = marks.metadata(info), self._topology.sites
        if not self.plan.owns(info):
            return any(
                (link and link.absent and link.wiring.consumer == info["name"] and marks.OWNER not in metadata)
                or (copy.site in sites and marks.is_managed_for(info, copy, sites[copy.site].domain))
                for copy, link in ended
            )
        copy = marks.address(metadata.get(marks.COPY, ""))
        if copy is None:
            return self._prune
        if (stream, copy) in self._declared:
            return (stream, copy) in self._workable
        if self._is_unlisted_member(copy, metadata.get(marks.FLEET, "")):
            return False
        return (stream, copy) in self._gone or (
            self._prune and self._can_remove(stream, copy) and copy.place not in self._foreign
        )
