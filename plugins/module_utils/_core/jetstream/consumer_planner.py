"""Plan consumers against the live state, on streams as they will be."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from .. import subjects, units, versions
from ..errors import listing
from ..objects import Address, Consumer, Place, filters_of
from ..shapes import JSON
from ..subjects import SubjectIndex
from . import configs, rules
from .live import Live
from .plan import MAKE_ROOM, TIDY, Change, Plan, Step
from .stream_planner import StreamPlanner

_LONG_AGO = "2000-01-01T00:00:00Z"


class ConsumerPlanner:
    def __init__(self, live: Mapping[Place, Live], plan: Plan, streams: StreamPlanner) -> None:
        self._live, self._plan, self._streams = live, plan, streams
        self._claims: dict[Address, SubjectIndex[str]] = {}
        self._touched: set[tuple[Address, str]] = set()

    def existing(self, address: Address) -> Mapping[str, JSON]:
        """The consumers that outlive the plan's changes to their stream."""
        if self._streams.is_new(address) or self._streams.config_of(address) is None:
            return {}
        return self._live[address.place].consumers.get(address.name, {})

    def add(self, consumers: Iterable[Consumer]) -> None:
        wanted = list(consumers)
        self._touched.update((consumer.stream, consumer.name) for consumer in wanted)
        for consumer in wanted:
            self._consumer(consumer)

    def reset(self, stream: Address, name: str, sequence: int) -> None:
        step = Step(
            f"consumer {stream}/{name}", f"CONSUMER.RESET.{stream.name}.{name}", {"seq": sequence} if sequence else {}
        )
        self._plan.add(self._streams.wave_of(stream) + 2, stream.place, step)
        self._plan.changes.append(Change("consumer", f"{stream}/{name}", "reset", {}, {"next_sequence": sequence}))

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
        elif not consumer.absent and not (floor == delivered and sequence in (0, floor + 1)):
            self.reset(consumer.stream, consumer.name, sequence)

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
                self._plan.add(MAKE_ROOM if makes_room else TIDY, address.place, deletion)
                self._plan.note(consumer, "delete", info["config"], {})
            return
        rules.check_versions(consumer, live.version, "the server", self._plan.problems)
        if stream is None:
            self._plan.problems.add(consumer.path, f"there is no stream {address}. Create it first.")
            return
        declared = self._plan.marked(rules.sendable(consumer, live.version))
        before = info["config"] if info else {"durable_name": consumer.name, "ack_policy": "explicit"}
        after = _with_start(configs.overlay(before, declared), declared)
        if after.get("backoff") and "ack_wait" not in declared:
            after["ack_wait"] = after["backoff"][0]
        elif "ack_wait" in declared and after.get("backoff", [declared["ack_wait"]])[:1] not in (
            [],
            [declared["ack_wait"]],
        ):
            self._plan.problems.add(
                f"{consumer.path}.ack_wait", "the consumer's backoff overrides it. Add backoff: []."
            )
        changed = configs.differences(before, after)
        if "pause_until" in changed and not any(_is_ahead(c.get("pause_until"), live) for c in (before, after)):
            changed.remove("pause_until")
        if info and not changed:
            return
        action = "update" if info else "create"
        if info and (fixed := rules.fixed_in_consumer(info, after, changed)):
            self._plan.require(
                consumer, "recreate", fixed, "cannot change in place. A new consumer loses this one's position"
            )
            if stream.get("retention") == "interest" and info["num_pending"] + info["num_ack_pending"]:
                cost = "needs a new consumer, and the interest stream drops what only the old one was waiting for"
                self._plan.require(consumer, "message_loss", fixed, cost)
            self._plan.add(MAKE_ROOM, address.place, deletion)
            action, after = "recreate", _without_other_kinds_defaults(after, before, declared)
        elif info and "deliver_subject" in changed and info.get("push_bound"):
            self._plan.problems.add(
                f"{consumer.path}.deliver_subject", "a client is bound to the old one. Stop it first."
            )
        self._check_consumer(consumer, after, stream)
        wave = self._streams.wave_of(address) + 1
        pauses = action == "update" and "pause_until" in changed
        check = tuple(key for key in (*declared, "filter_subjects") if key != "pause_until")
        body = {"stream_name": address.name, "config": after, "action": "update" if action == "update" else "create"}
        self._plan.add(wave, address.place, Step(deletion.label, f"CONSUMER.CREATE.{target}", body, check))
        if pauses:
            pause = {"pause_until": after["pause_until"]}
            self._plan.add(wave + 1, address.place, Step(deletion.label, f"CONSUMER.PAUSE.{target}", pause))
        self._plan.note(consumer, action, before if info else {}, after)

    def _check_consumer(self, consumer: Consumer, config: JSON, stream: JSON) -> None:
        faults = list(rules.consumer_faults(config, stream))
        if config.get("deliver_subject") and subjects.any_overlap(
            [config["deliver_subject"]], stream.get("subjects") or ()
        ):
            faults.append("the deliver_subject is one of the stream's own subjects")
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


def _with_start(config: JSON, declared: JSON) -> JSON:
    for key, policy in (("opt_start_seq", "by_start_sequence"), ("opt_start_time", "by_start_time")):
        if declared.get("deliver_policy", policy) != policy:
            config.pop(key, None)
    return config


def _without_other_kinds_defaults(config: JSON, before: JSON, declared: JSON) -> JSON:
    """What the server filled in for one kind of consumer, it refuses for another."""
    stale = set()
    if config["ack_policy"] != before["ack_policy"]:
        stale |= {"ack_wait", "max_ack_pending", "flow_control", "idle_heartbeat"}
    if config.get("deliver_subject") and not before.get("deliver_subject"):
        stale |= {"max_waiting", "max_batch", "max_expires", "max_bytes"}
    return {key: value for key, value in config.items() if key in declared or key not in stale}


def _is_ahead(moment: str | None, live: Live) -> bool:
    return units.epoch_nanoseconds(moment or _LONG_AGO) > live.now
