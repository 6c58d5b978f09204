"""The state that the two halves of a failover, promotion and demotion, share."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from .._client.dispatch import Dispatcher
from .._core.deploy.plan import PlanEntry
from .._core.recovery.switching import Pair
from .._core.topology.model import Topology
from .leases import Leases
from .steps import read
from .way_back import WayBack

# Sees all changes of a run before they are made, and raises a Failure to stop them.
Review = Callable[[list[PlanEntry]], None]


@dataclass
class Switched:
    """What a failover has changed, and what it has to tell the user."""

    changes: list[PlanEntry] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    unfinished: list[str] = field(default_factory=list)
    # The streams that were switched, by the names that users know. `changes` covers their links and consumers too.
    streams: set[str] = field(default_factory=set)
    # Whether a new primary has refused a message of a tail. The plan that follows may raise its limits.
    has_refused_tail: bool = False


@dataclass(frozen=True)
class SwitchRun:
    """Everything that one failover works with. `timeout` is how long to wait for a mirror, in nanoseconds."""

    topology: Topology
    dispatcher: Dispatcher
    writable: Collection[str]
    timeout: int
    leases: Leases
    way_back: WayBack
    review: Review
    result: Switched = field(default_factory=Switched)

    def again(self, pair: Pair) -> Pair:
        """Read both ends of the pair again. An old primary that did not answer before is not asked."""
        link = pair.link
        return Pair(link, read(self.dispatcher, link.origin), read(self.dispatcher, link.copy) if pair.old else None)
