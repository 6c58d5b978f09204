"""Plan streams against the live state. The roles and every module share this."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from .. import graphs, names, versions
from ..errors import listing
from ..objects import Address, Place, Stream
from ..shapes import JSON
from ..subjects import SubjectIndex
from . import configs, rules, sources
from .live import Live
from .plan import ATTACH, MAKE_ROOM, UPDATE, Plan, Step, create_wave


@dataclass(frozen=True)
class _Outcome:
    """A stream as it will be once the plan has run."""

    config: JSON
    is_new: bool


class StreamPlanner:
    """`starts` holds, for each origin of a link, the first sequence that it has to have if it is created."""

    def __init__(self, live: Mapping[Place, Live], plan: Plan, starts: Mapping[Address, int] | None = None) -> None:
        self._live, self._plan, self._starts = live, plan, starts or {}
        self._replaced: set[Address] = set()
        self._outcomes: dict[Address, _Outcome | None] = {}
        self._depths: dict[Address, int] = {}

    def add(self, streams: Sequence[Stream], origins: Mapping[Address, Sequence[Address]] | None = None) -> None:
        for stream in streams:
            self._stream(stream)
        new = {stream.address: stream for stream in streams if self.is_new(stream.address)}
        self._create(new, {copy: (origins or {}).get(copy) or self._local_origins(new[copy]) for copy in new})
        self._check_subjects(streams)

    def is_new(self, address: Address) -> bool:
        outcome = self._outcomes.get(address)
        return bool(outcome and outcome.is_new)

    def config_of(self, address: Address) -> JSON | None:
        """The stream's config once the plan has run, or None if there will be no such stream."""
        if address in self._outcomes:
            outcome = self._outcomes[address]
            return outcome.config if outcome else None
        info = self._live[address.place].streams.get(address.name)
        return info["config"] if info else None

    def wave_of(self, address: Address) -> int:
        """The wave after which this stream exists."""
        return create_wave(self._depths.get(address, 0))

    def _stream(self, stream: Stream) -> None:
        address, live = stream.address, self._live[stream.address.place]
        info = live.streams.get(address.name)
        if not self._plan.may_write(stream, info):
            return
        if stream.absent:
            self._outcomes[address] = None
            if info:
                self._delete_stream(stream)
                self._plan.note(stream, "delete", info["config"], {})
            return
        rules.check_versions(stream, live.version, "the server", self._plan.problems)
        declared = self._plan.marked(rules.sendable(stream, live.version))
        before = info["config"] if info else {"name": address.name, **stream.defaults}
        after = _settled(stream, configs.overlay(before, declared))
        if info and after.get("first_seq", 0) < before.get("first_seq", 0):
            # An origin that was created behind a live link starts later than declared.
            after["first_seq"] = before["first_seq"]
        changed = configs.differences(before, after)
        if "mirror" in after and "mirror" not in changed:
            # The server takes another spelling of the same mirror for a change, and refuses it.
            after["mirror"] = before["mirror"]
        self._outcomes[address] = _Outcome(after, is_new=not info)
        if info and not changed:
            return
        for fault in rules.stream_faults(after, live):
            self._plan.problems.add(stream.path, f"the server would refuse this: {fault}.")
        if not info:
            if after.get("sealed"):
                self._plan.problems.add(f"{stream.path}.sealed", "a new stream cannot be sealed. Create it first.")
            self._start_after_copies(address, after)
            self._plan.note(stream, "create", {}, after)
        elif fixed := rules.fixed_in_stream(before, after, changed, live.version):
            count = info["state"]["messages"]
            cost = f"cannot change in place. Recreating the stream deletes its {count} messages and its consumers"
            self._plan.require(stream, "recreate", fixed, cost)
            self._outcomes[address] = _Outcome(after, is_new=True)
            if self._start_after_copies(address, after):
                self._replaced.add(address)
            else:
                self._delete_stream(stream)
            self._plan.note(stream, "recreate", before, after)
        else:
            self._plan.require(
                stream, "truncate", rules.truncating(info, after, changed, live), "would delete stored messages"
            )
            if again := rules.copying_again(info, after) if "sources" in changed and not stream.linked else []:
                cost = f"changes how {listing(again)} is read, so the server would copy its history again"
                self._plan.require(stream, "recopy", ["sources"], cost)
            if "mirror" in changed and live.version < versions.MIRROR_PROMOTION:
                self._plan.problems.add(
                    stream.path,
                    f"unlinking a mirror needs nats-server {versions.MIRROR_PROMOTION.floor}, but the server runs "
                    f"{live.version}. Upgrade it, or remove the stream with state: absent.",
                )
            self._update(stream, before, after, changed)

    def _start_after_copies(self, address: Address, config: JSON) -> bool:
        """Whether the new stream's numbering goes on for a link's sake. A mirror takes its own origin's."""
        if address not in self._starts or config.get("mirror"):
            return False
        if self._starts[address] > config.get("first_seq", 1):
            config["first_seq"] = self._starts[address]
        return True

    def _update(self, stream: Stream, before: JSON, after: JSON, changed: list[str]) -> None:
        """Settings change before consumers are made, and sources after, since a source may need one of them."""
        relinks = "sources" in changed or "mirror" in changed
        if relinks and set(changed) - {"sources", "mirror", "metadata", "subjects"}:
            held = {key: before.get(key) for key in ("sources", "mirror", "metadata", "subjects")}
            self._write(
                UPDATE, stream, "UPDATE", {key: value for key, value in {**after, **held}.items() if value is not None}
            )
        self._write(ATTACH if relinks else UPDATE, stream, "UPDATE", after)
        self._plan.note(stream, "update", before, after)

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

    def _write(self, wave: int, stream: Stream, verb: str, config: JSON) -> None:
        address = stream.address
        check = tuple(key for key in (*stream.config, "metadata") if key != "subjects" or config.get(key))
        replaces = verb == "CREATE" and address in self._replaced
        step = Step(f"stream {address}", f"STREAM.{verb}.{address.name}", config, check, replaces)
        self._plan.add(wave, address.place, step)

    def _delete_stream(self, stream: Stream) -> None:
        address = stream.address
        self._plan.add(MAKE_ROOM, address.place, Step(f"stream {address}", f"STREAM.DELETE.{address.name}"))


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
