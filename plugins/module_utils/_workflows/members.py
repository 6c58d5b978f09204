"""Bring a cluster's members to those that the topology declares, one change at a time."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

from .._client.dispatch import Dispatcher, JobFailure
from .._client.members import AssignedNames, AwaitMeta, DeleteLost, RemoveMember
from .._client.replicas import HandOverLead
from .._client.site_state import SurveySite
from .._core.base.errors import Failure, Problems, listing
from .._core.cluster import health, lost, membership, placement, settling
from .._core.cluster.lost import Lost
from .._core.cluster.membership import Change
from .._core.cluster.roster import Roster
from .._core.cluster.settling import Awaited
from .._core.cluster.state import Group, Peer, SiteState
from .._core.deploy.plan import PlanEntry
from .._core.planning.plan import Step
from .._core.topology.objects import Address
from .leases import Leases
from .replica_moves import Cluster, finish_cut_short_moves, move_replica
from .run_plan import do

PURPOSE = "a change of members"
# A stream can land on a node that could not be closed to placement, and then has to move again.
_MOST_MOVES_OF_A_STREAM = 4
_SECONDS_FOR_AN_ELECTION = 20


@dataclass
class Stretch:
    """What one stretch of work has done, and the change for which it needs the hosts, if it has not ended."""

    removed: list[str] = field(default_factory=list)
    given_up: list[PlanEntry] = field(default_factory=list)
    # The streams whose replicas were lowered, as the topology declares, so that they fit on fewer nodes.
    lowered: list[PlanEntry] = field(default_factory=list)
    needs_hosts: Change | None = None
    # How many nodes answered before the hosts' work.
    answering: int = 0
    # Where the lease lies that stays taken meanwhile.
    lease: Address | None = None


def find_lost(roster: Roster, state: SiteState, dispatcher: Dispatcher) -> tuple[SiteState, list[Lost]]:
    """Find what only dead nodes held, and return it with the newer state that this took.

    The names are read before and after that state, so that a consumer which comes or goes meanwhile is not among them.
    """
    jobs = {
        place: AssignedNames(
            tuple(one.stream for one in state.streams if one.account == account and lost.may_have_lost_consumers(one))
        )
        for account, place in roster.places.items()
        if account in state.accounts
    }

    def assigned() -> lost.Assigned:
        answers = dispatcher.each(jobs)
        for place, answer in answers.items():
            if isinstance(answer, JobFailure):
                raise answer.failure(place)
        return answers

    before = assigned()
    state = dispatcher.one(roster.site.system, SurveySite())
    earlier = set(lost.find(roster, state, before))
    return state, [one for one in lost.find(roster, state, assigned()) if one in earlier]


def await_hosts_work(cluster: Cluster, change: Change, answered_before: int) -> None:
    """Wait for the meta group to take in what the hosts have just done."""
    awaited = Awaited()
    patience = cluster.patience
    may_lack_leader = False
    if change.kind == membership.JOIN and change.node:
        awaited = Awaited(joined=change.node)
    elif change.kind == membership.JOIN:
        awaited = Awaited(answering=answered_before + len(change.hosts))
        # A quorum may take a server too that has yet to start.
        may_lack_leader = bool(cluster.roster.starters)
        patience = min(patience, _SECONDS_FOR_AN_ELECTION) if may_lack_leader else patience
    fault = cluster.as_system(AwaitMeta(awaited, patience))
    if not fault or may_lack_leader:
        return
    state = cluster.survey()
    if not state.has_working_leader:
        raise Failure(health.no_quorum(cluster.roster, state), cause=health.NO_QUORUM)
    raise Failure(
        f"{cluster.roster.site.path}: after {cluster.patience:g} s, {fault}. Check its log and its routes. It cannot "
        "join while the same deploy changes the routes' login or TLS, and a node that was removed may have to wait "
        "five minutes. Then run this again."
    )


def change_members(cluster: Cluster, leases: Leases, stretch: Stretch) -> None:
    """Make changes until none is left, or until one needs the hosts."""
    roster = cluster.roster
    state = cluster.survey()
    if state.has_working_leader:
        stretch.lease = cluster.take_lease(leases, state, PURPOSE)
        # Another run may have changed the cluster while this one waited for the lease.
        state = cluster.survey()
        if finish_cut_short_moves(cluster, state):
            state = cluster.survey()
    moved: dict[tuple[str, ...], int] = defaultdict(int)
    while change := membership.next_change(roster, state):
        problems = Problems()
        membership.check(roster, state, problems)
        problems.raise_any()
        member = state.member(change.node)
        if change.kind == membership.STOP and change.node in state.nodes:
            # An earlier run may have given up waiting for one of the replicas that it had moved off this node.
            unfinished = membership.unfinished_replicas(state)
            cluster.await_replicas(unfinished, unfinished)
        if change.hosts:
            stretch.needs_hosts = change
            stretch.answering = len(state.nodes)
            return
        if change.kind == membership.STOP or not member:
            raise Failure(membership.stop_by_hand(change.node))
        if change.kind == membership.REMOVE:
            _remove(cluster, state, member, stretch)
        else:
            stream = membership.held_by(state, member)[0]
            moved[stream.key] += 1
            if moved[stream.key] > _MOST_MOVES_OF_A_STREAM:
                raise Failure(f"{roster.label(stream)} keeps returning to nodes that leave. Run this again.")
            _drain_of(cluster, state, member, stream, stretch)
        state = cluster.survey()
    if not state.has_working_leader:
        raise Failure(health.no_quorum(roster, state), cause=health.NO_QUORUM)


def _drain_of(cluster: Cluster, state: SiteState, member: Peer, stream: Group, stretch: Stretch) -> None:
    """Take one stream off a live node."""
    roster = cluster.roster
    if not stream.is_moving and roster.replicas_to_keep(stream) < stream.replicas:
        _lower(cluster, state, stream, stretch)
        return
    if member.name in stream.nodes and not stream.is_moving:
        # Without a node for it in its own cluster, the server would move the whole stream to another.
        its_cluster = placement.cluster_of(stream, state.nodes)
        keepers = [state.nodes[name] for name in stream.held if name != member.name]
        if not placement.servers_choices(stream, its_cluster, keepers, state.nodes.values()):
            why = placement.why_none_takes(stream, its_cluster, keepers, roster.staying(state))
            raise Failure(f"{roster.label(stream)} cannot leave {member.name}: {why}.")
    cluster.dispatcher.say(f"Moving {roster.label(stream)} off {member.name}.")
    move_replica(cluster, state, stream, member.name)


def _lower(cluster: Cluster, state: SiteState, stream: Group, stretch: Stretch) -> None:
    """Lower a stream's replicas as declared. The server keeps the leader's, so a node that stays has to lead first."""
    roster = cluster.roster
    address = roster.address_of(stream)
    wanted = roster.replicas_to_keep(stream)
    before = cluster.await_replicas([stream], [stream])
    if staying := tuple(node.name for node in roster.staying(state) if node.name in stream.nodes):
        cluster.dispatcher.one(address.place, HandOverLead(address.name, staying))
    cluster.update(address, {**stream.config, "num_replicas": wanted})
    if declared := roster.declaration_of(stream):
        kind = "bucket" if declared.bucket else "stream"
        fields = {"num_replicas": (stream.replicas, wanted)}
        stretch.lowered.append(PlanEntry("update", kind, str(declared.declared_address), fields=fields))
    _require_no_loss(cluster, before, cluster.await_replicas([stream], []))


def _remove(cluster: Cluster, state: SiteState, member: Peer, stretch: Stretch) -> None:
    """Remove a node that is down. The proof or the consent is judged just before, also if this run has drained it."""
    roster = cluster.roster
    state, gone = find_lost(roster, state, cluster.dispatcher)
    if not state.has_working_leader or member.name in state.nodes:
        return
    problems = Problems()
    lost.check(roster, state, gone, problems)
    problems.raise_any()
    given_up = list(lost.changes(roster, state, gone))
    cluster.review(given_up)
    for place, names in lost.names_by_account(one for one in gone if lost.is_deleted_first(roster, one)).items():
        cluster.dispatcher.one(place, DeleteLost(names))
        cluster.dispatcher.say(f"Gave up {listing(names)} in {place}.")
    stretch.given_up += given_up

    narrow = membership.narrow_consumers(roster, state, member)
    _scale(cluster, narrow)
    cluster.as_system(RemoveMember(member.id))
    if fault := cluster.as_system(AwaitMeta(Awaited(removed=member.id), cluster.patience)):
        raise Failure(f"{roster.site.path}: after its removal, {fault}. Run this again.")
    stretch.removed.append(roster.name_of(member))
    cluster.dispatcher.say(f"Removed {roster.name_of(member)} from {roster.site.name}.")

    dead = [one for one in state.down if roster.leaver_of(one)]
    still_dead = {stream.key for one in dead if one != member for stream in membership.held_by(state, one)}
    rebuilt = [stream for stream in membership.held_by(state, member) if stream.key not in still_dead]
    too_many = [stream for stream in rebuilt if roster.replicas_to_keep(stream) < stream.replicas]
    _require_no_loss(cluster, list(state.groups), cluster.await_replicas(rebuilt, too_many))
    _scale(cluster, [(consumer, len(consumer.peers)) for consumer, _widened_to in narrow])


def _scale(cluster: Cluster, consumers: list[tuple[Group, int]]) -> None:
    """Give each consumer this many replicas, and wait until all have the consumer's position."""
    for consumer, replicas in consumers:
        body = {"stream_name": consumer.stream, "config": {**consumer.config, "num_replicas": replicas}}
        api = f"CONSUMER.CREATE.{consumer.stream}.{consumer.consumer}"
        step = Step(f"consumer {cluster.roster.label(consumer)}", api, {**body, "action": "update"})
        do(cluster.dispatcher, cluster.roster.address_of(consumer).place, step)
    scaled = [consumer for consumer, _replicas in consumers]
    _require_no_loss(cluster, scaled, cluster.await_replicas(scaled, scaled))


def _require_no_loss(cluster: Cluster, before: list[Group], after: list[Group]) -> None:
    if losses := settling.losses(before, after):
        raise Failure(f"{cluster.roster.site.name}: {' '.join(losses)}", changed=True)
