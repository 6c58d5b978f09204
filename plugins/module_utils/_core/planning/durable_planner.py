"""Plan the consumers that links read through: which to create, and where to set them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from ..base import units
from ..history.standing import Standings
from ..history.tracking import Ends
from ..jetstream import ownership, sources
from ..jetstream.warrants import CopiedUpTo
from ..nats import subjects
from ..topology.model import Link, Topology
from ..topology.objects import Consumer, filters_of
from .consumer_planner import ConsumerPlanner
from .continuity import Continuity
from .linking import Relinking
from .plan import JetStreamPlan, Phase, Step, Wave
from .stream_planner import StreamPlanner

# Every ten seconds, a server looks for sources that have heard nothing for ten seconds, and starts those anew.
_NOTICED_AFTER = 22 * units.SECOND


class DurablePlanner:
    """It runs once the streams are planned."""

    def __init__(
        self,
        topology: Topology,
        standings: Standings,
        plan: JetStreamPlan,
        streams: StreamPlanner,
        consumers: ConsumerPlanner,
        relinking: Relinking,
        continuity: Continuity,
    ) -> None:
        self._topology, self._standings, self._plan = topology, standings, plan
        self._streams, self._consumers, self._relinking, self._continuity = streams, consumers, relinking, continuity

    def wanted(self, workable: Iterable[Link], others: Iterable[Link]) -> Iterator[Consumer]:
        """Of the `others`, whose copy this run cannot change, only a durable that went with its stream comes back."""
        paused = {(link.origin, link.copy) for link in self._relinking.paused}
        lost = [link for link in others if self._streams.is_new(link.origin) and self._has_run(link)]
        for link in lost:
            self._plan.waits_first = max(
                self._plan.waits_first, time_to_notice(self._standings[link.origin, link.copy].ends)
            )
        for link in (*workable, *lost):
            if not link.durable or not self._streams.config_of(link.origin):
                continue
            exists = link.durable.name in self._consumers.existing(link.origin)
            if not exists or (link.origin, link.copy) not in paused:
                yield self._marked(link, link.durable, exists)

    def position(self, links: Iterable[Link]) -> None:
        resumed = {(link.origin, link.copy): (at, filters) for link, at, filters in self._relinking.resumed}
        attached = {(link.origin, link.copy) for link in self._relinking.attached}
        for link in links:
            ends, standing = (link.origin, link.copy), self._standings[link.origin, link.copy]
            name = link.durable.name if link.durable else (standing.ends.consumer or {}).get("name", "")
            # The server replaces its own consumer when a mirror becomes a source.
            is_replaced = not link.durable and standing.ends.is_mirror and not link.mirror
            is_made_now = link.durable and ends in resumed
            if not (name in self._consumers.existing(link.origin) or is_made_now) or is_replaced:
                continue
            position, filters = resumed.get(ends, (0, []))
            is_new = self._streams.is_new(link.copy)
            if position >= standing.first_owed:
                self._reset(link, name, position + 1)
                self._release_copied(link, position, filters)
            elif ends in self._relinking.moved:
                self._reset(link, name, self._relinking.moved[ends])
            elif (is_new or (ends in attached and not standing.ends.is_attached)) and (
                sequence := self._continuity.rewind_to(link, is_new)
            ):
                self._reset(link, name, sequence)
            self._continuity.let_go(link)

    def _reset(self, link: Link, name: str, sequence: int) -> None:
        """Each of these sequences comes from the copy: it is the first that the link still owes there."""
        self._consumers.reset(link.origin, name, sequence, self._copied(link, sequence - 1))
        self._plan.reset_links.append(link)

    def _copied(self, link: Link, position: int) -> CopiedUpTo:
        return CopiedUpTo(str(link.copy), self._consumers.life_of(link.origin), position)

    def _has_run(self, link: Link) -> bool:
        ends = self._standings[link.origin, link.copy].ends
        return ends.is_attached or bool(ends.consumer)

    def _marked(self, link: Link, durable: Consumer, exists: bool) -> Consumer:
        ends = link.origin, link.copy
        metadata = {ownership.COPY: str(link.copy), ownership.FLEET: self._topology.sites[link.copy.site].fleet}
        config = dict(durable.config)
        if not exists or self._standings[ends].ends.needs_filters_marked:
            metadata[ownership.FILTERS] = " ".join(filters_of(config))
        if not exists:
            metadata[ownership.SINCE] = str(
                self._relinking.baselines.get(ends, self._standings[ends].ends.baseline).since
            )
            if ends in self._continuity.stopped:
                config["pause_until"] = ownership.STOPPED_UNTIL
        return replace(durable, config={**config, "metadata": {**config.get("metadata", {}), **metadata}})

    def _release_copied(self, link: Link, position: int, old_filters: list[str]) -> None:
        """A workqueue would keep for good what the copy stored, but had not acknowledged, when it was detached."""
        ends = self._standings[link.origin, link.copy].ends
        origin, copy = ends.origin, ends.copy
        if not origin or not copy or origin["config"]["retention"] != "workqueue":
            return
        if not origin["state"]["messages"] or origin["state"]["first_seq"] > position:
            return
        # An origin that is younger than its copy may have been recreated, and then the position says nothing of it.
        is_older = units.epoch_nanoseconds(origin["created"]) < units.epoch_nanoseconds(copy["created"])
        is_known = is_older or (ends.handover and ends.handover.replacement)
        may_purge = self._topology.streams[link.origin].managed and not origin["config"].get("deny_purge")
        shared = (subjects.intersection(old, new) for old in old_filters for new in filters_of(link.reading))
        if is_known and may_purge and old_filters:
            for subject in filter(None, shared):
                purge = {"seq": position + 1, "filter": subject}
                step = Step(link.path, f"STREAM.PURGE.{link.origin.name}", purge, warrant=self._copied(link, position))
                self._plan.add(Wave(Phase.RELEASE), link.origin.place, step)
        else:
            self._plan.warnings.append(
                f"{link.origin} keeps messages up to sequence {position} that {link.copy} has too."
            )


def time_to_notice(ends: Ends) -> int:
    """Tell how many nanoseconds a source may still need to notice that its durable has gone with the origin.

    Until then, the source would drop as many of a new durable's messages as it had from the old one, and acknowledge
    them. A run that may change the copy detaches the source instead of waiting.
    """
    if ends.origin or not (ends.link.durable and ends.copy and ends.source) or ends.is_mirror:
        return 0
    silence = (sources.state_of(ends.copy, ends.source) or {}).get("active", -1)
    return max(_NOTICED_AFTER - silence, 0) if silence >= 0 else 0
