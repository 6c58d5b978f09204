"""Apply the subject table to a route: one grant for each subject at each boundary."""

from __future__ import annotations

from typing import NamedTuple

from . import names, needs
from .needs import LINK_KINDS, NEEDS_OF, Need
from .topology.model import Boundary, Topology, Wiring
from .topology.routes import Routes


class Grant(NamedTuple):
    """One subject that must cross one boundary. An import can rename it: `far_subject` is its name on the far side."""

    need: Need
    boundary: Boundary
    subject: str
    far_subject: str
    wiring: Wiring

    @property
    def leaf_direction(self) -> str:
        """`publish` if it travels from the leaf to the hub, else `subscribe`."""
        sender = self.boundary.far if self.need.toward_origin else self.boundary.near
        return "publish" if sender == self.boundary.leaf else "subscribe"

    @property
    def where(self) -> str:
        near, far, leaf = self.boundary
        if leaf is None:
            return f"export of {near.account}, import of {far.account}"
        return f"{self.leaf_direction} permission of leaf {leaf} in {far if leaf == near else near}"

    @property
    def needed_by(self) -> str:
        return f"link {self.wiring.owner}" if self.wiring.kind in LINK_KINDS else f"readers of {self.wiring.owner}"


class Grants:
    def __init__(self, topology: Topology) -> None:
        self._sites = topology.sites
        self.routes = Routes(topology.sites)

    def of(self, wiring: Wiring) -> list[Grant]:
        """In the table's order, and for each subject from the origin's side to the far end."""
        route = self.routes.between(wiring.origin.place, wiring.target.place)
        if not route:
            return []
        prefixes = self.routes.api_prefixes(route, wiring.api_prefix)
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
                    far = need.template.format(api=prefixes[index + 1], **values)
                    near = far if boundary.leaf else need.template.format(api=prefixes[index], **values)
                    grants.append(Grant(need, boundary, near, far, wiring))
                elif boundary.leaf:
                    imported = any(later.leaf is None for later in route[index:])
                    reply = needs.IMPORTED_REPLIES if imported else _own_replies(wiring)
                    grants.append(Grant(need, boundary, reply, reply, wiring))
        return grants


def _own_replies(wiring: Wiring) -> str:
    if wiring.kind not in LINK_KINDS:
        return f"{names.inbox_prefix(wiring.target.place)}.>"
    if not wiring.narrow_reply:
        return needs.SOURCE_REPLIES
    second = [*wiring.api_prefix.split("."), "_"][1]
    return needs.SOURCE_REPLIES_V2.format(second_token_of_api_prefix=second, stream=wiring.origin.name)
