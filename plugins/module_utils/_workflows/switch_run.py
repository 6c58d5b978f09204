"""What the two halves of a failover share: the run's means, and what it has to tell."""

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
    changes: list[PlanEntry] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    unfinished: list[str] = field(default_factory=list)
    # The streams whose links and consumers those changes stand for, by the names that users know.
    streams: set[str] = field(default_factory=set)
    # Whether a new primary has refused a message of a tail. The plan that follows may raise its limits.
    has_refused_tail: bool = False


@dataclass(frozen=True)
class SwitchRun:
    """`timeout` is how long to wait for a mirror, in nanoseconds."""

    topology: Topology
    dispatcher: Dispatcher
    writable: Collection[str]
    timeout: int
    leases: Leases
    way_back: WayBack
    review: Review
    result: Switched = field(default_factory=Switched)

    def again(self, pair: Pair) -> Pair:
        """Both ends as they are now."""
        link = pair.link
        return Pair(link, read(self.dispatcher, link.origin), read(self.dispatcher, link.copy) if pair.old else None)
