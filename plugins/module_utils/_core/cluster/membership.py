"""Decide the next change of a cluster's members, and what speaks against the whole change.

Nothing is remembered between decisions. Each is made from the cluster as it is, so a killed run needs no record.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from ..base import units
from ..base.errors import Problems, listing
from ..deploy.plan import PlanEntry
from ..nats.versions import EMPTY_REPLICAS_WAIT, OLDEST_SUPPORTED, Version
from . import lowering, placement, replica_moves
from .roster import Leaver, Roster, Starter
from .state import Group, Node, Peer, SiteState

# The hosts carry out these three, which are steps of `order.STEPS` too.
JOIN = "join"
CLOSE = "close"
STOP = "stop"
DRAIN = "drain"
REMOVE = "remove"


class Change(NamedTuple):
    """One thing to do. `node` is the server that it is done to, and `hosts` are those that have a part in it."""

    kind: str
    node: str = ""
    hosts: tuple[str, ...] = ()


def next_change(roster: Roster, state: SiteState) -> Change | None:
    """Nodes start first, then dead nodes leave, and then live ones. Return None when nothing more can be done."""
    returning = [starter for starter in _stopped(roster, state) if _is_returning(starter, state)]
    if returning and not state.leader:
        return Change(JOIN, hosts=tuple(starter.host for starter in returning))
    new = joiners(roster, state)
    if new and not state.leader and _oldest(roster, state) >= EMPTY_REPLICAS_WAIT:
        # An empty server's vote counts only once every member has voted.
        return Change(JOIN, hosts=tuple(starter.host for starter in new))
    for starter in (*returning, *new):
        return Change(JOIN, starter.node.name, (starter.host,))
    if not state.leader:
        return None
    leaving = _leaving(roster, state)
    live = [(member, leaver) for member, leaver in leaving if member.name in state.nodes]
    # The server could otherwise rebuild or move a replica onto a node that leaves next.
    if still_open := [leaver for member, leaver in live if leaver.can_reload and _is_open(state, member)]:
        return Change(CLOSE, hosts=tuple(leaver.host for leaver in still_open))
    for member, leaver in leaving:
        if member.name not in state.nodes:
            return _stop(leaver) if _needs_stopping(leaver) else Change(REMOVE, member.id)
    for member, leaver in live:
        return Change(DRAIN, member.name) if held_by(state, member) else _stop(leaver)
    return next((_stop(leaver) for leaver in _unbarred_outsiders(roster, state)), None)


def has_work(roster: Roster, state: SiteState) -> bool:
    """Tell whether a deploy has to take the steps for members. Otherwise stopped servers start with the reloads."""
    if not state.leader:
        return roster.holds_streams and bool(joiners(roster, state))
    nodes = (*joiners(roster, state), *_leaving(roster, state), *_unbarred_outsiders(roster, state))
    return bool(nodes) or state.is_leased


def joiners(roster: Roster, state: SiteState) -> list[Starter]:
    """List the servers that start without the cluster's state.

    They start one at a time. On an older version, two of them can otherwise elect one of themselves, and the cluster
    then forgets its streams. A cluster that is new to a supercluster has nobody to join, and starts as a whole.
    """
    clusters = {node.cluster for node in state.nodes.values()}
    return [
        starter
        for starter in _stopped(roster, state)
        if not _is_returning(starter, state) and (not state.leader or starter.node.cluster in clusters)
    ]


def held_by(state: SiteState, member: Peer) -> list[Group]:
    """List the streams that have a replica on this member, or that have a consumer with one."""
    keys = {
        (group.account, group.stream)
        for group in state.groups
        if member.name in group.held or any(peer.id == member.id for peer in group.peers)
    }
    return [stream for stream in state.streams if (stream.account, stream.stream) in keys]


def narrow_consumers(roster: Roster, state: SiteState, member: Peer) -> list[tuple[Group, int]]:
    """List the durables that a dead member's removal endangers, each with the number of its stream's peers.

    The server puts every durable of a stream that loses a peer on all of that stream's peers. One that had fewer can
    then elect an empty replica, and start over. So it has to be given all the replicas in an orderly way first.
    """
    return [
        (consumer, len(stream.peers))
        for stream in held_by(state, member)
        for consumer in state.groups_of(stream.account, stream.stream)[1:]
        if stream.leader and consumer.leader and not stream.is_moving and stream.account in roster.places
        if consumer.config.get("durable_name") and len(consumer.peers) < len(stream.peers)
    ]


def unfinished_replicas(state: SiteState) -> list[Group]:
    """List the streams with a replica on a running node that has yet to start or to catch up."""
    return [
        stream
        for stream in state.streams
        if any(node in state.nodes and node not in stream.working_nodes for node in stream.nodes)
    ]


def has_dead_leavers(roster: Roster, state: SiteState) -> bool:
    return any(map(roster.leaver_of, state.down))


def check(roster: Roster, state: SiteState, problems: Problems) -> None:
    """Refuse a change of members that could not be finished, and warn of what a run leaves as it is."""
    path = f"{roster.site.path}.retired"
    for starter in joiners(roster, state):
        if state.leader and starter.has_streams:
            problems.add(
                starter.host,
                f"it is no member of {roster.site.name} and has streams on its disk, which a server deletes when it "
                "joins. Save what you need of them, and give it an empty nats_server_data_dir.",
            )
    for member in roster.leaving(state):
        leaver = roster.leaver_of(member)
        if leaver and leaver.is_outside_the_run and member.name in state.nodes:
            problems.warn(path, f"{leaver.name} stays a member for now, since its host is outside this run.")
    _check_way_in(roster, state, problems)
    if not _leaving(roster, state):
        return
    if len(roster.site.hosts) == 1:
        problems.add(
            path,
            "this leaves a single server, and streams do not survive the change from a cluster to one. Keep at least "
            "two hosts, or back the streams up and restore them on a new site.",
        )
        return
    _check_live_leavers(roster, state, problems)
    _check_room(roster, state, problems)


def changes(roster: Roster, state: SiteState) -> Iterator[PlanEntry]:
    """Describe for a plan each node that joins or leaves."""
    site = roster.site.name
    for starter in joiners(roster, state):
        if roster.declared is not None and state.leader and not state.member(starter.node.name):
            note = (
                "it gets replicas from nodes that leave" if roster.leaving(state) else "it stays empty until rebalance"
            )
            yield PlanEntry("join", "node", f"{site}/{starter.node.name}", note=note)
    for member, _leaver in _leaving(roster, state):
        yield PlanEntry("leave", "node", f"{site}/{roster.name_of(member)}", note=_what_moves(roster, state, member))
    for leaver in _unbarred_outsiders(roster, state):
        yield PlanEntry("disable", "node", f"{site}/{leaver.name}", note="it has left, and is kept from starting")


def stop_by_hand(name: str) -> str:
    return (
        f"{name} holds nothing any more, but this run cannot stop its server. Stop it, keep it from starting again, "
        "and deploy once more."
    )


def _oldest(roster: Roster, state: SiteState) -> Version:
    return min(node.version for node in (*state.nodes.values(), *(starter.node for starter in roster.starters)))


def _stopped(roster: Roster, state: SiteState) -> list[Starter]:
    """Another run may have started a server since this run looked at its host."""
    return [starter for starter in roster.starters if starter.node.name not in state.nodes]


def _is_returning(starter: Starter, state: SiteState) -> bool:
    if not state.leader:
        return starter.has_config
    return starter.has_config and (not starter.node.name or bool(state.member(starter.node.name)))


def _leaving(roster: Roster, state: SiteState) -> list[tuple[Peer, Leaver]]:
    """List the retired members that this run removes. It leaves a running one alone whose host is outside the run."""
    pairs = ((member, roster.leaver_of(member)) for member in state.members)
    return [
        (member, leaver)
        for member, leaver in pairs
        if leaver and not (leaver.is_outside_the_run and member.name in state.nodes)
    ]


def _is_open(state: SiteState, member: Peer) -> bool:
    return not state.nodes[member.name].is_closed


def _needs_stopping(leaver: Leaver) -> bool:
    return bool(leaver.host) and (not leaver.is_barred or (leaver.is_running and leaver.can_stop))


def _stop(leaver: Leaver) -> Change:
    return Change(STOP, leaver.name, (leaver.host,) if _needs_stopping(leaver) else ())


def _unbarred_outsiders(roster: Roster, state: SiteState) -> list[Leaver]:
    """List the retired nodes that have left, and that could start and become voters again.

    A server that runs and does not answer in this cluster may be another cluster's by now, so it is left alone.
    """
    return [
        leaver
        for leaver in roster.leavers
        if state.leader and not state.member(leaver.name) and _needs_stopping(leaver)
        if not leaver.is_running or leaver.name in state.nodes
    ]


def _check_way_in(roster: Roster, state: SiteState, problems: Problems) -> None:
    """A new node's routes name only declared hosts, so one of those has to be in its cluster already."""
    if not (_leaving(roster, state) or any(leaver.host and not leaver.is_barred for leaver in roster.leavers)):
        return
    returning = (starter.node for starter in roster.starters if _is_returning(starter, state))
    answering = roster.staying(state) if state.leader else state.nodes.values()
    reachable = {node.cluster for node in (*answering, *returning)}
    for cluster in sorted({starter.node.cluster for starter in joiners(roster, state)} - reachable):
        problems.add(
            f"{roster.site.path}.retired",
            f"no present node of {cluster} would stay, and the new hosts would form a cluster of their own. Keep one "
            "of the present nodes in this deploy, and retire it in the next.",
        )


def _check_live_leavers(roster: Roster, state: SiteState, problems: Problems) -> None:
    path = f"{roster.site.path}.retired"
    live = [(member, leaver) for member, leaver in _leaving(roster, state) if member.name in state.nodes]
    starting = {starter.node.name for starter in roster.starters}
    down = [roster.name_of(member) for member in state.down if not roster.leaver_of(member)]
    if live and "" not in starting and (absent := [name for name in down if name not in starting]):
        problems.add(
            path,
            f"{listing(leaver.name for _member, leaver in live)} is not stopped while {listing(absent)} is down, since "
            "that could cost the cluster or a stream its majority. Bring that node back, or retire it as well.",
        )
    for _member, leaver in live:
        if not leaver.can_stop:
            problems.warn(path, f"{leaver.name} is drained, but you have to stop it, since this run cannot.")
    for stream in {one.key: one for member, _leaver in live for one in held_by(state, member)}.values():
        if not _has_replica_to_move(roster, state, stream):
            continue
        for refusal in replica_moves.refusals(roster, stream):
            problems.add(path, refusal)
        if risk := replica_moves.risk(roster, state, stream):
            problems.warn(roster.label(stream), risk)


def _has_replica_to_move(roster: Roster, state: SiteState, stream: Group) -> bool:
    """A stream whose replicas are lowered to one keeps the one on a node that stays, if there is such a node."""
    stays = any(node.name in stream.nodes for node in roster.staying(state))
    return not (stays and roster.replicas_to_keep(stream) == 1)


def _check_room(roster: Roster, state: SiteState, problems: Problems) -> None:
    """Place each replica that has to move, the largest first, and refuse the streams that find no node."""
    nodes = {node.name: node for node in roster.staying(state)}
    for starter in _stopped(roster, state):
        name = starter.node.name or starter.host
        nodes[name] = replace(starter.node, name=name)
    leaving = [member for member, _leaver in _leaving(roster, state)]
    streams = {stream.key: stream for member in leaving for stream in held_by(state, member)}
    leaving_ids = {member.id for member in leaving}
    strays = {member.id: member.name for member in roster.strays(state)}
    for stream in sorted(streams.values(), key=lambda stream: -max(stream.max_bytes, stream.size)):
        wanted = roster.replicas_to_keep(stream)
        if wanted < stream.replicas and (kept := [strays[peer.id] for peer in stream.peers if peer.id in strays]):
            problems.add(roster.label(stream), lowering.refusal(roster.site.name, kept))
        if fault := replica_moves.rebuilding_fault(roster, state, stream):
            problems.add(f"{roster.site.path}.retired", fault)
        cluster = placement.cluster_of(stream, state.nodes)
        stay = [peer for peer in stream.peers if peer.id not in leaving_ids]
        # A replica on a member that is down and not retired stays where it is.
        keepers = [state.nodes.get(peer.name) or Node(peer.name, OLDEST_SUPPORTED) for peer in stay]
        while len(keepers) < wanted:
            takers = placement.takers(stream, cluster, keepers, nodes.values())
            if not takers:
                why = placement.why_none_takes(stream, cluster, keepers, nodes.values())
                count = "a node" if wanted == 1 else f"{wanted} nodes"
                problems.add(f"{roster.site.path}.retired", f"{roster.label(stream)} needs {count}, but {why}.")
                break
            chosen = max(takers, key=lambda node: node.store(stream.storage).room)
            nodes[chosen.name] = placement.with_replicas(chosen, stream, 1)
            keepers.append(chosen)


def _what_moves(roster: Roster, state: SiteState, member: Peer) -> str:
    streams = [stream for stream in held_by(state, member) if not stream.is_lease_record]
    if not streams:
        return "it holds nothing" if member.name in state.nodes else "it is down, and shares no stream with other nodes"
    size = units.rounded_size_text(sum(stream.size for stream in streams))
    names = listing((roster.label(stream).partition("/")[2] for stream in streams), 3)
    what = f"{len(streams)} replica{'s' if len(streams) > 1 else ''} with {size} ({names})"
    return f"other nodes take over {what}" if member.name in state.nodes else f"it is down; other nodes rebuild {what}"
