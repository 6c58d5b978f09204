"""Plan streams against the live state. The roles and every module share this."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ..base import graphs
from ..base.errors import listing
from ..jetstream import closing, compare, losses, moves, ownership, replicas, rules, sources, ties
from ..jetstream.snapshot import AccountSnapshot
from ..jetstream.warrants import RECREATE, Consent
from ..nats import copy_faults, quotas, versions
from ..nats.schema import JSON
from ..nats.subjects import SubjectIndex
from ..topology import derived_names
from ..topology.objects import Address, Place, Stream
from . import trials
from .plan import Phase, Plan, Step, Turn, Wave


@dataclass(frozen=True)
class _Outcome:
    """A stream as it will be once the plan has run."""

    config: JSON
    is_new: bool


class StreamPlanner:
    """`starts` holds, for each origin of a link, the first sequence that it has to have if it is created."""

    def __init__(
        self, live: Mapping[Place, AccountSnapshot], plan: Plan, starts: Mapping[Address, int] | None = None
    ) -> None:
        self._live, self._plan, self._starts = live, plan, starts or {}
        self._replaced: set[Address] = set()
        self._outcomes: dict[Address, _Outcome | None] = {}
        self._depths: dict[Address, int] = {}
        self._origins: dict[Address, Sequence[Address]] = {}
        self._detached_first: dict[Address, Sequence[JSON]] = {}
        self._changed: list[Stream] = []
        # The consent under which a stream is deleted, cut or sealed.
        self._consents: dict[Address, Consent] = {}

    def add(
        self,
        streams: Sequence[Stream],
        origins: Mapping[Address, Sequence[Address]] | None = None,
        detached_first: Mapping[Address, Sequence[JSON]] | None = None,
    ) -> None:
        """`detached_first` has, by copy, the sources that go before any consumer is created."""
        self._origins.update(origins or {})
        self._detached_first.update(detached_first or {})
        for stream in streams:
            self._stream(stream)
        new = {stream.address: stream for stream in streams if self.is_new(stream.address)}
        self._create(new, {copy: self._origins_of(new[copy]) for copy in new})
        self._check_subjects(streams)
        for stream in self._changed:
            self._check_config(stream)
        for stream in streams:
            if sources.of(self.config_of(stream.address) or {}):
                self._check_copy(stream)
        self._check_quotas()

    def is_new(self, address: Address) -> bool:
        outcome = self._outcomes.get(address)
        return bool(outcome and outcome.is_new)

    def config_of(self, address: Address) -> JSON | None:
        """The stream's config once the plan has run, or None if there will be no such stream."""
        if address in self._outcomes:
            outcome = self._outcomes[address]
            return outcome.config if outcome else None
        return self._config_now(address)

    def wave_of(self, address: Address, turn: Turn) -> Wave:
        """When to create this stream or its consumers, or to position those."""
        return Wave(Phase.CREATE, self._depths.get(address, 0), turn)

    def _stream(self, stream: Stream) -> None:
        address, live = stream.address, self._live[stream.address.place]
        info = live.streams.get(address.name)
        if not self._plan.may_write(stream, info):
            return
        if stream.absent:
            self._outcomes[address] = None
            if info:
                self._consents[address] = Consent("state: absent, or pruning", info["created"])
                self._delete_stream(stream)
                self._plan.note(stream, "delete", info["config"], {})
                self._plan.losses[str(address)] = losses.Loss(info["state"]["messages"])
            return
        rules.check_versions(stream, live.version, "the server", self._plan.problems)
        declared = self._plan.marked(rules.sendable(stream, live.version))
        before = info["config"] if info else {"name": address.name, **stream.defaults}
        after = ties.settled_stream(
            stream, compare.overlay(closing.reopened(before), _with_own_sources(stream, before, declared))
        )
        if info and moves.is_cut_short(info):
            after = ownership.with_marks(after, {ownership.MOVING: ""})
        first_seq = self._settle_first_seq(stream, info, after) if info else 0
        changed = compare.differences(before, after)
        if "mirror" in after and "mirror" not in changed:
            # The server takes another spelling of the same mirror for a change, and refuses it.
            after["mirror"] = before["mirror"]
        if "placement" in before and "placement" not in changed:
            # The server takes the same tags in another order for a move.
            after["placement"] = before["placement"]
        if not info or changed:
            after = ties.as_sent(after)
        self._outcomes[address] = _Outcome(after, is_new=not info)
        if info and not changed:
            return
        changed = compare.differences(before, after)
        self._changed.append(stream)
        if not info:
            self._start_after_copies(address, after)
            self._plan.note(stream, "create", {}, after)
        elif fixed := rules.fixed_in_stream(info, after, changed, live.version):
            self._recreate(stream, info, {**after, "first_seq": first_seq} if first_seq else after, fixed)
        else:
            self._require_consents(stream, info, after, changed)
            if risk := moves.risk(info, after, live.version):
                self._plan.warnings.append(f"{stream.path}.placement: {risk}")
                self._plan.moved_at_risk.append(address)
            if moves.is_cut_short(info) or (live.clustered and moves.needs_detaching(info, after)):
                self._move(stream, info, after)
            else:
                self._update(stream, info, after, changed)

    def _settle_first_seq(self, stream: Stream, info: JSON, after: JSON) -> int:
        """Give an existing stream a first_seq that purges nothing. Returns the one that a successor would get."""
        before, state = info["config"], info["state"]
        if not rules.skips_ahead(info, before):
            if after.get("first_seq", 0) < before.get("first_seq", 0):
                # An origin that was created behind a live link starts later than declared.
                after["first_seq"] = before["first_seq"]
        elif after.get("first_seq") == before["first_seq"] and before.get("storage") == "file":
            self._plan.warnings.append(
                f"{stream.path}: its first_seq lies beyond its first message, so the server's next start purges its "
                f"{state['messages']} messages. To keep them, declare first_seq: 0."
            )
        first_seq = int(after.get("first_seq", 0))
        if losses.purges_at_start(after, self._live[stream.address.place].version) and not rules.skips_ahead(
            info, after
        ):
            after.pop("first_seq", None)
        return first_seq

    def _recreate(self, stream: Stream, info: JSON, after: JSON, fixed: list[str]) -> None:
        address, count = stream.address, info["state"]["messages"]
        cost = f"cannot change in place. Recreating the stream deletes its {count} messages and its consumers"
        self._plan.require(stream, "recreate", fixed, cost)
        if "recreate" in stream.allow:
            self._consents[address] = Consent(RECREATE, info["created"])
        if fault := replicas.replacement_fault(info, self._live[address.place].version):
            self._plan.problems.add(stream.path, fault)
        self._plan.replaced.append(address)
        self._plan.losses[str(address)] = losses.Loss(count)
        self._outcomes[address] = _Outcome(after, is_new=True)
        if self._start_after_copies(address, after):
            self._replaced.add(address)
        else:
            self._delete_stream(stream)
        trial = trials.of_stream(f"stream {address}", info["config"], after, tuple(stream.config))
        self._plan.add(Wave(Phase.TRIAL), address.place, trial)
        self._plan.note(stream, "recreate", info["config"], after)

    def _require_consents(self, stream: Stream, info: JSON, after: JSON, changed: list[str]) -> None:
        live = self._live[stream.address.place]
        headers = bool(set(changed) & set(losses.HEADER_FEATURES)) and self._may_hold_headers(stream, info["config"])
        if lost := losses.of_stream(info, after, changed, live, headers):
            held = info["state"]["messages"]
            loss = self._plan.losses[str(stream.address)] = losses.together(lost.values(), held)
            self._plan.require(stream, "truncate", list(lost), f"would delete {loss} of the {held} that are stored")
        seals = "sealed" in changed and stream.config.get("sealed")
        if "truncate" in stream.allow or seals:
            self._consents[stream.address] = Consent("sealed: true" if seals else "allow: [truncate]", info["created"])
        if again := rules.copying_again(info, after) if "sources" in changed and not stream.linked else []:
            cost = f"changes how {listing(again)} is read, so the server would copy its history again"
            self._plan.require(stream, "recopy", ["sources"], cost)
        if "mirror" in changed and live.version < versions.MIRROR_PROMOTION:
            self._plan.problems.add(
                stream.path,
                f"unlinking a mirror needs nats-server {versions.MIRROR_PROMOTION.floor}, but the server runs "
                f"{live.version}. Upgrade it, or remove the stream with state: absent.",
            )

    def _may_hold_headers(self, stream: Stream, config: JSON) -> bool:
        """Whether this stream may have copied messages with a TTL or a schedule. An unknown origin may have any."""
        known = [self._config_now(origin) for origin in self._origins_of(stream)]
        if len(known) < len(sources.of(config)):
            return True
        return any(not one or sources.of(one) or any(map(one.get, losses.HEADER_FEATURES)) for one in known)

    def _config_now(self, address: Address) -> JSON | None:
        info = self._live[address.place].streams.get(address.name) if address.place in self._live else None
        return info["config"] if info else None

    def _origins_of(self, stream: Stream) -> Sequence[Address]:
        """The origins that can be told: those of its links, or else those in its own account."""
        if self._origins.get(stream.address):
            return self._origins[stream.address]
        local = (one for one in sources.of(self.config_of(stream.address) or {}) if not sources.api_prefix(one))
        return [stream.address._replace(name=source["name"]) for source in local]

    def _check_config(self, stream: Stream) -> None:
        """What the server would refuse, or would not keep as it is declared."""
        address, live = stream.address, self._live[stream.address.place]
        config = self.config_of(address) or {}

        def neighbour(name: str) -> JSON | None:
            return self.config_of(address._replace(name=name))

        faults = list(rules.stream_faults(config, live, neighbour))
        if self.is_new(address):
            faults += rules.creation_faults(config)
        elif "consumer_limits" in compare.differences(self._config_now(address) or {}, config):
            faults += rules.consumer_limit_faults(config, live.consumers.get(address.name, {}), live.version)
        for fault in faults:
            self._plan.problems.add(stream.path, f"the server would refuse this: {fault}.")
        self._plan.warnings += [f"{stream.path}: {fault}." for fault in rules.later_faults(config, live.version)]
        if config.get("sealed") and (config.get("allow_msg_schedules") or config.get("allow_msg_counter")):
            self._plan.problems.add(
                f"{stream.path}.sealed",
                "the server seals a stream with counters or schedules, but then cannot load it at its next start. "
                "Leave it unsealed, and use deny_delete or permissions instead.",
            )
        mirror = config.get("mirror")
        for tie in ties.of_stream(config, neighbour(mirror["name"]) if mirror and not mirror.get("external") else None):
            if stream.config.get(tie.key, tie.value) != tie.value:
                self._plan.problems.add(
                    rules.key_path(stream, tie.key),
                    f"the server sets this to {str(tie.value).lower()} for {tie.cause}. Remove it.",
                )

    def _check_copy(self, stream: Stream) -> None:
        """A link that may stall is refused while it is new. One that already runs is only warned of."""
        config, before = self.config_of(stream.address) or {}, self._config_now(stream.address) or {}
        version, mirror = self._live[stream.address.place].version, config.get("mirror")
        attached = {source["name"] for source in sources.of(before)}
        for address in self._origins_of(stream):
            origin = self.config_of(address)
            if not origin:
                continue
            if fault := mirror and copy_faults.direct_get_fault(mirror, origin):
                self._plan.problems.add(stream.path, f"{fault} Make it a source instead of a mirror.")
            if fault := copy_faults.size_fault(str(address), origin, config, version):
                self._plan.warnings.append(f"{stream.path}: {fault}")
            if fault := copy_faults.header_fault(str(address), origin, config, version):
                was_so = copy_faults.header_fault(str(address), self._config_now(address) or {}, before, version)
                if was_so and address.name in attached:
                    self._plan.warnings.append(f"{stream.path}: {fault}")
                else:
                    self._plan.problems.add(stream.path, fault)
            if not stream.linked:
                self._check_origin_limits(stream, address, address.name in attached)

    def _check_origin_limits(self, stream: Stream, origin: Address, is_attached: bool) -> None:
        """For sources that are written out, as in the modules. `OriginLimits` checks those of a topology's links."""
        config = self.config_of(origin) or {}
        reading = [one for one in sources.of(self.config_of(stream.address) or {}) if one["name"] == origin.name]
        gets_durable = self._live[origin.place].version >= versions.SOURCING_DURABLES
        if all(map(sources.durable_of, reading)) or (gets_durable and config.get("retention", "limits") != "limits"):
            return
        if fault := copy_faults.consumer_limit_fault(config):
            message = f"the consumer_limits of {origin} stop this copy: {fault}. Remove that limit, or use a durable."
            if is_attached and copy_faults.consumer_limit_fault(self._config_now(origin) or {}):
                self._plan.warnings.append(f"{stream.path}: {message}")
            else:
                self._plan.problems.add(stream.path, message)

    def _check_quotas(self) -> None:
        by_place: dict[Place, dict[str, Stream]] = defaultdict(dict)
        for stream in self._changed:
            by_place[stream.address.place][stream.address.name] = stream
        for place, changed in by_place.items():
            live, declared = self._live[place], next(iter(changed.values())).account
            if not (account := live.account if declared is None else declared):
                continue
            before = {name: info["config"] for name, info in live.streams.items()}
            after = {name: self.config_of(Address(*place, name)) for name in {*before, *changed}}
            for name, fault in quotas.faults(
                account, before, {name: one for name, one in sorted(after.items()) if one}
            ):
                self._plan.problems.add(changed[name].path, f"the server would refuse this: {fault}.")

    def _start_after_copies(self, address: Address, config: JSON) -> bool:
        """Whether the new stream's numbering goes on for a link's sake. A mirror takes its own origin's."""
        if address not in self._starts or config.get("mirror"):
            return False
        if self._starts[address] > config.get("first_seq", 1):
            config["first_seq"] = self._starts[address]
        return True

    def _update(self, stream: Stream, info: JSON, after: JSON, changed: list[str]) -> None:
        """Settings change before consumers are made. What brings messages comes after, since it may need one."""
        before = info["config"]
        reopens = "subjects" in changed and before.get("subjects") == [derived_names.idle_subject(before["name"])]
        relinks = "sources" in changed or "mirror" in changed or reopens
        last = ("sources", "mirror", "metadata", "subjects", "sealed")
        held = {key: before.get(key) for key in last}
        meanwhile = {key: value for key, value in {**after, **held}.items() if value is not None}
        if leaving := self._detached_first.get(stream.address):
            meanwhile = sources.with_only(meanwhile, sources.without(sources.of(before), leaving))
        has_two_steps = relinks and bool(leaving or set(changed).difference(last))
        first = meanwhile if has_two_steps else after
        # A run that was cut short between a move and a change of replicas may have left the first under way.
        waits = moves.scales(before, after) and moves.is_under_way(info)
        wave = Wave(Phase.ATTACH if relinks and not has_two_steps else Phase.UPDATE)
        if halfway := moves.halfway(before, first):
            self._write(wave, stream, "UPDATE", halfway, awaits_move=waits)
            self._write(wave._replace(turn=1), stream, "UPDATE", first, found=halfway, awaits_move=True)
        else:
            self._write(wave, stream, "UPDATE", first, awaits_move=waits)
        if has_two_steps and compare.differences(meanwhile, after):
            self._write(Wave(Phase.ATTACH), stream, "UPDATE", after, found=meanwhile)
        tied = {tie.key: tie.value for tie in ties.of_stream(after, None)}
        self._plan.note(stream, "update", before, {**after, **tied})

    def _move(self, stream: Stream, info: JSON, after: JSON) -> None:
        before, address = info["config"], stream.address
        step = Step(f"stream {address}", f"STREAM.UPDATE.{address.name}", awaits_move=True)
        step = replace(step, warrant=self._consents.get(address))
        if not moves.is_cut_short(info):
            self._require_consent_to_detach(stream, before)
            detach = replace(step, body=moves.detached(before), expects=sources.summary(before))
            self._plan.add(Wave(Phase.UPDATE), address.place, detach)
        if halfway := moves.halfway(before, after):
            self._plan.add(Wave(Phase.UPDATE, turn=1), address.place, replace(step, body=moves.detached(halfway)))
        self._plan.add(Wave(Phase.UPDATE, turn=2), address.place, replace(step, body=moves.detached(after)))
        self._plan.add(Wave(Phase.ATTACH), address.place, replace(step, body=after, check=("sources", "placement")))
        self._plan.note(stream, "update", before, after)

    def _require_consent_to_detach(self, stream: Stream, config: JSON) -> None:
        """A source without a durable of ours has nothing at its origin that outlasts the move."""
        names = {source["name"] for source in config["sources"] if not sources.durable_of(source)}
        origins = (self._config_now(origin) for origin in self._origins_of(stream) if origin.name in names)
        detaches = "detaches this copy's sources while it moves"
        if any(origin and origin["retention"] == "interest" for origin in origins):
            cost = f"{detaches}, and without consumer: durable an interest origin drops what arrives meanwhile"
            self._plan.require(stream, "message_loss", ["placement"], cost)
        if names and config["retention"] != "limits":
            cost = f"{detaches}. It drops what has been read, so without consumer: durable they may start over"
            self._plan.require(stream, "recopy", ["placement"], cost)

    def _create(self, new: Mapping[Address, Stream], origins: Mapping[Address, Sequence[Address]]) -> None:
        """Create each stream whole, after its origins, or where that cannot be, bare at first.

        A ring has no first stream, and an interest stream drops what arrives before its consumers exist.
        """
        edges = [(origin, copy) for copy in new for origin in origins[copy] if origin in new]
        ring_of = graphs.components(edges)
        bare = {copy for origin, copy in edges if ring_of[origin] == ring_of[copy]}
        bare |= {address for address, stream in new.items() if stream.retention == "interest"}
        bare = {address for address in bare if (self.config_of(address) or {}).get("sources")}
        order = graphs.components(edge for edge in edges if edge[1] not in bare)
        for address in sorted(new, key=lambda address: order.get(address, 0)):
            stream, config = new[address], self.config_of(address) or {}
            parents = [] if address in bare else origins[address]
            self._depths[address] = max((self._depths.get(origin, 0) + 1 for origin in parents), default=0)
            is_at_risk = losses.purges_at_start(config, self._live[address.place].version)
            if address in bare:
                self._write(Wave(Phase.ATTACH), stream, "UPDATE", _without_first_seq(config) if is_at_risk else config)
                config = sources.with_only(config, [])
            self._write(self.wave_of(address, Turn.STREAMS), stream, "CREATE", config)
            if is_at_risk and (config.get("first_seq") or address in self._replaced):
                # The numbering stays when the key goes.
                self._write(self.wave_of(address, Turn.CONSUMERS), stream, "UPDATE", _without_first_seq(config))

    def _check_subjects(self, streams: Sequence[Stream]) -> None:
        changed = {change.name for change in self._plan.changes}
        moved = [stream for stream in streams if str(stream.address) in changed]
        taken: dict[Place, SubjectIndex[str]] = defaultdict(SubjectIndex)
        places = {stream.address.place for stream in moved}
        existing = {Address(*place, name) for place in places for name in self._live[place].streams}
        for address in existing | {stream.address for stream in moved}:
            for subject in (self.config_of(address) or {}).get("subjects") or ():
                taken[address.place].add(subject, address.name)
        for stream in moved:
            for subject in (self.config_of(stream.address) or {}).get("subjects") or ():
                rivals = taken[stream.address.place].overlapping(subject)
                rivals.remove(stream.address.name)
                if rivals:
                    message = f"{subject} overlaps a subject of stream {min(rivals)}. Narrow one of them."
                    self._plan.problems.add(f"{stream.path}.subjects", message)

    def _write(
        self, wave: Wave, stream: Stream, verb: str, config: JSON, found: JSON | None = None, awaits_move: bool = False
    ) -> None:
        """`found` is the config that this step will find, if an earlier one has changed it."""
        address = stream.address
        check = tuple(key for key in (*stream.config, "metadata") if key != "subjects" or config.get(key))
        replaces = verb == "CREATE" and address in self._replaced
        step = Step(
            f"stream {address}", f"STREAM.{verb}.{address.name}", config, check, replaces, awaits_move=awaits_move
        )
        if replaces or not self.is_new(address):
            step = replace(step, warrant=self._consents.get(address))
        if stream.linked and not self.is_new(address):
            step = replace(step, expects=sources.summary(found or self._config_now(address) or {}))
        self._plan.add(wave, address.place, step)

    def _delete_stream(self, stream: Stream) -> None:
        address = stream.address
        step = Step(f"stream {address}", f"STREAM.DELETE.{address.name}", warrant=self._consents.get(address))
        self._plan.add(Wave(Phase.MAKE_ROOM), address.place, step)


def _with_own_sources(stream: Stream, before: JSON, declared: JSON) -> JSON:
    """A closed copy has put its sources aside. Its links attach their own again, and the user's are added here."""
    if not stream.linked or "sources" not in declared or declared.get("mirror") or sources.of(before):
        return declared
    of_links = {mark.fingerprint for mark in ownership.links({"config": before}).values()}
    put_aside = [one for one in sources.of(closing.reopened(before)) if sources.fingerprint(one) not in of_links]
    return {**declared, "sources": [*declared["sources"], *sources.without(put_aside, declared["sources"])]}


def _without_first_seq(config: JSON) -> JSON:
    """A topology's stream keeps the number as a mark, since its links' histories are judged by it."""
    metadata = config.get("metadata", {})
    if ownership.OWNER in metadata and config.get("first_seq"):
        config = {**config, "metadata": {**metadata, ownership.FIRST_SEQ: str(config["first_seq"])}}
    return {**config, "first_seq": 0}
