"""Plan a whole topology: which links can be worked on, what they add to their ends, and what is left over."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from ..base.errors import listing
from ..base.gc_pause import collector_paused
from ..history import baselines
from ..history.standing import Standings, as_surveyed
from ..history.tracking import Tracker
from ..jetstream import compare, ownership, rules
from ..jetstream.snapshot import AccountQuery, AccountSnapshot, query_for
from ..nats.schema import JSON
from ..topology.model import Link, Site, Topology
from ..topology.objects import Address, Consumer, Place, Stream
from ..verify import leaderless
from ..verify.discovery import discovered_link
from . import full_copies
from .bucket_copies import BucketCopies
from .consumer_planner import ConsumerPlanner
from .continuity import Continuity
from .durable_planner import DurablePlanner
from .holds import check_terms, standby_marks, streams_on_hold
from .linking import CopyEdit, Keeping, Relinking
from .origin_limits import OriginLimits
from .plan import JetStreamPlan
from .stream_planner import StreamPlanner


def queries_to_plan(topology: Topology, prune: bool) -> dict[Place, AccountQuery]:
    """Every account is looked at whole, since a link that left the topology can be in any of them."""
    streams: dict[Place, list[Stream]] = defaultdict(list)
    parents: dict[Place, set[str]] = defaultdict(set)
    for stream in topology.streams.values():
        streams[stream.address.place].append(stream)
    for address in [*(consumer.stream for consumer in topology.consumers), *(link.origin for link in topology.links)]:
        parents[address.place].add(address.name)
    queries = {}
    for site in (site for site in topology.sites.values() if not site.retired):
        for place in (Place(site.name, account) for account in site.accounts):
            whole = query_for(streams[place], (), everything=True)
            whole = replace(whole, consumers=tuple(sorted(parents[place])), all_consumers=prune)
            whole = replace(whole, may_lack_jetstream=not (streams[place] or parents[place]))
            # An account without JetStream is still connected to, since probes pass through it.
            queries[place] = (
                AccountQuery(()) if site.accounts[place.account].get("jetstream") in (False, "disabled") else whole
            )
    return queries


def queries_to_read(topology: Topology) -> dict[Place, AccountQuery]:
    """Return queries for the same accounts, for work that changes nothing.

    They leave out what only a plan needs, and a stream or consumer without a leader does not fail them.
    """
    needed = leaderless.needed_names(topology)
    return {
        place: AccountQuery(
            query.streams,
            consumers=query.consumers,
            may_lack_jetstream=query.may_lack_jetstream,
            needed=needed.get(place, ()),
        )
        for place, query in queries_to_plan(topology, False).items()
    }


class TopologyPlanner:
    """Plans one round for a whole topology.

    `live` holds the accounts that answered, and `writable` the sites that this run may change. `without_login` are
    accounts of someone else's site for which there is no login, and `held` are links to leave as they are.
    `standings` holds what the links' ends were asked beyond that, and `have_run` the links of earlier deploys.
    """

    @collector_paused()
    def __init__(
        self,
        topology: Topology,
        live: Mapping[Place, AccountSnapshot],
        writable: Collection[str],
        without_login: Collection[Place] = (),
        prune: bool = False,
        held: Collection[tuple[Address, Address]] = (),
        standings: Standings | None = None,
        have_run: Collection[tuple[Address, Address]] = (),
    ) -> None:
        self._topology, self._live, self._prune = topology, live, prune
        self._writable, self._without_login, self._held = writable, without_login, held
        self.plan, self.relinking = JetStreamPlan(topology.name, topology.former_names), Relinking()
        self._standings = standings or as_surveyed(topology, Tracker(topology, live))
        self.continuity = Continuity(
            topology, self._standings, self._can_write, have_run, self.plan, streams_on_hold(topology, live)
        )
        self._streams = StreamPlanner(live, self.plan, self.continuity.starts)
        self._consumers = ConsumerPlanner(live, self.plan, self._streams)
        self._declared = {(link.origin, link.copy): link for link in topology.links}
        self._gone: set[tuple[Address, Address]] = set()
        # The links whose source this plan removes from a copy that stays.
        self.leaving: list[Link] = []
        self._incoming: dict[Address, list[Link]] = defaultdict(list)
        for link in topology.links:
            self._incoming[link.copy].append(link)
        self._recreated: dict[Address, bool] = {}
        self._waiting = self._find_waiting()
        self._workable = {ends: link for ends, link in self._declared.items() if self._can_work_on(link)}
        check_terms(topology, live, self.plan.problems)
        self._check_retention()
        self._plan_streams()
        OriginLimits(topology, live, self._streams, self.plan).check(self._standings)
        self.plan.warnings += full_copies.warnings(topology, self._streams, self._standings)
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
            or end.place in self._without_login
            or end.account not in getattr(self._topology.sites.get(end.site), "accounts", ())
            for end in (origin, copy)
        )

    def _can_work_on(self, link: Link) -> bool:
        if link.absent:
            is_promotion = self._topology.is_promotion(link) and self._can_write(link.copy.place)
            return is_promotion or self._can_remove(link.origin, link.copy)
        origin, ends = link.origin.place, (link.origin, link.copy)
        if link.suspended or ends in self._held or ends in self.continuity.lagging or link.origin in self._waiting:
            return False
        if not (self._can_write(link.copy.place) or link.copy.place in self._without_login):
            return False
        if origin in self._without_login or self._can_write(origin):
            return True
        # An origin outside the limit is only read, so it must be ready, and a leaf outside it is left alone.
        live = self._live.get(origin)
        if not live or not self._topology.sites[origin.site].is_hub or link.origin.name not in live.streams:
            return False
        is_ready = not link.durable or link.durable.name in live.consumers.get(link.origin.name, {})
        return is_ready and not self.continuity.holds_back(link)

    def _find_waiting(self) -> set[Address]:
        """Origins that cannot be numbered yet, and mirrors without their origin: no stream can become one later."""
        self._waiting = set(self.continuity.waiting)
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
        fed: dict[Address, list[Site]] = defaultdict(list)
        for link in self._topology.present_links:
            if link.copy.site != link.origin.site:
                fed[link.origin].append(self._topology.sites[link.copy.site])
        wanted, origins, of_standbys = [], {}, standby_marks(self._topology, self._live)
        bucket_copies = BucketCopies(self._topology, self._live)
        for stream in [*self._topology.streams.values(), *self._undeclared_streams()]:
            address = stream.address
            if not stream.managed or not self._can_write(address.place) or address in self._waiting:
                continue
            if not stream.absent:
                stream = self._linked(
                    stream, self.plan, self.relinking, bool(self._incoming[address]) and self._is_recreated(stream)
                )
                feeds = self._feeds(address, fed[address]) if address in self._topology.streams else {}
                metadata = {**stream.config["metadata"], **feeds, **of_standbys.get(address, {})}
                defaults = {**stream.defaults, **bucket_copies.inherited(address)}
                wanted.append(replace(stream, config={**stream.config, "metadata": metadata}, defaults=defaults))
                origins[address] = [
                    link.origin for link in self._incoming[address] if not link.absent and not link.suspended
                ]
            elif busy := self._out_of_reach(address):
                self.plan.warnings.append(f"{address} stays for now: it is linked with {busy}, which is out of reach.")
            else:
                wanted.append(stream)
                self._gone.update((origin, address) for origin in ownership.links(self._info(address)))
        self._streams.add(wanted, origins, self.relinking.detached_first)
        # A failover that was cut short has left marks on the primary, which go once its standby is a mirror.
        self.plan.needs_another_round |= any(
            self._streams.is_new(link.copy) and ownership.PROMOTED in ownership.metadata(self._info(link.origin))
            for link in self._topology.present_links
            if link.standby
        )

    def _undeclared_streams(self) -> Iterator[Stream]:
        """Streams of ours that left the topology. They keep their data, but their links need a decision."""
        for place, live in self._live.items():
            for name, info in live.streams.items():
                address = Address(*place, name)
                if address not in self._topology.streams and self.plan.owns(info):
                    yield Stream(address, f"streams.{address}", {}, absent=self._prune)

    def _feeds(self, address: Address, sites: list[Site]) -> dict[str, str]:
        """The marks for who copies an origin. One that is out of reach stays, even if its link has gone."""
        info = self._info(address)
        names = {ownership.FEEDS: {site.fleet or site.name for site in sites}}
        for site in (site for site in sites if site.fleet):
            names.setdefault(ownership.MEMBERS + site.fleet, set()).add(site.name)
        for key in (ownership.FEEDS, *(ownership.MEMBERS + fleet for fleet in ownership.members(info))):
            before = ownership.metadata(info).get(key, "").split()
            names.setdefault(key, set()).update(name for name in before if self._unreached([name]))
        return {key: " ".join(sorted(some)) for key, some in names.items()}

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
        linked = ownership.links(info)
        unlisted_members = [
            origin.site for origin, mark in linked.items() if self._is_unlisted_member(origin, mark.fleet)
        ]
        sites = [*(origin.site for origin in linked), *ownership.metadata(info).get(ownership.FEEDS, "").split()]
        return listing(sorted({*unlisted_members, *self._unreached(sites)}))

    def _is_unlisted_member(self, address: Address, fleet: str) -> bool:
        """A host that is missing from this inventory, or from this slice of it, has not left its fleet."""
        return fleet in self._topology.fleets and address.site not in self._topology.sites

    def _is_recreated(self, stream: Stream) -> bool:
        """Whether a stream is going to lose its messages, which only a trial plan can tell."""
        if "recreate" not in stream.allow or not self._info(stream.address):
            return False
        if stream.address not in self._recreated:
            # A ring of links would lead back to this question.
            self._recreated[stream.address] = False
            self._recreated[stream.address] = self._is_new_in_a_trial(stream)
        return self._recreated[stream.address]

    def _is_new_in_a_trial(self, stream: Stream) -> bool:
        trial = JetStreamPlan(self.plan.owner, self.plan.former_owners)
        planner = StreamPlanner(self._live, trial)
        planner.add([self._linked(stream, trial, Relinking(), starts_empty=False)])
        return planner.is_new(stream.address)

    def _linked(self, stream: Stream, plan: JetStreamPlan, relinking: Relinking, starts_empty: bool) -> Stream:
        address = stream.address
        edit = CopyEdit(stream, self._live[address.place], plan, relinking, starts_empty)
        for origin, mark in edit.marks.items():
            if (origin, address) in self._declared or self._is_unlisted_member(origin, mark.fleet):
                continue
            if mark.owner not in ("", plan.owner, *plan.former_owners):
                continue
            if edit.source_of(origin) and not self._prune and not self._is_retired(origin):
                plan.problems.add(
                    f"links.{mark.name}",
                    f"this link from {origin} to {address} is live, but has left the topology, and without its grants "
                    "it would stall unseen. Put it back with state: absent to remove it, or set nats_jetstream_prune.",
                )
            elif self._can_remove(origin, address):
                if (source := edit.source_of(origin)) and plan is self.plan:
                    self.leaving.append(discovered_link(mark.name, origin, address, source))
                edit.remove(origin)
                self._gone.add((origin, address))
        links = [link for link in self._incoming[address] if (link.origin, address) in self._workable]
        for link in sorted(links, key=lambda link: not link.absent):
            if link.absent:
                if plan is self.plan:
                    self.leaving.append(link)
                edit.remove(link.origin, link.source)
            elif starts_empty or (link.origin, address) not in self.continuity.stopped:
                edit.keep(self._keeping(link, starts_empty))
        return edit.result(self._incoming[address])

    def _keeping(self, link: Link, copy_is_new: bool) -> Keeping:
        ends, sites = (link.origin, link.copy), self._topology.sites
        start = max(
            self.continuity.starts.get(link.origin, 1), self._topology.streams[link.origin].config.get("first_seq", 1)
        )
        group = sites[link.copy.site].fleet or link.copy.site
        baseline = baselines.at_attachment(self._standings[ends], group, start, copy_is_new)
        restart = self.continuity.restarts.get(ends)
        is_created = link.origin in self.continuity.starts and (
            not self._info(link.origin) or self._gets_new_durable(link)
        )
        return Keeping(link, self._standings[ends], sites[link.origin.site].fleet, baseline, restart, is_created)

    def _gets_new_durable(self, link: Link) -> bool:
        info = self._standings[link.origin, link.copy].ends.consumer
        if not link.durable:
            return False
        if not info or self._is_recreated(self._topology.streams[link.origin]):
            return True
        after = compare.overlay(info["config"], link.durable.config)
        changed = compare.differences(info["config"], after)
        return "recreate" in link.durable.allow and bool(rules.fixed_in_consumer(info, after, changed))

    def _plan_consumers(self) -> None:
        topology = self._topology
        wanted = [c for c in topology.consumers if self._can_write(c.stream.place) and c.stream not in self._waiting]
        durables = DurablePlanner(
            topology, self._standings, self.plan, self._streams, self._consumers, self.relinking, self.continuity
        )
        links = [link for link in topology.present_links if self._can_write(link.origin.place)]
        workable = [link for link in links if (link.origin, link.copy) in self._workable]
        others = [link for link in links if (link.origin, link.copy) not in self._workable]
        paused = {(link.origin, link.copy) for link in self.relinking.paused}
        self._consumers.add([*wanted, *durables.wanted(workable, others), *self._leftover_consumers(paused)])
        durables.position(workable)
        for ends in self._declared.keys() & self.continuity.unfinished.keys():
            if any(map(self._streams.is_new, ends)) and self._info(ends[1]):
                # An end that is recreated with consent settles the matter, which the next round sees.
                del self.continuity.unfinished[ends]
                self.plan.needs_another_round = True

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
                    if (stream, name) in declared or stream in self._waiting:
                        continue
                    is_leftover = self._is_leftover(stream, info, ended.get(stream, []))
                    if is_leftover or ownership.metadata(info).get(ownership.OWNER) in self.plan.former_owners:
                        yield Consumer(stream, name, f"consumers.{stream}/{name}", {}, absent=is_leftover)

    def _is_leftover(self, stream: Address, info: JSON, ended: list[tuple[Address, Link | None]]) -> bool:
        metadata, sites = ownership.metadata(info), self._topology.sites
        if not self.plan.owns(info):
            return any(
                (link and link.absent and link.wiring.consumer == info["name"] and ownership.OWNER not in metadata)
                or (copy.site in sites and ownership.is_managed_for(info, copy, sites[copy.site].domain))
                for copy, link in ended
            )
        copy = ownership.address(metadata.get(ownership.COPY, ""))
        if copy is None:
            return self._prune
        if (stream, copy) in self._declared:
            return (stream, copy) in self._workable
        if self._is_unlisted_member(copy, metadata.get(ownership.FLEET, "")):
            return False
        return (stream, copy) in self._gone or (
            self._prune and self._can_remove(stream, copy) and copy.place not in self._without_login
        )
