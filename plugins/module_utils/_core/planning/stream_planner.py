"""Plan streams against the live state. The roles and every module share this."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..base import graphs
from ..base.errors import listing
from ..jetstream import closing, compare, losses, moves, ownership, replicas, rules, sources, ties
from ..jetstream.snapshot import AccountSnapshot
from ..jetstream.warrants import RECREATE, Consent
from ..nats import versions
from ..nats.schema import JSON
from ..topology import derived_names
from ..topology.objects import Address, Place, Stream
from . import trials
from .plan import JetStreamPlan, Phase, Step, Turn, Wave
from .stream_checks import StreamChecks
from .stream_outcomes import StreamOutcomes


class StreamPlanner:
    """`starts` holds, for each origin of a link, the first sequence that it has to have if it is created."""

    def __init__(
        self, live: Mapping[Place, AccountSnapshot], plan: JetStreamPlan, starts: Mapping[Address, int] | None = None
    ) -> None:
        self._live, self._plan, self._starts = live, plan, starts or {}
        self._replaced: set[Address] = set()
        self._outcomes = StreamOutcomes(live)
        self._depths: dict[Address, int] = {}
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
        self._outcomes.linked_origins.update(origins or {})
        self._detached_first.update(detached_first or {})
        for stream in streams:
            self._stream(stream)
        new = {stream.address: stream for stream in streams if self.is_new(stream.address)}
        self._create(new, {copy: self._outcomes.origins_of(new[copy]) for copy in new})
        StreamChecks(self._live, self._outcomes, self._plan).check(streams, self._changed)

    def is_new(self, address: Address) -> bool:
        return self._outcomes.is_new(address)

    def config_of(self, address: Address) -> JSON | None:
        """The stream's config once the plan has run, or None if there will be no such stream."""
        return self._outcomes.config_after(address)

    def wave_of(self, address: Address, turn: Turn) -> Wave:
        """When to create this stream or its consumers, or to position those."""
        return Wave(Phase.CREATE, self._depths.get(address, 0), turn)

    def _stream(self, stream: Stream) -> None:
        address, live = stream.address, self._live[stream.address.place]
        info = live.streams.get(address.name)
        if not self._plan.may_write(stream, info):
            return
        if stream.absent:
            self._outcomes.note_absence(address)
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
        self._outcomes.note(address, after, is_new=not info)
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
        self._outcomes.note(address, after, is_new=True)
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
        known = [self._outcomes.config_now(origin) for origin in self._outcomes.origins_of(stream)]
        if len(known) < len(sources.of(config)):
            return True
        return any(not one or sources.of(one) or any(map(one.get, losses.HEADER_FEATURES)) for one in known)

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
        origins = {origin.name: self._outcomes.config_now(origin) for origin in self._outcomes.origins_of(stream)}
        interest_origins = {name for name, origin in origins.items() if origin and origin["retention"] == "interest"}
        for consent, cost in moves.costs_of_detaching(config, interest_origins):
            self._plan.require(stream, consent, ["placement"], cost)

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
            step = replace(step, expects=sources.summary(found or self._outcomes.config_now(address) or {}))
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
