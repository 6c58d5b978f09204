"""Check planned streams for what the server would refuse, and for copies that could not read their origins."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

from ..jetstream import compare, rules, sources, ties
from ..jetstream.snapshot import AccountSnapshot
from ..nats import copy_faults, quotas, versions
from ..nats.schema import JSON
from ..nats.subjects import SubjectIndex
from ..topology.objects import Address, Place, Stream
from .plan import JetStreamPlan
from .stream_outcomes import StreamOutcomes


class StreamChecks:
    """Adds problems and warnings to a plan, and no steps."""

    def __init__(self, live: Mapping[Place, AccountSnapshot], outcomes: StreamOutcomes, plan: JetStreamPlan) -> None:
        self._live = live
        self._outcomes = outcomes
        self._plan = plan

    def check(self, declared: Sequence[Stream], changed: Sequence[Stream]) -> None:
        """A copy is checked even if it does not change, since its origin may."""
        self._check_subjects(declared)
        for stream in changed:
            self._check_config(stream)
        for stream in declared:
            if sources.of(self._outcomes.config_after(stream.address) or {}):
                self._check_copy(stream)
        self._check_quotas(changed)

    def _check_config(self, stream: Stream) -> None:
        """Find what the server would refuse, or would not keep as it is declared."""
        address = stream.address
        live = self._live[address.place]
        config = self._outcomes.config_after(address) or {}

        def neighbour(name: str) -> JSON | None:
            return self._outcomes.config_after(address._replace(name=name))

        faults = list(rules.stream_faults(config, live, neighbour))
        if self._outcomes.is_new(address):
            faults += rules.creation_faults(config)
        elif "consumer_limits" in compare.differences(self._outcomes.config_now(address) or {}, config):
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
        config = self._outcomes.config_after(stream.address) or {}
        before = self._outcomes.config_now(stream.address) or {}
        version = self._live[stream.address.place].version
        mirror = config.get("mirror")
        attached = {source["name"] for source in sources.of(before)}
        for address in self._outcomes.origins_of(stream):
            origin = self._outcomes.config_after(address)
            if not origin:
                continue
            if fault := mirror and copy_faults.direct_get_fault(mirror, origin):
                self._plan.problems.add(stream.path, f"{fault} Make it a source instead of a mirror.")
            if fault := copy_faults.size_fault(str(address), origin, config, version):
                self._plan.warnings.append(f"{stream.path}: {fault}")
            if fault := copy_faults.full_mirror_fault(str(address), origin, config):
                self._plan.warnings.append(f"{stream.path}: {fault}")
            if fault := copy_faults.header_fault(str(address), origin, config, version):
                was_so = copy_faults.header_fault(
                    str(address), self._outcomes.config_now(address) or {}, before, version
                )
                if was_so and address.name in attached:
                    self._plan.warnings.append(f"{stream.path}: {fault}")
                else:
                    self._plan.problems.add(stream.path, fault)
            if not stream.linked:
                self._check_origin_limits(stream, address, address.name in attached)

    def _check_origin_limits(self, stream: Stream, origin: Address, is_attached: bool) -> None:
        """For sources that are written out, as in the modules. `OriginLimits` checks those of a topology's links."""
        config = self._outcomes.config_after(origin) or {}
        reading = [
            one for one in sources.of(self._outcomes.config_after(stream.address) or {}) if one["name"] == origin.name
        ]
        gets_durable = self._live[origin.place].version >= versions.SOURCING_DURABLES
        if all(map(sources.durable_of, reading)) or (gets_durable and config.get("retention", "limits") != "limits"):
            return
        if fault := copy_faults.consumer_limit_fault(config):
            message = f"the consumer_limits of {origin} stop this copy: {fault}. Remove that limit, or use a durable."
            if is_attached and copy_faults.consumer_limit_fault(self._outcomes.config_now(origin) or {}):
                self._plan.warnings.append(f"{stream.path}: {message}")
            else:
                self._plan.problems.add(stream.path, message)

    def _check_quotas(self, changed_streams: Sequence[Stream]) -> None:
        by_place: dict[Place, dict[str, Stream]] = defaultdict(dict)
        for stream in changed_streams:
            by_place[stream.address.place][stream.address.name] = stream
        for place, changed in by_place.items():
            live = self._live[place]
            declared = next(iter(changed.values())).account
            if not (account := live.account if declared is None else declared):
                continue
            before = {}
            after = {}
            for name in sorted({*live.streams, *changed}):
                address = Address(*place, name)
                config = self._outcomes.config_after(address)
                if name in live.streams and not self._outcomes.is_new(address):
                    before[name] = live.streams[name]["config"]
                if config:
                    after[name] = config if name in changed else before[name]
            for name, fault in quotas.faults(account, before, after, live.version):
                self._plan.problems.add(changed[name].path, f"the server would refuse this: {fault}.")

    def _check_subjects(self, streams: Sequence[Stream]) -> None:
        changed = {change.name for change in self._plan.changes}
        moved = [stream for stream in streams if str(stream.address) in changed]
        taken: dict[Place, SubjectIndex[str]] = defaultdict(SubjectIndex)
        places = {stream.address.place for stream in moved}
        existing = {Address(*place, name) for place in places for name in self._live[place].streams}
        for address in existing | {stream.address for stream in moved}:
            for subject in (self._outcomes.config_after(address) or {}).get("subjects") or ():
                taken[address.place].add(subject, address.name)
        for stream in moved:
            for subject in (self._outcomes.config_after(stream.address) or {}).get("subjects") or ():
                rivals = taken[stream.address.place].overlapping(subject)
                rivals.remove(stream.address.name)
                if rivals:
                    message = f"{subject} overlaps a subject of stream {min(rivals)}. Narrow one of them."
                    self._plan.problems.add(f"{stream.path}.subjects", message)
