"""Who should be in a site's cluster, by the topology and by what its hosts have reported."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from ..topology.model import Site, Topology
from ..topology.objects import Address, Place, Stream
from .state import Group, Node, Peer, SiteState, peer_id


@dataclass(frozen=True)
class Starter:
    """A declared host whose server this run has to start. `node` is that server as it is expected to be."""

    host: str
    node: Node
    has_config: bool
    has_streams: bool


@dataclass(frozen=True)
class Leaver:
    """A retired node. `name` is its server's name, or its peer id.

    The facts after `host` come from that host. It is empty if the run has not been able to look at one.
    """

    name: str
    host: str = ""
    is_running: bool = False
    # Whether its config has the line that keeps it from starting.
    is_barred: bool = False
    has_streams: bool = True
    can_reload: bool = False
    can_stop: bool = False
    # Whether it is a host of the inventory that --limit leaves out.
    is_outside_the_run: bool = False


@dataclass(frozen=True)
class Roster:
    """`declared` has the server names of the site's hosts. It is None where hand-written configs choose the names."""

    topology: Topology
    site: Site
    declared: frozenset[str] | None
    # The site's accounts that have a login, by the id that the servers give them.
    places: Mapping[str, Place]
    leavers: tuple[Leaver, ...] = ()
    starters: tuple[Starter, ...] = ()
    # Whether a host that this run has looked at has streams on its disk.
    holds_streams: bool = False

    def leaver_of(self, member: Peer) -> Leaver | None:
        return next((one for one in self.leavers if member.id in (peer_id(one.name), one.name)), None)

    def name_of(self, member: Peer) -> str:
        """Name a member. The servers may have forgotten a name that the topology still has."""
        known = (*(self.declared or ()), *(leaver.name for leaver in self.leavers))
        return next((name for name in known if peer_id(name) == member.id), member.name)

    def leaving(self, state: SiteState) -> list[Peer]:
        """The retired nodes that are still members."""
        return [member for member in state.members if self.leaver_of(member)]

    def strays(self, state: SiteState) -> list[Peer]:
        """The members that are neither declared nor retired."""
        if self.declared is None:
            return []
        others = (member for member in state.members if not self.leaver_of(member))
        return [member for member in others if self.name_of(member) not in self.declared]

    def staying(self, state: SiteState) -> list[Node]:
        """The nodes that have answered and that the topology keeps."""
        others = {member.name for member in (*self.leaving(state), *self.strays(state))}
        return [node for node in state.nodes.values() if node.name not in others and state.member(node.name)]

    def address_of(self, group: Group) -> Address:
        """The address of a group's stream. An account that the topology lacks goes by its id."""
        place = self.places.get(group.account, Place(self.site.name, group.account))
        return Address(*place, group.stream)

    def label(self, group: Group) -> str:
        address = self.address_of(group)
        return f"{address}/{group.consumer}" if group.consumer else str(address)

    def declaration_of(self, group: Group) -> Stream | None:
        return self.topology.streams.get(self.address_of(group))

    def replicas_to_keep(self, group: Group) -> int:
        """How many replicas a stream needs from now on. That is fewer than it has if the topology lowers them."""
        if group.is_lease_record:
            return 1
        stream = self.declaration_of(group)
        if not stream or not stream.managed or group.account not in self.places:
            return group.replicas
        return int(min(group.replicas, stream.config.get("num_replicas") or group.replicas))
