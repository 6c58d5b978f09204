"""Mistakes that only show when streams, links and consumers are seen together."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping

from ..base import graphs
from ..base.errors import Problems, listing, suggest
from ..nats import copy_faults, subjects
from ..nats.subjects import SubjectIndex
from .model import Link, Topology
from .objects import Address, Place, filters_of
from .routes import Routes


def check(topology: Topology, routes: Routes, problems: Problems) -> None:
    links = topology.present_links
    _check_ends(topology, problems)
    _check_mirrors(topology, links, problems)
    _check_consumers(topology, links, problems)
    _check_subjects(topology, links, routes, problems)
    _check_rings(topology, links, problems)
    _check_placements(topology, problems)


def _check_ends(topology: Topology, problems: Problems) -> None:
    by_ends: dict[tuple[Address, Address], Link] = {}
    by_prefix: dict[tuple[Place, str, str], Link] = {}
    for link in topology.links:
        first = by_ends.setdefault((link.origin, link.copy), link)
        if first is not link:
            problems.add(
                link.path,
                f"{first.path} already copies {link.origin} to {link.copy}. Keep one; it can have several filters.",
            )
        twin = by_prefix.setdefault((link.copy.place, link.wiring.api_prefix, link.origin.name), link)
        if twin.origin != link.origin:
            problems.add(
                f"{link.path}.api_prefix",
                f"{twin.path} uses this prefix for another stream named {link.origin.name}. Give each its own.",
            )


def _check_placements(topology: Topology, problems: Problems) -> None:
    for stream in topology.streams.values():
        clusters, placement = topology.sites[stream.address.site].clusters, stream.config.get("placement") or {}
        if not clusters or stream.absent or not stream.managed:
            continue
        if not any(placement.values()):
            problems.add(
                f"{stream.path}.placement",
                "in a supercluster, a stream without one lands in whichever cluster a client happens to ask. Add "
                f"placement: {{cluster: NAME}}, with one of {listing(clusters)}.",
            )
        elif (name := placement.get("cluster")) and name not in clusters:
            problems.add(f"{stream.path}.placement.cluster", f"there is no cluster '{name}'.{suggest(name, clusters)}")
    for site in topology.sites.values():
        hub = topology.sites.get(site.hub)
        if hub and hub.clusters and len(site.hosts) > 1 and not (site.hub_cluster or hub.leaf_urls):
            problems.add(
                f"{site.path}.leaf_of.cluster",
                f"its nodes could connect to different clusters, and form a loop. Name one of {listing(hub.clusters)}.",
            )


def _check_mirrors(topology: Topology, links: list[Link], problems: Problems) -> None:
    incoming: dict[Address, int] = defaultdict(int)
    for link in links:
        incoming[link.copy] += 1
    for link in links:
        if link.mirror and incoming[link.copy] > 1:
            problems.add(link.path, f"a mirror has one origin, but {link.copy} has several. Use mode: source.")
        if link.mirror and topology.streams[link.copy].config.get("subjects"):
            problems.add(link.path, f"a mirror has no subjects. Remove those of {link.copy}, or use mode: source.")
        copy = topology.streams[link.copy]
        if link.mirror and not link.standby and copy.bucket and copy.config.get("subject_delete_marker_ttl"):
            problems.add(
                f"{copy.path}.limit_marker_ttl",
                f"{link.path} makes this a mirror, which cannot write markers. It copies those of its origin. Declare "
                f"this on {topology.streams[link.origin].path}, or use mode: source.",
            )
        if link.mirror:
            origin = topology.streams[link.origin]
            if fault := copy_faults.direct_get_fault(link.source, {**origin.defaults, **origin.config}):
                problems.add(link.path, f"{fault} Use mode: source.")


def _check_consumers(topology: Topology, links: list[Link], problems: Problems) -> None:
    clients = [consumer for consumer in topology.consumers if not consumer.absent]
    named: dict[tuple[Address, str], str] = {}
    pushed: dict[tuple[Place, str], str] = {}
    for consumer in clients + [link.durable for link in links if link.durable]:
        deliver = consumer.config.get("deliver_subject")
        if (consumer.stream, consumer.name) in named:
            other = named[consumer.stream, consumer.name]
            problems.add(consumer.path, f"{other} has a consumer named {consumer.name} too. Each needs its own name.")
        elif (
            deliver
            and consumer.config.get("ack_policy") == "flow_control"
            and (consumer.stream.place, deliver) in pushed
        ):
            other = pushed[consumer.stream.place, deliver]
            problems.add(consumer.path, f"{other} delivers to {deliver} too. Each needs its own deliver subject.")
        named[consumer.stream, consumer.name] = pushed[consumer.stream.place, deliver or ""] = consumer.path

    taken: dict[Address, SubjectIndex[str]] = defaultdict(SubjectIndex)
    takers = [(c.stream, c.config, c.path) for c in clients] + [(k.origin, k.reading, k.path) for k in links]
    for stream, config, path in takers:
        if topology.streams[stream].retention != "workqueue":
            continue
        for rival in {rival for subject in filters_of(config) for rival in taken[stream].overlapping(subject)}:
            problems.add(
                path,
                f"a workqueue gives each message to one consumer, but {rival} reads the same subjects of {stream}. "
                "Give them filters that do not overlap, or use interest retention.",
            )
        for subject in filters_of(config):
            taken[stream].add(subject, path)


def _check_subjects(topology: Topology, links: list[Link], routes: Routes, problems: Problems) -> None:
    stored: dict[Place, SubjectIndex[str]] = defaultdict(SubjectIndex)
    for stream in topology.streams.values():
        index = stored[stream.address.place]
        for subject in () if stream.absent else stream.subjects:
            for other in index.overlapping(subject):
                problems.add(f"{stream.path}.subjects", f"{subject} overlaps a subject of {other}. Narrow one of them.")
            index.add(subject, stream.path)
    for link in links:
        route = routes.between(link.origin.place, link.copy.place) or ()
        patterns = [link.wiring.deliver] if route or link.durable else []
        patterns += [f"{link.wiring.api_prefix}.>"] if route else []
        for place in {link.origin.place, *(boundary.copy_side for boundary in route)}:
            for pattern in patterns:
                for other in stored[place].overlapping(pattern):
                    problems.add(
                        link.path,
                        f"{other} would store this link's own traffic on {pattern}. Narrow that stream's subjects, "
                        "or set api_prefix, deliver_prefix or durable.deliver_subject.",
                    )


def _check_rings(topology: Topology, links: list[Link], problems: Problems) -> None:
    ring_of = graphs.components((link.origin, link.copy) for link in links)
    ringed = [link for link in links if ring_of[link.origin] == ring_of[link.copy]]
    onward: dict[Address, list[Link]] = defaultdict(list)
    for link in ringed:
        onward[link.origin].append(link)
    local = [link for link in ringed if link.origin.place == link.copy.place]
    local_ring_of = graphs.components((link.origin, link.copy) for link in local)
    for link in ringed:
        if link.mirror and all(other.mirror for other in ringed if ring_of[other.copy] == ring_of[link.copy]):
            problems.add(link.path, "mirrors form a ring, so no message can enter it. Use mode: source.")
        elif _comes_back(link, onward):
            problems.add(
                link.path,
                f"a message copied from {link.origin} would come back and be copied again, without end. "
                "Give the links of this ring filter_subjects that do not overlap, or copy into separate streams.",
            )
        elif link.origin.place == link.copy.place and local_ring_of[link.origin] == local_ring_of[link.copy]:
            single = link.source.get("filter_subject")
            if not single or subjects.any_overlap([single], topology.streams[link.copy].subjects):
                problems.add(
                    link.path,
                    "inside one account, the server accepts a ring only of ephemeral or managed links that each have "
                    "one filter, outside the copy's own subjects. Change this link, or copy into a separate stream.",
                )


def _comes_back(start: Link, onward: Mapping[Address, list[Link]]) -> bool:
    """Whether some subject that `start` copies can reach it a second time."""
    waiting = [(start.copy, pattern) for pattern in _passes(start, ">")]
    seen = set(waiting)
    while waiting:
        stream, pattern = waiting.pop()
        for link in onward[stream]:
            for passed in _passes(link, pattern):
                if link is start:
                    return True
                if (link.copy, passed) not in seen:
                    seen.add((link.copy, passed))
                    waiting.append((link.copy, passed))
    return False


def _passes(link: Link, pattern: str) -> Iterable[str]:
    """What the subjects in `pattern` are stored as in the link's copy."""
    renamed = {transform["src"]: transform["dest"] for transform in link.source.get("subject_transforms", ())}
    for subject in filters_of(link.reading):
        if shared := subjects.intersection(subject, pattern):
            yield subjects.transformed(renamed[subject]) if renamed.get(subject) else shared
