"""Keep a link's numbering right when one of its ends is created, or was put behind the other."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

from ..base import units
from ..base.errors import listing
from ..history import baselines, repair
from ..history.outcome import History, messages
from ..history.standing import Standing, Standings
from ..jetstream import ownership
from ..jetstream.ownership import Baseline, Handover
from ..jetstream.warrants import CopiedUpTo, KeptBy, Warrant
from ..nats.schema import JSON
from ..topology import derived_names
from ..topology.model import Link, Topology
from ..topology.objects import Address, Place
from .plan import JetStreamEdit, JetStreamPlan, Phase, Step, Wave

# Should a run end before it deletes a placeholder, the server does.
_PLACEHOLDER_LIFE = 3600 * units.SECOND


class Continuity:
    """Decides where origins start, which links wait, and which are stopped or moved.

    `have_run` are the ends of links that an earlier deploy is known to have set up. `on_hold` are the streams
    that a restore or a failover is at work on, each with what to say of that.
    """

    def __init__(
        self,
        topology: Topology,
        standings: Standings,
        can_write: Callable[[Place], bool],
        have_run: Collection[tuple[Address, Address]],
        plan: JetStreamPlan,
        on_hold: Mapping[Address, str],
    ) -> None:
        self._topology, self._standings, self._can_write, self._plan = topology, standings, can_write, plan
        # The first sequence of each origin, should it be created, and the origins that cannot be created yet.
        self.starts: dict[Address, int] = {}
        self.waiting: set[Address] = set()
        # By each link's ends: the sequence and the baseline from which it copies again, or that it has to stand still.
        self.restarts: dict[tuple[Address, Address], tuple[int, Baseline]] = {}
        self.stopped: set[tuple[Address, Address]] = set()
        # What this plan leaves broken, by the origin or the link's ends.
        self.unfinished: dict[object, str] = {}
        # The links that stay detached until their new origin has come as far as their copy.
        self.lagging: set[tuple[Address, Address]] = set()
        self.waiting |= on_hold.keys()
        self.unfinished.update((address, why) for address, why in on_hold.items() if why and can_write(address.place))
        self._mirrors = {link.copy for link in topology.present_links if link.mirror}
        outgoing: dict[Address, list[Standing]] = defaultdict(list)
        for standing in standings.values():
            outgoing[standing.ends.link.origin].append(standing)
        for origin, links in outgoing.items():
            if can_write(origin.place) and topology.streams[origin].managed and origin not in on_hold:
                self._place_origin(origin, links, have_run)
        for standing in standings.values():
            if not on_hold.keys().isdisjoint(standing.ends.key):
                continue
            if standing.ends.handover and standing.ends.handover.replacement:
                self._await_new_origin(standing, standing.ends.handover)
            elif standing.history and standing.ends.origin:
                self._mend(standing, standing.history)

    def holds_back(self, link: Link) -> bool:
        """Whether a link has to wait, since its durable would have to be set back on a site outside this run."""
        standing = self._standings[link.origin, link.copy]
        if self._can_write(link.origin.place) or standing.ends.is_attached or not self.rewind_to(link, False):
            return False
        self.unfinished[link.origin, link.copy] = (
            f"{link.path} waits: its durable has to be set back for this copy. Run this with site {link.origin.site}."
        )
        return True

    def rewind_to(self, link: Link, copy_is_new: bool) -> int:
        """Where to set the consumer of a link that is being attached, or 0 if it passes over nothing as it is."""
        standing = self._standings[link.origin, link.copy]
        ends, position = standing.ends, 0 if copy_is_new else standing.position or 0
        sequence = max(position + 1, standing.first_owed)
        holds_any = ends.origin and ends.origin["state"]["messages"]
        if not holds_any or ends.acknowledged < max(sequence, (ends.origin or {})["state"]["first_seq"]):
            return 0
        return sequence

    def let_go(self, link: Link) -> None:
        """Resume a consumer that was stopped for a repair, once its source has been moved."""
        consumer = self._standings[link.origin, link.copy].ends.consumer
        if consumer and ownership.is_stopped(consumer) and (link.origin, link.copy) not in self.stopped:
            self._consumer_step(Wave(Phase.TIDY), link, "PAUSE", {}, "resume")

    def _place_origin(
        self, origin: Address, links: list[Standing], have_run: Collection[tuple[Address, Address]]
    ) -> None:
        stream = self._topology.streams[origin]
        start = self.starts[origin] = max(standing.position or 0 for standing in links) + 1
        start = max(start, stream.config.get("first_seq", 1))
        if links[0].ends.origin or origin in self._mirrors:
            return
        if (
            any(one.ends.handover and one.ends.handover.replacement for one in links)
            and "first_seq" not in stream.config
        ):
            self.waiting.add(origin)
            self.unfinished[origin] = f"{origin} is missing since its restore was cut short. Run the restore again."
            return
        existed = any(standing.ends.is_attached for standing in links)
        unasked = [
            one.ends.link.copy.site
            for one in links
            if not one.ends.copy_account and (existed or one.ends.key in have_run)
        ]
        unclear = [one for one in links if one.ends.is_attached and one.position is None]
        unasked += [one.ends.link.copy.site for one in unclear if not self._can_write(one.ends.link.copy.place)]
        if unasked and "first_seq" not in stream.config:
            self.waiting.add(origin)
            self.unfinished[origin] = (
                f"{origin} is missing, and is not created until {listing(sorted(set(unasked)))} can say how far it had "
                "come. Run this with those sites in reach, or declare a first_seq above any sequence that it had."
            )
            return
        for standing in unclear:
            self.restarts[standing.ends.key] = start, baselines.closed(standing, start - 1)._replace(unproven=1)
        if self.starts[origin] > 1:
            self._plan.warnings.append(
                f"{origin} is missing, and is created at sequence {start}, after what its copies hold. Whatever the "
                "old stream had not sent yet is gone with it."
            )

    def _await_new_origin(self, standing: Standing, handover: Handover) -> None:
        """A source that is told to start beyond its origin's end starts at that end."""
        position = max(handover.position, standing.position or 0)
        start = handover.replacement.start_after(position) if handover.replacement else 0
        origin = standing.ends.origin
        if standing.ends.origin_account and (not origin or origin["state"]["last_seq"] < start - 1):
            link = standing.ends.link
            self.lagging.add(standing.ends.key)
            if link.origin not in self.waiting:
                self._plan.waits_for.append(f"{link.path} waits until {link.origin} has reached sequence {start - 1}.")

    def _mend(self, standing: Standing, history: History) -> None:
        ends, link = standing.ends, standing.ends.link
        is_stopped = ownership.is_stopped(ends.consumer)
        if not history.needs_repair and not (is_stopped and not ends.is_mirror):
            return
        has_consumer = bool(ends.consumer or link.durable)
        outside = [] if self._can_write(link.origin.place) or not has_consumer else [link.origin]
        if not self._can_write(link.copy.place) or not self._topology.streams[link.copy].managed:
            outside.append(link.copy)
        can_repair = repair.is_repairable(ends, history) and not outside
        if has_consumer and self._can_write(link.origin.place) and (can_repair or ends.holds_back):
            if not is_stopped:
                self._stop(standing)
                self._plan.needs_another_round |= can_repair
            if not (is_stopped and can_repair):
                self.stopped.add(ends.key)
        if not can_repair:
            advice = (
                f"It takes a run that may change {listing(map(str, outside))}."
                if outside
                else repair.advice(ends, history)
            )
            stopped = " It is stopped, so that the origin keeps them." if ends.key in self.stopped else ""
            self.unfinished[ends.key] = f"{link.path}: {repair.describe(history)}{stopped} {advice}"
            return
        start = max(history.restart_from or (history.position or 0) + 1, standing.first_owed)
        if ends.key not in self.stopped:
            self._restart(standing, history, start)
        if history.needs_repair and not is_stopped:
            self._plan.warnings.append(f"{link.path}: {repair.describe(history)} It copies on from sequence {start}.")
        elif not history.needs_repair and history.lost > ends.baseline.lost:
            self._plan.warnings.append(
                f"{link.path}: the origin no longer has the messages that the repair was to copy. {history.describe()}"
            )

    def _stop(self, standing: Standing) -> None:
        """A copy acknowledges what it passes over, and the origin drops all below that mark. So the mark goes too."""
        link, consumer = standing.ends.link, standing.ends.consumer
        if consumer and not link.durable and consumer["config"].get("opt_start_seq", 1) > standing.first_owed:
            self._replace_managed(standing, consumer["config"])
        elif consumer:
            self._consumer_step(Wave(Phase.STOP), link, "PAUSE", {"pause_until": ownership.STOPPED_UNTIL}, "pause")
            rewind = {"seq": standing.first_owed}
            warrant = _copied(standing, standing.first_owed - 1)
            self._consumer_step(Wave(Phase.STOP, turn=1), link, "RESET", rewind, "reset", warrant)

    def _replace_managed(self, standing: Standing, config: JSON) -> None:
        """The server started its consumer at the copy's position, and no consumer can be set below its start.

        The source takes over a new one of the same name. In between, a placeholder keeps the messages' interest.
        """
        origin, name = standing.ends.link.origin, config["name"]
        stopped = {**config, "opt_start_seq": standing.first_owed, "pause_until": ownership.STOPPED_UNTIL}
        placeholder = {key: value for key, value in config.items() if key.startswith("filter_subject")}
        placeholder.update(ack_policy="explicit", inactive_threshold=_PLACEHOLDER_LIFE)
        held = derived_names.placeholder_for(name)
        requests: list[tuple[str, str, JSON | None]] = [("DELETE", name, None), ("CREATE", name, stopped)]
        if (standing.ends.origin or {})["config"]["retention"] == "interest":
            requests = [("CREATE", held, {**placeholder, "durable_name": held}), *requests, ("DELETE", held, None)]
        for turn, (verb, target, made) in enumerate(requests):
            body = {"stream_name": origin.name, "config": made} if made else None
            step = Step(f"consumer {origin}/{target}", f"CONSUMER.{verb}.{origin.name}.{target}", body)
            step = replace(step, warrant=KeptBy(held if target == name else name))
            self._plan.add(Wave(Phase.STOP, turn=turn), origin.place, step)
        self._plan.changes.append(JetStreamEdit("consumer", f"{origin}/{name}", "recreate", config, stopped))

    def _restart(self, standing: Standing, history: History, start: int) -> None:
        link, config = standing.ends.link, (standing.ends.origin or {})["config"]
        doubles = history.would_double
        if config["retention"] == "workqueue":
            may_delete = self._topology.streams[link.origin].managed and not config.get("deny_delete")
            doubles = 0 if may_delete else len(history.copied_too)
            for sequence in history.copied_too if may_delete else ():
                body = {"seq": sequence, "no_erase": True}
                api = f"STREAM.MSG.DELETE.{link.origin.name}"
                step = Step(link.path, api, body, warrant=_copied(standing, sequence))
                self._plan.add(Wave(Phase.RELEASE), link.origin.place, step)
        self.restarts[standing.ends.key] = start, baselines.after_repair(standing, start, doubles)
        if doubles:
            self._plan.warnings.append(f"{link.path} copies {messages(doubles)} a second time.")

    def _consumer_step(
        self, wave: Wave, link: Link, verb: str, body: JSON, action: str, warrant: Warrant | None = None
    ) -> None:
        name = (self._standings[link.origin, link.copy].ends.consumer or {})["name"]
        step = Step(
            f"consumer {link.origin}/{name}", f"CONSUMER.{verb}.{link.origin.name}.{name}", body, warrant=warrant
        )
        self._plan.add(wave, link.origin.place, step)
        self._plan.changes.append(JetStreamEdit("consumer", f"{link.origin}/{name}", action, {}, body))


def _copied(standing: Standing, sequence: int) -> CopiedUpTo:
    return CopiedUpTo(str(standing.ends.link.copy), (standing.ends.origin or {})["created"], sequence)
