"""What only a cluster's dead nodes held, and whether the user has consented to go on without it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from ..base.errors import Problems, listing
from ..deploy.plan import PlanEntry
from ..topology import derived_names
from ..topology.objects import Address, Place
from .roster import Roster
from .state import Group, SiteState, majority

# By account and stream, the consumers that the meta group has assigned to some node.
Assigned = Mapping[Place, Mapping[str, tuple[str, ...]]]


@dataclass(frozen=True)
class Lost:
    """A stream or a consumer of which no answering node has a replica."""

    stream: Address
    consumer: str = ""

    def __str__(self) -> str:
        return f"{self.stream}/{self.consumer}" if self.consumer else str(self.stream)

    @property
    def name(self) -> str:
        """Its name in the subjects of the JetStream API."""
        return f"{self.stream.name}.{self.consumer}" if self.consumer else self.stream.name

    @property
    def kind(self) -> str:
        return "consumer" if self.consumer else "stream"

    @property
    def is_scratch(self) -> bool:
        return derived_names.is_scratch(self.consumer or self.stream.name)


def may_have_lost_consumers(stream: Group) -> bool:
    """Only on a replicated limits stream can a consumer have fewer replicas than its stream."""
    return stream.replicas > 1 and stream.config.get("retention", "limits") == "limits"


def find(roster: Roster, state: SiteState, assigned: Assigned) -> list[Lost]:
    """List what is assigned to some node, and held by none that has answered."""
    held = {(roster.address_of(group), group.consumer) for group in state.groups}
    found = []
    for place, streams in sorted(assigned.items()):
        for name, consumers in sorted(streams.items()):
            address = Address(*place, name)
            if (address, "") not in held:
                found.append(Lost(address))
            else:
                found += [Lost(address, consumer) for consumer in consumers if (address, consumer) not in held]
    return found


def names_by_account(lost: Iterable[Lost]) -> dict[Place, tuple[str, ...]]:
    names: dict[Place, tuple[str, ...]] = {}
    for one in lost:
        names[one.stream.place] = (*names.get(one.stream.place, ()), one.name)
    return names


def is_deleted_first(roster: Roster, lost: Lost) -> bool:
    """Tell whether the run deletes this before it removes the node, so that the topology's own rules create it anew.

    The server would bring a stream back from sequence 1, behind its copies. That is left to it only for a stream whose
    config the topology does not have.
    """
    stream = roster.topology.streams.get(lost.stream)
    return bool(lost.consumer or lost.is_scratch or (stream and stream.managed))


def check(roster: Roster, state: SiteState, lost: list[Lost], problems: Problems) -> None:
    """Refuse to remove the dead retired nodes while that gives up anything without consent."""
    dead = [member for member in state.down if roster.leaver_of(member)]
    names = listing(map(roster.name_of, dead))
    path = f"{roster.site.path}.retired"
    outvoted = list(_outvoted(state))
    at_stake = [*(str(one) for one in lost if not one.is_scratch), *map(roster.label, outvoted)]
    if at_stake and (others := [member for member in state.down if member not in dead]):
        problems.add(
            path,
            f"{names} stays a member for now. {listing(map(roster.name_of, others))} is down too, and may hold "
            f"{listing(at_stake)}. Bring that node back, or retire it as well.",
        )
        return
    unknown = sorted(set(state.accounts) - roster.places.keys())
    if unknown and any(leaver.has_streams for leaver in map(roster.leaver_of, dead) if leaver):
        problems.add(
            path,
            f"{names} is down, and may have held the only replica of a stream in the account {listing(unknown)}. "
            "Declare that account with a login, so that its streams can be checked.",
        )
    way_back = f"Bring {names} back, so that it can be drained"
    if any(leaver and leaver.is_barred for leaver in map(roster.leaver_of, dead)):
        way_back = f"To start {names} again, take it out of retired and deploy"
    for one in lost:
        if not _has_consent(roster, one):
            cost = "its position" if one.consumer else "its messages and its consumers"
            problems.add(
                path,
                f"only {names} holds the {one.kind} {one}, and it is down. {way_back}. To give up {cost}, "
                f"{_way_to_consent(roster, one)}.",
            )
    for stream in outvoted:
        declared = roster.declaration_of(stream)
        if not declared or "message_loss" not in declared.allow:
            problems.add(
                path,
                f"most replicas of {roster.label(stream)} are on {names}, so its newest messages may be only there. "
                f"{way_back}. To go on with the replica that is left, give that stream allow: [message_loss].",
            )


def changes(roster: Roster, state: SiteState, lost: list[Lost]) -> Iterator[PlanEntry]:
    """Describe for a plan what is given up with the dead nodes."""
    names = listing(roster.name_of(member) for member in state.down if roster.leaver_of(member))
    for one in lost:
        if not one.is_scratch:
            action = "delete" if is_deleted_first(roster, one) else "recreate"
            stream = roster.topology.streams.get(one.stream)
            address = str(stream.declared_address if stream and not one.consumer else one)
            kind = "bucket" if stream and stream.bucket and not one.consumer else one.kind
            note = f"only {names} held it, with {'its position' if one.consumer else 'an unknown number of messages'}"
            yield PlanEntry(action, kind, address, note=note, needs_consent=True)
    for group in _outvoted(state):
        note = f"most of its replicas were on {names}, and its newest messages may be lost"
        yield PlanEntry("repair", "stream", roster.label(group), note=note, needs_consent=True)


def _outvoted(state: SiteState) -> Iterator[Group]:
    """Find the streams that have a majority on dead nodes. A message counts as stored once a majority has it."""
    down = {member.id for member in state.down}
    for stream in state.streams:
        if sum(peer.id in down for peer in stream.peers) >= majority(len(stream.peers)):
            yield stream


def _has_consent(roster: Roster, lost: Lost) -> bool:
    topology = roster.topology
    if lost.is_scratch:
        return True
    if not lost.consumer:
        stream = topology.streams.get(lost.stream)
        return bool(stream and (stream.absent or "recreate" in stream.allow))
    for link in topology.links:
        # A link's durable is set to its copy's position again, and a limits stream has kept its messages.
        if link.durable and (link.origin, link.durable.name) == (lost.stream, lost.consumer):
            return True
    return any(
        consumer.absent or "recreate" in consumer.allow
        for consumer in topology.consumers
        if (consumer.stream, consumer.name) == (lost.stream, lost.consumer)
    )


def _way_to_consent(roster: Roster, lost: Lost) -> str:
    topology = roster.topology
    if not lost.consumer:
        if stream := topology.streams.get(lost.stream):
            return f"add allow: [recreate] to {stream.path}"
        return f"declare it under streams as `{lost}: {{managed: false, allow: [recreate]}}`"
    for consumer in topology.consumers:
        if (consumer.stream, consumer.name) == (lost.stream, lost.consumer):
            return f"add allow: [recreate] to {consumer.path}"
    return f"declare it under consumers as `{lost}: {{state: absent}}`"
