"""Tell when a change of members or of a stream's peers has really ended. The server's "success" comes long before."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from ..base.errors import listing
from ..jetstream import moves
from .state import Group, SiteState


@dataclass(frozen=True)
class Awaited:
    """What is awaited of the meta group, besides a leader."""

    # A server that is to be a current member, and how many nodes are to answer.
    joined: str = ""
    answering: int = 0
    # The peer id that is to be no member any more.
    removed: str = ""


def meta_fault(state: SiteState, awaited: Awaited) -> str:
    """Say what the meta group still lacks. The text is empty once it is as awaited."""
    if not state.leader:
        return "the cluster has no meta leader"
    if awaited.joined:
        member = state.member(awaited.joined)
        if not member or member.name not in state.nodes:
            return f"{awaited.joined} is no member yet"
        if not member.is_current:
            return f"{awaited.joined} has not caught up with the meta leader"
    if len(state.nodes) < awaited.answering:
        return f"only {len(state.nodes)} nodes answer"
    if awaited.removed and (member := state.member(awaited.removed)):
        return f"{member.name} is still a member"
    if state.size != len(state.members):
        return f"the meta group counts {state.size} voters, and lists {len(state.members)}"
    return ""


class Settling:
    """Watches streams and consumers over several readings, until each has all its replicas with all their messages.

    Under traffic, a follower is never level with its leader. So a replica has caught up once it holds what its leader
    held at an earlier reading. `without` is a node that is to hold nothing of these groups any more.
    """

    def __init__(self, without: str = "", may_be_short: Collection[tuple[str, str]] = ()) -> None:
        self._without = without
        self._may_be_short = may_be_short
        self._goals: dict[tuple[object, ...], int] = {}
        self._seen_current: set[tuple[object, ...]] = set()

    def faults(self, state: SiteState, groups: Iterable[Group]) -> list[str]:
        """Say what each group still lacks. A replica that is catching up shows its progress in the text."""
        return [f"{_name(group)} {fault}" for group in groups for fault in self._faults_of(state, group)]

    def _faults_of(self, state: SiteState, group: Group) -> Iterator[str]:
        if not group.leader:
            yield "has no leader"
            return
        if self._without in (*group.nodes, *group.held):
            yield f"is still on {self._without}"
        elif group.is_changing or (group.is_moving and not group.consumer):
            yield "is still moving"
        is_short = len(group.peers) < group.replicas and not group.consumer
        if is_short and (group.account, group.stream) not in self._may_be_short:
            yield f"has {len(group.peers)} of its {group.replicas} replicas"
        for peer in group.peers:
            if peer.is_current and peer.is_heard:
                self._seen_current.add((group.key, peer.id))
            if peer.name == group.leader or (peer.name not in state.nodes and state.member(peer.id)):
                # Nothing can be awaited of a member that is down.
                continue
            if peer.name not in group.held:
                yield f"has yet to start on {peer.name}"
            elif behind := self._behind(group, peer.name):
                yield behind
            elif (group.key, peer.id) not in self._seen_current:
                yield f"is not current on {peer.name}"

    def _behind(self, group: Group, node: str) -> str:
        if group.consumer:
            return ""
        goal = self._goals.setdefault((group.key, node), group.held[group.leader]["last_seq"])
        reached = group.held[node]["last_seq"]
        return f"is at sequence {reached} of {goal} on {node}" if reached < goal else ""


def losses(before: Iterable[Group], after: Iterable[Group]) -> list[str]:
    """Say what streams and consumers have lost between two readings, each of which found them settled."""
    later = {group.key: group for group in after if group.leader}
    found = []
    for old in before:
        new = later.get(old.key)
        if not old.leader or not new:
            continue
        old_state = old.held[old.leader]
        new_state = new.held[new.leader]
        if not old.consumer:
            if loss := moves.loss({"state": old_state}, {"state": new_state}):
                found.append(f"{_name(old)}: {loss}")
        # A new leader of several replicas may lack the last few acknowledgements, and delivers those messages again.
        elif len(old.peers) == 1 and new_state["stream_seq"] < old_state["stream_seq"]:
            found.append(
                f"{_name(old)}: the server has set this consumer back from sequence {old_state['stream_seq']} to "
                f"{new_state['stream_seq']}, so its clients get those messages again."
            )
    return found


def describe(faults: list[str]) -> str:
    return listing(faults, 3)


def _name(group: Group) -> str:
    return f"consumer {group.stream}/{group.consumer}" if group.consumer else f"stream {group.stream}"
