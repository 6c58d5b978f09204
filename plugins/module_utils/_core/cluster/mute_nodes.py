"""Tell whether a node that has just started is mute, and may be started again.

Now and then, nats-server 2.10 starts with a Raft sender that drops every message. Such a node takes clients and answers
the system account, but it has no vote and its replicas never catch up. Only a restart ends that.
"""

from __future__ import annotations

from .state import SiteState

# A healthy node answers the meta leader every second.
SECONDS_TO_BE_HEARD = 8


def is_heard(state: SiteState, name: str, within: int) -> bool:
    """Tell whether the node leads the meta group, or has answered its leader in the last `within` nanoseconds."""
    member = state.member(name)
    return bool(member and (name == state.leader or 0 < member.silent_for < within))


def could_be_heard(state: SiteState, name: str) -> bool:
    """Tell whether the node is connected to a cluster whose meta leader would hear it."""
    return name in state.nodes and state.has_working_leader


def is_suspect(state: SiteState, name: str, waited: int) -> bool:
    """Tell whether a node seems mute, once it has had `waited` nanoseconds to be heard.

    If all nodes answer and yet elect no leader, any of them may be mute.
    """
    if state.has_working_leader:
        return name in state.nodes and not is_heard(state, name, waited)
    return name in state.nodes and len(state.nodes) >= state.size


def alone_in_memory(state: SiteState, name: str) -> list[str]:
    """Name the memory streams whose only replica is on this node. They may have taken messages since its start."""
    return [stream.stream for stream in state.streams if stream.storage == "memory" and list(stream.held) == [name]]
