"""Plan streams and consumers against the live state. The roles and every module share this."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from .. import graphs, names, subjects, units, versions
from ..errors import listing
from ..objects import Address, Consumer, Place, Stream, filters_of
from ..shapes import JSON
from ..subjects import SubjectIndex
from . import configs, marks, rules, sources
from .live import Live, Look
from .plan import ATTACH, MAKE_ROOM, TIDY, UPDATE, Change, Plan, Step, create_wave

_FEW = 8
_LONG_AGO = "2000-01-01T00:00:00Z"


def look_for(streams: Sequence[Stream], consumers: Sequence[Consumer], everything: bool) -> Look:
    """What to fetch from one account. A few objects are asked for by name, which a big account answers faster."""
    parents = {consumer.stream.name for consumer in consumers}
    named = parents | {stream.address.name for stream in streams}
    few = len(named) <= _FEW and not everything
    limits = {stream.address.name: stream.config.get("max_msgs_per_subject", 0) for stream in streams}
    return Look(
        streams=tuple(sorted(named)) if few else None,
        subjects=tuple(subject for stream in streams for subject in stream.subjects) if few else (),
        consumers=tuple(sorted(parents)),
        per_subject={name: limit for name, limit in limits.items() if limit > 0},
    )


@dataclass(frozen=True)
class _Outcome:
    """A stream as it will be once the plan has run."""

    config: JSON
    is_new: bool


class Planner:
    """Give it streams, then consumers. `owner` marks what it writes, and keeps it off other owners' objects."""

    def __init__(self, live: Mapping[Place, Live], owner: str = "", plan: Plan | None = None) -> None:
        self._live, self._owner = live, owner
        self.plan = plan or Plan()
        self._outcomes: dict[Address, _Outcome | None] = {}
        self._depths: dict[Address, int] = {}
        self._claims: dict[Address, SubjectIndex[str]] = {}
        self._touched: set[tuple[Address, str]] = set()

    def streams(self, streams: Sequence[Stream], origins: Mapping[Address, Sequence[Address]] | None = None) -> None:
        for stream in streams:
            self._stream(stream)
        new = {stream.address: stream for stream in streams if self.is_new(stream.address)}
        self._create(new, {copy: (origins or {}).get(copy) or self._local_origins(new[copy]) for copy in new})
        self._check_subjects(streams)

    def is_new(self, address: Address) -> bool:
        outcome = self._outcomes.get(address)
        return bool(outcome and outcome.is_new)

    def stream_config(self, address: Address) -> JSON | None:
        """The stream's config once the plan has run, or None if there will be no such stream."""
        if address in self._outcomes:
            outcome = self._outcomes[address]
            return outcome.config if outcome else None
        info = self._live[address.place].streams.get(address.name)
        return info["config"] if info else None

    def live_consumers(self, address: Address) -> Mapping[str, JSON]:
        """The consumers that outlive the plan's changes to their stream."""
        if self.is_new(address) or self.stream_config(address) is None:
            return {}
        return self._live[address.place].consumers.get(address.name, {})

    def consumers(self, consumers: Iterable[Consumer]) -> None:
        wanted = list(consumers)
        self._touched.update((consumer.stream, consumer.name) for consumer in wanted)
        for consumer in wanted:
            self._consumer(consumer)

    def reset(self, stream: Address, name: str, sequence: int) -> None:
        step = Step(
            f"consumer {stream}/{name}", f"CONSUMER.RESET.{stream.name}.{name}", {"seq": sequence} if sequence else {}
        )
        self.plan.add(create_wave(self._depths.get(stream, 0)) + 2, stream.place, step)
        self.plan.changes.append(Change("consumer", f"{stream}/{name}", "reset", {}, {"next_sequence": sequence}))

    def move(self, consumer: Consumer, sequence: int) -> None:
        """A reset that a user asked for. Sequence 0 goes back to the first unacknowledged message."""
        info = self.live_consumers(consumer.stream).get(consumer.name)
        version, path = self._live[consumer.stream.place].version, f"{consumer.path}.reset_to"
        floor = info["ack_floor"]["stream_seq"] if info else 0
        delivered = info["delivered"]["stream_seq"] if info else 0
        if version < versions.SOURCING_DURABLES:
            self.plan.problems.add(path, f"this needs nats-server 2.14, but the server runs {version}. Upgrade it.")
        elif sequence > floor + 1 and "message_loss" not in consumer.allow:
            cost = f"this skips the messages from {floor + 1} to {sequence - 1}"
            self.plan.problems.add(path, f"{cost}. Consent with allow: [message_loss].")
        elif not consumer.absent and not (floor == delivered and sequence in (0, floor + 1)):
            self.reset(consumer.stream, consumer.name, sequence)

    def _stream(self, stream: Stream) -> None:
        address, live = stream.address, self._live[stream.address.place]
        info = live.streams.get(address.name)
        if not self._may_write(stream, info):
            return
        if stream.absent:
            self._outcomes[address] = None
            if info:
                self._delete_stream(stream)
                self._note(stream, "delete", info["config"], {})
            return
        rules.check_versions(stream, live.version, "the server", self.plan.problems)
        declared = self._marked(rules.sendable(stream, live.version))
        before = info["config"] if info else {"name": address.name, **stream.defaults}
        after = _settled(stream, configs.overlay(before, declared))
        changed = configs.differences(before, after)
        if "mirror" in after and "mirror" not in changed:
            # The server takes another spelling of the same mirror for a change, and refuses it.
            after["mirror"] = before["mirror"]
        self._outcomes[address] = _Outcome(after, is_new=not info)
        if info and not changed:
            return
        for fault in rules.stream_faults(after, live):
            self.plan.problems.add(stream.path, f"the server would refuse this: {fault}.")
        if not info:
            if after.get("sealed"):
                self.plan.problems.add(f"{stream.path}.sealed", "a new stream cannot be sealed. Create it first.")
            self._note(stream, "create", {}, after)
        elif fixed := rules.fixed_in_stream(before, after, changed, live.version):
            count = info["state"]["messages"]
            cost = f"cannot change in place. Recreating the stream deletes its {count} messages and its consumers"
            self._require(stream, "recreate", fixed, cost)
            self._outcomes[address] = _Outcome(after, is_new=True)
            self._delete_stream(stream)
            self._note(stream, "recreate", before, after)
        else:
            self._require(
                stream, "truncate", rules.truncating(info, after, changed, live), "would delete stored messages"
            )
            if again := rules.copying_again(info, after) if "sources" in changed and not stream.linked else []:
                cost = f"changes how {listing(again)} is read, so the server would copy its history again"
                self._require(stream, "recopy", ["sources"], cost)
            if "mirror" in changed and live.version < versions.MIRROR_PROMOTION:
                self.plan.problems.add(
                    stream.path,
                    f"unlinking a mirror needs nats-server {versions.MIRROR_PROMOTION.floor}, but the server runs "
                    f"{live.version}. Upgrade it, or remove the stream with state: absent.",
                )
            self._update(stream, before, after, changed)

    def _update(self, stream: Stream, before: JSON, after: JSON, changed: list[str]) -> None:
        """Settings change before consumers are made, and sources after, since a source may need one of them."""
        relinks = "sources" in changed or "mirror" in changed
        if relinks and set(changed) - {"sources", "mirror", "metadata", "subjects"}:
            held = {key: before.get(key) for key in ("sources", "mirror", "metadata", "subjects")}
            self._write(
                UPDATE, stream, "UPDATE", {key: value for key, value in {**after, **held}.items() if value is not None}
            )
        self._write(ATTACH if relinks else UPDATE, stream, "UPDATE", after)
        self._note(stream, "update", before, after)

    def _create(self, new: Mapping[Address, Stream], origins: Mapping[Address, Sequence[Address]]) -> None:
        """Create each stream whole, after its origins, or where that cannot be, bare at first.

        A ring has no first stream, and an interest stream drops what arrives before its consumers exist.
        """
        edges = [(origin, copy) for copy in new for origin in origins[copy] if origin in new]
        ring_of = graphs.components(edges)
        bare = {copy for origin, copy in edges if ring_of[origin] == ring_of[copy]}
        bare |= {address for address, stream in new.items() if stream.retention == "interest"}
        bare = {address for address in bare if (self.stream_config(address) or {}).get("sources")}
        order = graphs.components(edge for edge in edges if edge[1] not in bare)
        for address in sorted(new, key=lambda address: order.get(address, 0)):
            stream, config = new[address], self.stream_config(address) or {}
            parents = [] if address in bare else origins[address]
            self._depths[address] = depth = max((self._depths.get(origin, 0) + 1 for origin in parents), default=0)
            if address in bare:
                self._write(ATTACH, stream, "UPDATE", config)
                subjects_meanwhile = config.get("subjects") or [names.idle_subject(address.name)]
                config = {**config, "sources": [], "subjects": subjects_meanwhile}
            self._write(create_wave(depth), stream, "CREATE", config)

    @staticmethod
    def _local_origins(stream: Stream) -> list[Address]:
        local = (source for source in sources.of(stream.config) if not sources.api_prefix(source))
        return [stream.address._replace(name=source["name"]) for source in local]

    def _check_subjects(self, streams: Sequence[Stream]) -> None:
        changed = {change.name for change in self.plan.changes}
        moved = [stream for stream in streams if str(stream.address) in changed]
        taken: dict[Place, SubjectIndex[str]] = defaultdict(SubjectIndex)
        places = {stream.address.place for stream in moved}
        existing = {Address(*place, name) for place in places for name in self._live[place].streams}
        for address in existing | {stream.address for stream in moved}:
            for subject in (self.stream_config(address) or {}).get("subjects") or ():
                taken[address.place].add(subject, address.name)
        for stream in moved:
            for subject in (self.stream_config(stream.address) or {}).get("subjects") or ():
                rivals = taken[stream.address.place].overlapping(subject)
                rivals.remove(stream.address.name)
                if rivals:
                    message = f"{subject} overlaps a subject of stream {min(rivals)}. Narrow one of them."
                    self.plan.problems.add(f"{stream.path}.subjects", message)

    def _consumer(self, consumer: Consumer) -> None:
        address, live = consumer.stream, self._live[consumer.stream.place]
        stream, info = self.stream_config(address), self.live_consumers(address).get(consumer.name)
        if not self._may_write(consumer, info):
            return
        target = f"{address.name}.{consumer.name}"
        deletion = Step(f"consumer {consumer}", f"CONSUMER.DELETE.{target}")
        if consumer.absent:
            if info and stream:
                # A successor cannot overlap it on a workqueue. Anywhere else it stays until the successor has interest.
                makes_room = stream.get("retention") == "workqueue" and info["config"]["ack_policy"] != "flow_control"
                self.plan.add(MAKE_ROOM if makes_room else TIDY, address.place, deletion)
                self._note(consumer, "delete", info["config"], {})
            return
        rules.check_versions(consumer, live.version, "the server", self.plan.problems)
        if stream is None:
            self.plan.problems.add(consumer.path, f"there is no stream {address}. Create it first.")
            return
        declared = self._marked(rules.sendable(consumer, live.version))
        before = info["config"] if info else {"durable_name": consumer.name, "ack_policy": "explicit"}
        after = _with_start(configs.overlay(before, declared), declared)
        if after.get("backoff") and "ack_wait" not in declared:
            after["ack_wait"] = after["backoff"][0]
        elif "ack_wait" in declared and after.get("backoff", [declared["ack_wait"]])[:1] not in (
            [],
            [declared["ack_wait"]],
        ):
            self.plan.problems.add(f"{consumer.path}.ack_wait", "the consumer's backoff overrides it. Add backoff: [].")
        changed = configs.differences(before, after)
        if "pause_until" in changed and not any(_is_ahead(c.get("pause_until"), live) for c in (before, after)):
            changed.remove("pause_until")
        if info and not changed:
            return
        action = "update" if info else "create"
        if info and (fixed := rules.fixed_in_consumer(info, after, changed)):
            self._require(
                consumer, "recreate", fixed, "cannot change in place. A new consumer loses this one's position"
            )
            if stream.get("retention") == "interest" and info["num_pending"] + info["num_ack_pending"]:
                cost = "needs a new consumer, and the interest stream drops what only the old one was waiting for"
                self._require(consumer, "message_loss", fixed, cost)
            self.plan.add(MAKE_ROOM, address.place, deletion)
            action, after = "recreate", _without_other_kinds_defaults(after, before, declared)
        elif info and "deliver_subject" in changed and info.get("push_bound"):
            self.plan.problems.add(
                f"{consumer.path}.deliver_subject", "a client is bound to the old one. Stop it first."
            )
        self._check_consumer(consumer, after, stream)
        wave = create_wave(self._depths.get(address, 0)) + 1
        pauses = action == "update" and "pause_until" in changed
        check = tuple(key for key in (*declared, "filter_subjects") if key != "pause_until")
        body = {"stream_name": address.name, "config": after, "action": "update" if action == "update" else "create"}
        self.plan.add(wave, address.place, Step(deletion.label, f"CONSUMER.CREATE.{target}", body, check))
        if pauses:
            pause = {"pause_until": after["pause_until"]}
            self.plan.add(wave + 1, address.place, Step(deletion.label, f"CONSUMER.PAUSE.{target}", pause))
        self._note(consumer, action, before if info else {}, after)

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
                    for name, info in self.live_consumers(consumer.stream).items()
                    if (consumer.stream, name) not in self._touched and not info["config"].get("sourcing")
                    for subject in filters_of(info["config"])
                )
            claims = self._claims[consumer.stream]
            if rivals := {name for subject in filters_of(config) for name in claims.overlapping(subject)}:
                faults.append(f"consumer {listing(sorted(rivals))} already takes these subjects of the workqueue")
            for subject in filters_of(config):
                claims.add(subject, consumer.name)
        for fault in faults:
            self.plan.problems.add(consumer.path, f"the server would refuse this: {fault}.")

    def _may_write(self, declared: Stream | Consumer, info: JSON | None) -> bool:
        theirs = marks.metadata(info).get(marks.OWNER, self._owner)
        if self._owner and theirs != self._owner:
            self.plan.problems.add(
                declared.path,
                f"this belongs to the topology '{theirs}', not to '{self._owner}'. Use managed: false to link another "
                f"topology's stream, or remove its metadata key {marks.OWNER} to take it over.",
            )
            return False
        return True

    def _marked(self, config: JSON) -> JSON:
        return (
            {**config, "metadata": {**config.get("metadata", {}), marks.OWNER: self._owner}} if self._owner else config
        )

    def _require(self, declared: Stream | Consumer, consent: str, keys: list[str], cost: str) -> None:
        if keys and consent not in declared.allow:
            others = f" (with {listing(keys[1:])})" if keys[1:] else ""
            self.plan.problems.add(
                rules.key_path(declared, keys[0]),
                f"this{others} {cost}. Keep the old value, or consent with allow: [{consent}].",
            )

    def _write(self, wave: int, stream: Stream, verb: str, config: JSON) -> None:
        address = stream.address
        check = tuple(key for key in (*stream.config, "metadata") if key != "subjects" or config.get(key))
        self.plan.add(wave, address.place, Step(f"stream {address}", f"STREAM.{verb}.{address.name}", config, check))

    def _delete_stream(self, stream: Stream) -> None:
        address = stream.address
        self.plan.add(MAKE_ROOM, address.place, Step(f"stream {address}", f"STREAM.DELETE.{address.name}"))

    def _note(self, declared: Stream | Consumer, action: str, before: JSON, after: JSON) -> None:
        kind, name = ("stream", declared.address) if isinstance(declared, Stream) else ("consumer", declared)
        self.plan.changes.append(Change(kind, str(name), action, configs.normal(before), configs.normal(after)))


def _settled(stream: Stream, config: JSON) -> JSON:
    """Follow the declared keys through to the undeclared ones that the server ties to them."""
    if 0 < config.get("max_age", 0) < config.get("duplicate_window", 0) and "duplicate_window" not in stream.config:
        config["duplicate_window"] = config["max_age"]
    idle = names.idle_subject(stream.address.name)
    if config.get("mirror") and not stream.config.get("subjects"):
        config.pop("subjects", None)
    elif sources.of(config) and config.get("subjects") == [idle]:
        del config["subjects"]
    elif (
        not sources.of(config) and not config.get("subjects") and {"sources", "mirror", "subjects"} & set(stream.config)
    ):
        config["subjects"] = stream.defaults.get("subjects", [idle])
    if "mirror" in stream.config and not config.get("mirror") and "mirror_direct" not in stream.config:
        config.pop("mirror_direct", None)
    return config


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
