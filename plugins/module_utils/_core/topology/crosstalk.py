"""Find grants that also carry a message to something that it was not meant for.

A subject names neither an account nor a site. So whatever crosses a boundary for one consumer, stream or service
reaches every other that uses the same subject beyond that boundary.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from ..base.errors import Problems
from ..nats import subjects
from ..nats.subject_table import NEEDS_OF
from ..nats.subjects import SubjectIndex
from ..nats.versions import FEATURE_FLAGS
from .model import Topology, Wiring
from .objects import Address, Consumer, Place

_ACKING = {kind for kind, needs in NEEDS_OF.items() if any(need.purpose == "ack" for need in needs)}


class Mixup(NamedTuple):
    """What is meant for the consumer `own` reaches `other` too. `wirings` are the grants that carry it there."""

    own: Consumer
    other: Consumer
    wirings: frozenset[Wiring]


class _Spread:
    """Follows a subject over every boundary that lets it cross."""

    def __init__(self) -> None:
        self._exits: dict[Place, dict[str, dict[Place, set[Wiring]]]] = defaultdict(dict)
        self._indexes: dict[Place, SubjectIndex[str]] = defaultdict(SubjectIndex)

    def add(self, subject: str, start: Place, end: Place, wiring: Wiring) -> None:
        if subject not in self._exits[start]:
            self._indexes[start].add(subject, subject)
        self._exits[start].setdefault(subject, {}).setdefault(end, set()).add(wiring)

    def reached(self, subject: str, start: Place) -> dict[tuple[Place, str], frozenset[Wiring]]:
        """Return each account that a part of the subject reaches, with that part, and the grants on its way."""
        found: dict[tuple[Place, str], frozenset[Wiring]] = {(start, subject): frozenset()}
        waiting = [(start, subject)]
        while waiting:
            place, pattern = waiting.pop()
            for granted in self._indexes[place].overlapping(pattern):
                shared = subjects.intersection(pattern, granted) or pattern
                for end, wirings in self._exits[place][granted].items():
                    if (end, shared) not in found and end != start:
                        found[end, shared] = found[place, pattern] | wirings
                        waiting.append((end, shared))
        return found


def check(topology: Topology, problems: Problems) -> None:
    """Refuse a mix-up that an app has a part in. Warn of one among `readers`, which earlier releases have deployed."""
    of_apps = {wiring for app in topology.apps for wiring in app.wirings}
    consumed = {(use.stream, use.consumer) for app in topology.apps for use in app.uses}

    def has_an_app(mixup: Mixup) -> bool:
        is_consumed = any((one.stream, one.name) in consumed for one in (mixup.own, mixup.other))
        return is_consumed or not of_apps.isdisjoint(mixup.wirings)

    def report(mixups: Iterable[Mixup], key: str, describe: Callable[[Topology, Mixup], str]) -> None:
        # A fleet's consumer is declared once, so one of its members stands for all.
        first: dict[tuple[str, bool], Mixup] = {}
        for mixup in mixups:
            first.setdefault((mixup.own.path, has_an_app(mixup)), mixup)
        for (path, is_refused), mixup in first.items():
            (problems.add if is_refused else problems.warn)(path + key, describe(topology, mixup))

    unsafe = (one for one in shared_acks(topology) if topology.sites[one.own.stream.site].subject_format != "v2")
    report(unsafe, "", describe_shared_acks)
    report(_shared_deliveries(topology, consumed), ".deliver_subject", _describe_shared_delivery)
    if topology.apps:
        _check_requests(topology, problems)


def shared_acks(topology: Topology) -> Iterator[Mixup]:
    """Find the consumers whose acknowledgements in the v1 format reach a consumer of the same names elsewhere."""
    namesakes: dict[str, dict[Place, Consumer]] = defaultdict(dict)
    for consumer in topology.consumers:
        if not consumer.absent and consumer.config.get("ack_policy") != "none":
            namesakes[f"{consumer.stream.name}.{consumer.name}"][consumer.stream.place] = consumer
    spread = _Spread()
    readers: dict[Place, SubjectIndex[Wiring]] = defaultdict(SubjectIndex)
    for wiring in (wiring for wiring in topology.applications if wiring.kind in _ACKING):
        subject = f"{wiring.origin.name or '*'}.{wiring.consumer}"
        readers[wiring.origin.place].add(subject, wiring)
        for boundary in topology.routes.of(wiring):
            spread.add(subject, boundary.copy_side, boundary.origin_side, wiring)
    for subject, by_place in namesakes.items():
        strays: dict[Place, list[tuple[Place, frozenset[Wiring]]]] = {}
        for place, consumer in by_place.items() if len(by_place) > 1 else ():
            senders = {place: frozenset[Wiring]()}
            senders.update({one.target.place: frozenset([one]) for one in readers[place].covering(subject)})
            for sender, own_way in senders.items():
                if sender not in strays:
                    reached = spread.reached(subject, sender).items()
                    strays[sender] = [(end, way) for (end, _subject), way in reached if end in by_place]
                if stray := next((stray for stray in strays[sender] if stray[0] != place), None):
                    yield Mixup(consumer, by_place[stray[0]], own_way | stray[1])


def describe_shared_acks(topology: Topology, mixup: Mixup) -> str:
    return (
        f"an acknowledgement for {mixup.own} also acknowledges a message of {mixup.other}, which is then never "
        "processed. In the v1 format, it names only a stream and a consumer. Rename one of the consumers, or set "
        f"{topology.sites[mixup.own.stream.site].path}.subject_format: v2, which takes nats-server "
        f"{FEATURE_FLAGS.floor}."
    )


def _shared_deliveries(topology: Topology, consumed: set[tuple[Address, str]]) -> Iterator[Mixup]:
    spread = _Spread()
    readers: dict[tuple[Address, str], set[Place]] = defaultdict(set)
    for wiring in (wiring for wiring in topology.applications if wiring.kind == "push"):
        readers[wiring.origin, wiring.consumer].add(wiring.target.place)
        for boundary in topology.routes.of(wiring):
            spread.add(wiring.deliver, boundary.origin_side, boundary.copy_side, wiring)
    pushing = [one for one in topology.consumers if not one.absent and one.config.get("deliver_subject")]
    arriving: dict[tuple[Place, str], list[tuple[Consumer, frozenset[Wiring]]]] = defaultdict(list)
    for consumer in pushing:
        for heard, way in spread.reached(consumer.config["deliver_subject"], consumer.stream.place).items():
            arriving[heard].append((consumer, way))
    for consumer in pushing:
        key = consumer.stream, consumer.name
        for place in sorted({consumer.stream.place, *readers[key]}):
            # Two consumers of one account may share a subject on purpose, unless an app consumes just one.
            others = (pair for pair in arriving[place, consumer.config["deliver_subject"]] if pair[0] is not consumer)
            if found := next((pair for pair in others if pair[1] or key in consumed), None):
                yield Mixup(consumer, *found)


def _describe_shared_delivery(_topology: Topology, mixup: Mixup) -> str:
    return (
        f"the clients of {mixup.own} would also get the messages of {mixup.other}, which delivers to the same "
        "subject. Give each a deliver subject of its own. In a fleet, put {site} into it."
    )


def _check_requests(topology: Topology, problems: Problems) -> None:
    """Refuse an app's publish that a second stream would store, and a call that a stream would answer."""
    spread = _Spread()
    # Each subject that is sent in an account, with the key that asks for it, and the stream that it is meant for.
    sent: dict[tuple[Place, str, Address | None], str] = {}
    for app in topology.apps:
        for use in (use for use in app.uses if use.operation in ("publish", "call")):
            meant_for = use.stream if use.operation == "publish" else None
            sent.update({(app.place, subject, meant_for): use.path for subject in use.subjects})
    paths = {wiring: app.path for app in topology.apps for wiring in app.wirings}
    stored = _stored_subjects(topology)
    for wiring in (wiring for wiring in topology.applications if wiring.kind in ("publisher", "caller")):
        meant_for = wiring.origin if wiring.kind == "publisher" else None
        for boundary in topology.routes.of(wiring):
            spread.add(wiring.deliver, boundary.copy_side, boundary.origin_side, wiring)
            # Every client of an account on the way can use the grant.
            sent.setdefault((boundary.copy_side, wiring.deliver, meant_for), paths.get(wiring, ""))
    told = set()
    for (place, subject, meant_for), path in sent.items():
        for (end, shared), way in spread.reached(subject, place).items() if path not in told else ():
            blamed = path or next((paths[wiring] for wiring in way if wiring in paths), "")
            other = next((one for one in stored[end].overlapping(shared) if _takes(topology, one, meant_for)), None)
            if blamed and other and blamed not in told:
                told.add(blamed)
                problems.add(blamed, _describe_capture(topology, place, shared, meant_for, other))


def _stored_subjects(topology: Topology) -> dict[Place, SubjectIndex[Address]]:
    mirrors = {link.copy for link in topology.links if link.mirror and not link.absent}
    stored: dict[Place, SubjectIndex[Address]] = defaultdict(SubjectIndex)
    for stream in topology.streams.values():
        if not stream.absent and stream.address not in mirrors:
            # A stream without subjects takes its own name.
            for subject in stream.subjects or [stream.address.name]:
                stored[stream.address.place].add(subject, stream.address)
    return stored


def _takes(topology: Topology, stream: Address, meant_for: Address | None) -> bool:
    """A stream with no_ack may listen to calls. A publish that is meant for a standby's mirror goes to its primary."""
    if meant_for is None:
        return not topology.streams[stream].config.get("no_ack")
    return stream != meant_for and {stream, meant_for} not in topology.standby_pairs


def _describe_capture(topology: Topology, place: Place, subject: str, meant_for: Address | None, other: Address) -> str:
    start = f"{topology.name_of(other)} takes {subject} too, and can be reached from {place}"
    if meant_for is None:
        return f"{start}. It would store each call, and answer before the service. Give them different subjects."
    return (
        f"{start}. So it would store each message that is meant for {topology.name_of(meant_for)}. Give each stream "
        "subjects of its own, or publish to one and copy that with a link."
    )
