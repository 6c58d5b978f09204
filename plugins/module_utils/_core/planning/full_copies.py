"""Check each link for a copy that can refuse messages, which nats-server may then pass over."""

from __future__ import annotations

from ..history.standing import Standings
from ..history.tracking import Ends
from ..jetstream import ownership
from ..nats import copy_faults
from ..nats.schema import JSON
from ..topology.model import Topology
from .plan import JetStreamPlan
from .stream_planner import StreamPlanner


class FullCopies:
    """Refuses a new link that would lose messages for good at a limit of its copy, and warns of other such links.

    It runs once the streams are planned. `StreamChecks` warns of mirrors, so only their refusal is decided here.
    """

    def __init__(self, topology: Topology, streams: StreamPlanner, plan: JetStreamPlan) -> None:
        self._topology = topology
        self._streams = streams
        self._plan = plan

    def check(self, standings: Standings, may_refuse: bool) -> None:
        """Check every link. Without `may_refuse`, nothing is known of which links run, and so none is refused."""
        all_ends = [standing.ends for standing in standings.values()]
        # The members of a fleet share a link's name, so a new member does not make the link new.
        running = {ends.link.name for ends in all_ends if self._has_run(ends)}
        for ends in all_ends:
            self._check_link(ends, is_new=may_refuse and ends.link.name not in running)

    def _check_link(self, ends: Ends, is_new: bool) -> None:
        link = ends.link
        origin = self._streams.config_of(link.origin)
        copy = self._streams.config_of(link.copy)
        if not (origin and copy and ends.copy_account):
            return
        declared = self._topology.streams
        if link.mirror:
            path = declared[link.copy].path
            fault = copy_faults.full_mirror_fault(declared[link.origin].path, origin, copy)
        else:
            path = link.path
            version = ends.copy_account.version
            fault = copy_faults.full_source_fault(declared[link.copy].path, origin, copy, version, bool(link.durable))
        if not fault:
            return
        if is_new and self._needs_consent(ends, origin, copy):
            problem = f"{fault} To accept the loss, give {link.path} allow: [message_loss]."
            self._plan.problems.add(path, problem)
        elif not link.mirror and f"{path}: {fault}" not in self._plan.warnings:
            self._plan.warnings.append(f"{path}: {fault}")

    def _needs_consent(self, ends: Ends, origin: JSON, copy: JSON) -> bool:
        """Whether a full copy would lose messages for good, through a link that this run attaches.

        A max_msg_size is only warned of, since no message may ever reach it. A standby never holds up a failover.
        """
        link = ends.link
        if "message_loss" in link.allow or link.standby or not self._topology.streams[link.copy].managed:
            return False
        limits = copy_faults.refusing_limits(origin, copy)
        if link.mirror:
            limits = [key for key in limits if copy_faults.mirror_obeys(copy, key)]
        return bool(limits) and copy_faults.drops_what_is_copied(origin)

    def _has_run(self, ends: Ends) -> bool:
        """Whether either end shows that the link was set up before, if only for another member of its fleet.

        A member of which neither end can be asked may run the link.
        """
        link = ends.link
        if not (ends.origin_account or ends.copy_account):
            return True
        if ends.source or ends.handover or ends.consumer:
            return True
        is_marked = any(mark.name == link.name for mark in ownership.links(ends.copy).values())
        fleet = self._topology.sites[link.copy.site].fleet
        return is_marked or fleet in ownership.metadata(ends.origin).get(ownership.FEEDS, "").split()
