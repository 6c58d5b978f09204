"""Apply the subject table to a route: one grant for each subject at each boundary."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import NamedTuple

from ..nats import subject_table
from ..nats.subject_table import GATEWAY_REPLY, LINK_KINDS, MANY_ANSWERS, NEEDS_OF, REQUESTER_KINDS, SubjectRule
from ..nats.versions import PLAIN_GATEWAY_REPLIES, Version
from ..topology import derived_names
from ..topology.model import Boundary, Topology, Wiring


class Grant(NamedTuple):
    """One subject that must cross one boundary. An import can rename it to `copy_side_subject`."""

    need: SubjectRule
    boundary: Boundary
    subject: str
    copy_side_subject: str
    wiring: Wiring

    @property
    def leaf_direction(self) -> str:
        """`publish` if it travels from the leaf to the hub, else `subscribe`."""
        sender = self.boundary.copy_side if self.need.toward_origin else self.boundary.origin_side
        return "publish" if sender == self.boundary.leaf else "subscribe"

    @property
    def where(self) -> str:
        origin_side, copy_side, leaf = self.boundary
        if leaf is None:
            return f"export of {origin_side.account}, import of {copy_side.account}"
        return f"{self.leaf_direction} permission of leaf {leaf} in {copy_side if leaf == origin_side else origin_side}"

    @property
    def needed_by(self) -> str:
        kind, owner = self.wiring.kind, self.wiring.owner
        if kind in LINK_KINDS:
            return f"link {owner}"
        role = "caller" if kind == "caller" else "writer" if kind in REQUESTER_KINDS else "reader"
        return f"{role}s of {owner}"


class Grants:
    """`old_leaves` are the sites that need a grant for replies through their hub's gateways."""

    def __init__(self, topology: Topology, old_leaves: Collection[str] = ()) -> None:
        self._sites, self._routes, self._old_leaves = topology.sites, topology.routes, old_leaves

    def of(self, wiring: Wiring) -> list[Grant]:
        """In the table's order, and for each subject from the origin's side to the far end."""
        route = self._routes.of(wiring)
        if not route:
            return []
        prefixes = self._routes.api_prefixes(route, wiring.api_prefix)
        # Naming the domain keeps one leaf from seeing the flow control of another's stream of the same name.
        domain = self._sites[wiring.origin.site].domain if any(boundary.leaf for boundary in route) else "*"
        values = {
            "stream": wiring.origin.name,
            "consumer": wiring.consumer,
            "deliver": wiring.deliver,
            "domain": domain,
        }
        grants = []
        for need in MANY_ANSWERS if wiring.many_answers else NEEDS_OF[wiring.kind]:
            for index, boundary in enumerate(route):
                if need.export:
                    copy_side = need.subject(api=prefixes[index + 1], **values)
                    origin_side = copy_side if boundary.leaf else need.subject(api=prefixes[index], **values)
                    grants.append(Grant(need, boundary, origin_side, copy_side, wiring))
                elif boundary.leaf:
                    imported = any(later.leaf is None for later in route[index:])
                    reply = subject_table.IMPORTED_REPLIES if imported else _own_replies(wiring)
                    grants.append(Grant(need, boundary, reply, reply, wiring))
        for boundary in route if self._old_leaves else ():
            if boundary.leaf == boundary.origin_side and boundary.origin_side.site in self._old_leaves:
                grants.append(Grant(GATEWAY_REPLY, boundary, GATEWAY_REPLY.template, GATEWAY_REPLY.template, wiring))
        return grants


def old_leaves(topology: Topology, versions: Mapping[str, Version | None], recorded: Collection[str] = ()) -> set[str]:
    """The leaves of superclusters that are too old for plain replies. One of unknown version stays as `recorded`."""
    found = set()
    for site in topology.sites.values():
        if site.hub and topology.sites[site.hub].clusters:
            version = versions.get(site.name)
            if version < PLAIN_GATEWAY_REPLIES if version else site.name in recorded:
                found.add(site.name)
    return found


def _own_replies(wiring: Wiring) -> str:
    if wiring.kind not in LINK_KINDS:
        return f"{wiring.inbox or derived_names.inbox_prefix(wiring.target.place)}.>"
    if not wiring.narrow_reply:
        return subject_table.SOURCE_REPLIES
    return subject_table.narrow_reply(wiring.api_prefix, wiring.origin.name)
