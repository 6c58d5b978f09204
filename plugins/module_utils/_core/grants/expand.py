"""Apply the subject table to a route: one grant for each subject at each boundary."""

from __future__ import annotations

from typing import NamedTuple

from ..nats import subject_table
from ..nats.subject_table import LINK_KINDS, NEEDS_OF, SubjectRule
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
        return f"link {self.wiring.owner}" if self.wiring.kind in LINK_KINDS else f"readers of {self.wiring.owner}"


class Grants:
    def __init__(self, topology: Topology) -> None:
        self._sites, self._routes = topology.sites, topology.routes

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
        for need in NEEDS_OF[wiring.kind]:
            for index, boundary in enumerate(route):
                if need.export:
                    copy_side = need.template.format(api=prefixes[index + 1], **values)
                    origin_side = copy_side if boundary.leaf else need.template.format(api=prefixes[index], **values)
                    grants.append(Grant(need, boundary, origin_side, copy_side, wiring))
                elif boundary.leaf:
                    imported = any(later.leaf is None for later in route[index:])
                    reply = subject_table.IMPORTED_REPLIES if imported else _own_replies(wiring)
                    grants.append(Grant(need, boundary, reply, reply, wiring))
        return grants


def _own_replies(wiring: Wiring) -> str:
    if wiring.kind not in LINK_KINDS:
        return f"{derived_names.inbox_prefix(wiring.target.place)}.>"
    if not wiring.narrow_reply:
        return subject_table.SOURCE_REPLIES
    return subject_table.narrow_reply(wiring.api_prefix, wiring.origin.name)
