"""Check the consumer_limits of each origin against the consumers that its links read through."""

from __future__ import annotations

from collections.abc import Mapping

from ..base import units
from ..history.standing import Standings
from ..history.tracking import Ends
from ..jetstream.snapshot import AccountSnapshot
from ..nats import copy_faults, versions
from ..nats.schema import JSON
from ..topology.model import Link, Topology
from ..topology.objects import Address, Place
from . import holds
from .plan import JetStreamPlan
from .stream_planner import StreamPlanner


class OriginLimits:
    """Runs once the streams are planned. A fault that the plan would bring is refused, and an old one is warned of."""

    def __init__(
        self, topology: Topology, live: Mapping[Place, AccountSnapshot], streams: StreamPlanner, plan: JetStreamPlan
    ) -> None:
        self._topology = topology
        self._live = live
        self._streams = streams
        self._plan = plan

    def check(self, standings: Standings) -> None:
        for standing in standings.values():
            link = standing.ends.link
            self._check_origin(standing.ends, link.origin, standing.ends.origin)
            if link.standby:
                # After a failover, the link reads this end.
                self._check_origin(standing.ends, link.copy, standing.ends.copy)

    def _check_origin(self, ends: Ends, address: Address, info: JSON | None) -> None:
        link = ends.link
        config = self._streams.config_of(address) or {}
        if not config.get("consumer_limits"):
            return
        path = self._topology.streams[address].path_of("consumer_limits")
        if self._reads_through_durable(link, config):
            if lifetime := config["consumer_limits"].get("inactive_threshold"):
                self._warn(
                    f"{path}: the server deletes the durable of {link.path} once the copy has been away for "
                    f"{units.duration_text(lifetime)}, and the link then stops or loses messages. Remove "
                    "inactive_threshold, and set it on each client's consumer."
                )
            return
        fault = copy_faults.consumer_limit_fault(config)
        if not fault:
            return
        way_out = "Remove the limit, or give the link consumer: durable, which needs nats-server 2.14."
        message = f"{link.path} cannot read this stream: {fault}. {way_out}"
        # A copy that cannot be asked may have been attached long ago.
        may_be_attached = ends.is_attached or not ends.copy_account
        is_old = info and copy_faults.consumer_limit_fault(info["config"]) and may_be_attached
        if is_old or _is_failing_over(ends):
            self._warn(f"{path}: {message}")
        else:
            self._plan.problems.add(path, message)

    def _reads_through_durable(self, link: Link, origin: JSON) -> bool:
        """Newer servers make a durable by themselves on a workqueue or interest origin, whatever the link's kind."""
        if link.kind != "ephemeral":
            return True
        running = [self._live[end.place].version for end in (link.origin, link.copy) if end.place in self._live]
        return origin.get("retention", "limits") != "limits" and min(running) >= versions.SOURCING_DURABLES

    def _warn(self, message: str) -> None:
        """The members of a fleet share one warning."""
        if message not in self._plan.warnings:
            self._plan.warnings.append(message)


def _is_failing_over(ends: Ends) -> bool:
    """A failover goes ahead even if the old primary cannot follow it."""
    if not ends.link.standby or not ends.origin:
        return False
    has_taken_over = holds.took_over(ends.origin, ends.link.copy) and not ends.is_attached
    return has_taken_over or holds.awaits_promotion(ends.origin)
