"""Even out one cluster's replicas and leaders, one move at a time."""

from __future__ import annotations

from .._client.replicas import HandOverLead
from .._core.base.errors import Failure
from .._core.cluster import balance, health
from .._core.cluster.balance import Move
from .._core.cluster.state import SiteState
from .leases import Leases
from .replica_moves import Cluster, finish_cut_short_moves, move_replica


def forecast(cluster: Cluster, state: SiteState) -> list[Move]:
    _require_health(cluster, state)
    return balance.forecast(cluster.roster, state)


def rebalance(cluster: Cluster, leases: Leases, state: SiteState, made: list[Move]) -> SiteState:
    """Add each move to `made` as it came out, and return the cluster as it is in the end."""
    roster = cluster.roster
    is_unfinished = any(stream.is_moving for stream in state.streams) or state.is_leased
    if not is_unfinished and not forecast(cluster, state):
        return state
    cluster.take_lease(leases, state, "a rebalance")
    state = cluster.survey()
    cluster.await_replicas([stream for stream in state.streams if stream.is_moving], [])
    finish_cut_short_moves(cluster, state)
    tried: set[tuple[object, ...]] = set()
    while True:
        state = cluster.survey()
        _require_health(cluster, state)
        move = balance.next_move(roster, state, tried)
        if not move:
            return state
        tried.add(move.identity)
        target = _carry_out(cluster, state, move)
        if target != move.source:
            made.append(move._replace(target=target))


def _carry_out(cluster: Cluster, state: SiteState, move: Move) -> str:
    """Return the node that has got the replica or the leadership."""
    stream = move.stream
    if move.is_of_leader:
        place = cluster.roster.places[stream.account]
        leader = str(cluster.dispatcher.one(place, HandOverLead(stream.stream, (move.target,))))
        cluster.await_replicas([stream], [])
        return leader
    cluster.dispatcher.say(f"Moving {cluster.roster.label(stream)} off {move.source}.")
    move_replica(cluster, state, stream, move.source, move.tags)
    arrived = (node for group in cluster.await_replicas([stream], [])[:1] for node in group.nodes)
    return next((node for node in arrived if node not in stream.nodes), move.source)


def _require_health(cluster: Cluster, state: SiteState) -> None:
    roster = cluster.roster
    faults = list(health.member_warnings(roster, state))
    if not state.has_working_leader:
        faults = [health.no_quorum(roster, state)]
    if faults:
        raise Failure(f"{roster.site.name} is not rebalanced until its members are as declared. {' '.join(faults)}")
