"""Plan consumers against the live state, on streams as they will be."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from ..base import units
from ..base.errors import listing
from ..jetstream import compare, losses, ownership, rules, ties
from ..jetstream.snapshot import AccountSnapshot
from ..jetstream.warrants import Consent, Warrant
from ..nats import versions
from ..nats.schema import JSON
from ..nats.subjects import SubjectIndex
from ..topology.objects import Address, Consumer, Place, filters_of
from . import trials
from .plan import JetStreamEdit, JetStreamPlan, Phase, Step, Turn, Wave
from .stream_planner import StreamPlanner

_LONG_AGO = "2000-01-01T00:00:00Z"
START_KEYS = ("deliver_policy", "opt_start_seq", "opt_start_time")


class _Retreat(NamedTuple):
    """A consumer of an interest stream that will read only `kept`, because of this `key`."""

    consumer: Consumer
    key: str
    kept: list[str]
    effect: str


class ConsumerPlanner:
    def __init__(self, live: Mapping[Place, AccountSnapshot], plan: JetStreamPlan, streams: StreamPlanner) -> None:
        self._live, self._plan, self._streams = live, plan, streams
        self._claims: dict[Address, SubjectIndex[str]] = {}
        self._touched: set[tuple[Address, str]] = set()
        self._leaving: set[tuple[Address, str]] = set()
        self._taken: dict[Address, int] = {}
        self._retreats: dict[tuple[Address, str], _Retreat] = {}
        # The filters of new consumers that start with their stream's first message.
        self._newcomers: dict[Address, list[str]] = defaultdict(list)

    def existing(self, address: Address) -> Mapping[str, JSON]:
        """The consumers that outlive the plan's changes to their stream."""
        if self._streams.is_new(address) or self._streams.config_of(address) is None:
            return {}
        return self._live[address.place].consumers.get(address.name, {})

    def add(self, consumers: Iterable[Consumer]) -> None:
        wanted = list(consumers)
        self._touched.update((consumer.stream, consumer.name) for consumer in wanted)
        self._leaving.update((consumer.stream, consumer.name) for consumer in wanted if consumer.absent)
        for consumer in wanted:
            self._consumer(consumer)
        for retreat in self._retreats.values():
            self._check_retreat(retreat)

    def reset(self, stream: Address, name: str, sequence: int, warrant: Warrant | None) -> None:
        """Set a consumer to a sequence. Without a warrant, the gate lets it go back, but not ahead."""
        body = {"seq": sequence} if sequence else {}
        step = Step(f"consumer {stream}/{name}", f"CONSUMER.RESET.{stream.name}.{name}", body, warrant=warrant)
        self._plan.add(self._streams.wave_of(stream, Turn.POSITIONS), stream.place, step)
        self._plan.changes.append(
            JetStreamEdit("consumer", f"{stream}/{name}", "reset", {}, {"next_sequence": sequence})
        )

    def move(self, consumer: Consumer, sequence: int) -> None:
        """A reset that a user asked for. Sequence 0 goes back to the first unacknowledged message."""
        info = self.existing(consumer.stream).get(consumer.name)
        version, path = self._live[consumer.stream.place].version, f"{consumer.path}.reset_to"
        floor = info["ack_floor"]["stream_seq"] if info else 0
        delivered = info["delivered"]["stream_seq"] if info else 0
        if version < versions.SOURCING_DURABLES:
            self._plan.problems.add(path, f"this needs nats-server 2.14, but the server runs {version}. Upgrade it.")
        elif sequence > floor + 1 and "message_loss" not in consumer.allow:
            cost = f"this skips the messages from {floor + 1} to {sequence - 1}"
            self._plan.problems.add(path, f"{cost}. Consent with allow: [message_loss].")
        elif consumer.absent or (floor == delivered and sequence in (0, floor + 1)):
            return
        elif info and _feeds_running_source(info) and "message_loss" not in consumer.allow:
            self._plan.problems.add(
                path,
                f"a source is reading through this consumer, and after a reset it would drop up to "
                f"{info['delivered']['consumer_seq']} messages as deliveries that it has had. Take the source off its "
                "stream first, or consent with allow: [message_loss].",
            )
        else:
            self.reset(consumer.stream, consumer.name, sequence, self._consent(consumer, "message_loss"))

    def life_of(self, stream: Address) -> str:
        """When the stream was created. It is empty for a stream that this plan creates."""
        info = self._live[stream.place].streams.get(stream.name)
        return str(info["created"]) if info and not self._streams.is_new(stream) else ""

    def _consent(self, consumer: Consumer, word: str) -> Consent | None:
        return Consent(f"allow: [{word}]", self.life_of(consumer.stream)) if word in consumer.allow else None

    def _consumer(self, consumer: Consumer) -> None:
        address, live = consumer.stream, self._live[consumer.stream.place]
        stream, info = self._streams.config_of(address), self.existing(address).get(consumer.name)
        if not self._plan.may_write(consumer, info):
            return
        target = f"{address.name}.{consumer.name}"
        deletion = Step(f"consumer {consumer}", f"CONSUMER.DELETE.{target}")
        if consumer.absent:
            if info and stream:
                # A successor cannot overlap it on a workqueue. Anywhere else it stays until the successor has interest.
                makes_room = stream.get("retention") == "workqueue" and info["config"]["ack_policy"] != "flow_control"
                words = "state: absent" if consumer.is_declared else "the end of its link, or pruning"
                deletion = replace(deletion, warrant=Consent(words, self.life_of(address)))
                self._plan.add(Wave(Phase.MAKE_ROOM if makes_room else Phase.TIDY), address.place, deletion)
                self._plan.note(consumer, "delete", info["config"], {})
                self._retreat(consumer, "state", [], "deletes the consumer")
            return
        rules.check_versions(consumer, live.version, "the server", self._plan.problems)
        if stream is None:
            self._plan.problems.add(consumer.path, f"there is no stream {address}. Create it first.")
            return
        declared = self._plan.marked(rules.sendable(consumer, live.version))
        if ownership.CARRIED in ownership.metadata(info):
            declared = {key: value for key, value in declared.items() if key not in START_KEYS}
        before = info["config"] if info else {"durable_name": consumer.name, "ack_policy": "explicit"}
        after = ties.settled_consumer(compare.overlay(before, declared), before, declared)
        if after.get("backoff") and after["ack_wait"] != after["backoff"][0]:
            self._plan.problems.add(
                f"{consumer.path}.ack_wait", "the consumer's backoff overrides it. Add backoff: []."
            )
        changed = compare.differences(before, after)
        if "pause_until" in changed and not any(_is_ahead(c.get("pause_until"), live) for c in (before, after)):
            changed.remove("pause_until")
        if info and not changed:
            return
        action = "update" if info else "create"
        check = tuple(key for key in (*declared, "filter_subjects") if key != "pause_until")
        if info and (fixed := rules.fixed_in_consumer(info, after, changed)):
            self._plan.require(
                consumer, "recreate", fixed, "cannot change in place. A new consumer loses this one's position"
            )
            self._retreat(consumer, fixed[0], [], "needs a new consumer")
            self._plan.add(Wave(Phase.TRIAL), address.place, trials.of_consumer(deletion.label, stream, after, check))
            deletion = replace(deletion, warrant=self._consent(consumer, "recreate"))
            self._plan.add(Wave(Phase.MAKE_ROOM), address.place, deletion)
            action = "recreate"
        elif info:
            self._check_update(consumer, info, after, changed)
        else:
            self._check_room(consumer, stream)
            if after.get("deliver_policy", "all") == "all":
                self._newcomers[address] += filters_of(after)
        self._check_consumer(consumer, after, stream)
        if after.get("mem_storage") and stream.get("retention") == "interest" and stream.get("storage") != "memory":
            self._plan.warnings.append(
                f"{consumer.path}: with mem_storage, a restart of all its servers forgets this consumer, and the "
                "interest stream then drops what it waited for. Remove mem_storage to keep those messages."
            )
        wave = self._streams.wave_of(address, Turn.CONSUMERS)
        pauses = action == "update" and "pause_until" in changed
        body = {"stream_name": address.name, "config": after, "action": "update" if action == "update" else "create"}
        self._plan.add(wave, address.place, Step(deletion.label, f"CONSUMER.CREATE.{target}", body, check))
        if pauses:
            pause = {"pause_until": after["pause_until"]}
            step = Step(deletion.label, f"CONSUMER.PAUSE.{target}", pause)
            self._plan.add(self._streams.wave_of(address, Turn.POSITIONS), address.place, step)
        self._plan.note(consumer, action, before if info else {}, after)

    def _check_update(self, consumer: Consumer, info: JSON, after: JSON, changed: list[str]) -> None:
        live = self._live[consumer.stream.place]
        stream = live.streams[consumer.stream.name]
        if "deliver_subject" in changed and info.get("push_bound"):
            self._plan.problems.add(
                f"{consumer.path}.deliver_subject", "a client is bound to the old one. Stop it first."
            )
        if "filter_subjects" in changed:
            key = "filter_subject" if consumer.config.get("filter_subject") else "filter_subjects"
            self._retreat(consumer, key, filters_of(after), "narrows the filter")
            if stream["config"]["retention"] == "workqueue":
                loss = self._plan.losses[str(consumer)] = losses.of_workqueue(stream, info, filters_of(after), live)
                cost = f"adds subjects behind the consumer's position, so {loss} of the workqueue are never delivered"
                self._plan.require(consumer, "message_loss", [key] if loss.messages else [], cost)
        lifetime, old_lifetime = (config.get("inactive_threshold", 0) for config in (after, info["config"]))
        is_idle = not (info.get("push_bound") or info.get("num_waiting") or info["num_ack_pending"])
        if is_idle and lifetime and not 0 < old_lifetime <= lifetime:
            self._retreat(consumer, "inactive_threshold", [], "lets the server delete this idle consumer")

    def _retreat(self, consumer: Consumer, key: str, kept: list[str], effect: str) -> None:
        # A stream that leaves interest retention in this plan still has it when a consumer makes room.
        now = self._live[consumer.stream.place].streams[consumer.stream.name]["config"]
        if "interest" in (now["retention"], (self._streams.config_of(consumer.stream) or {}).get("retention")):
            self._retreats[consumer.stream, consumer.name] = _Retreat(consumer, key, kept, effect)

    def _check_retreat(self, retreat: _Retreat) -> None:
        """An interest stream drops each message that no consumer waits for any more."""
        consumer, live = retreat.consumer, self._live[retreat.consumer.stream.place]
        stream, others = live.streams[consumer.stream.name], self.existing(consumer.stream)
        # Only a deletion comes after the new consumers.
        keepers = list(self._newcomers[consumer.stream]) if consumer.absent else []
        for name, other in others.items():
            if (consumer.stream, name) not in self._retreats and losses.has_read_nothing(other, stream):
                keepers += filters_of(other["config"])
        loss = losses.of_interest(stream, others[consumer.name], retreat.kept, keepers, live)
        if not loss.messages:
            return
        self._plan.losses[str(consumer)] = loss
        cost = f"{retreat.effect}, so the interest stream drops {loss} that only this consumer waits for"
        if consumer.is_declared:
            self._plan.require(consumer, "message_loss", [retreat.key], cost)
        else:
            self._plan.warnings.append(f"{consumer.path}: this run {cost}.")

    def _check_room(self, consumer: Consumer, stream: JSON) -> None:
        """A consumer that this plan deletes is still there when the new ones come, except on a workqueue."""
        if stream.get("max_consumers", 0) <= 0:
            return
        if consumer.stream not in self._taken:
            leaving = self._leaving if stream.get("retention") == "workqueue" else set()
            self._taken[consumer.stream] = sum(
                not info["config"].get("sourcing") and (consumer.stream, name) not in leaving
                for name, info in self.existing(consumer.stream).items()
            )
        self._taken[consumer.stream] += 1
        if self._taken[consumer.stream] > stream["max_consumers"]:
            fault = f"the stream has max_consumers: {stream['max_consumers']}. Raise that, or remove a consumer first"
            self._plan.problems.add(consumer.path, f"the server would refuse this: {fault}.")

    def _check_consumer(self, consumer: Consumer, config: JSON, stream: JSON) -> None:
        faults = list(rules.consumer_faults(config, stream, self._live[consumer.stream.place].version))
        if stream.get("retention") == "workqueue":
            if consumer.stream not in self._claims:
                self._claims[consumer.stream] = SubjectIndex(
                    (subject, name)
                    for name, info in self.existing(consumer.stream).items()
                    if (consumer.stream, name) not in self._touched and not info["config"].get("sourcing")
                    for subject in filters_of(info["config"])
                )
            claims = self._claims[consumer.stream]
            if rivals := {name for subject in filters_of(config) for name in claims.overlapping(subject)}:
                faults.append(f"consumer {listing(sorted(rivals))} already takes these subjects of the workqueue")
            for subject in filters_of(config):
                claims.add(subject, consumer.name)
        for fault in faults:
            self._plan.problems.add(consumer.path, f"the server would refuse this: {fault}.")


def _is_ahead(moment: str | None, live: AccountSnapshot) -> bool:
    return units.epoch_nanoseconds(moment or _LONG_AGO) > live.now


def _feeds_running_source(info: JSON) -> bool:
    is_for_a_source = info["config"]["ack_policy"] == "flow_control"
    return bool(is_for_a_source and info.get("push_bound") and info["delivered"]["consumer_seq"])
