"""What to publish where, so that messages pass through every link, and where each one has to arrive."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from ..base.errors import Problems
from ..nats import subjects
from ..nats.schema import JSON
from ..topology.model import Link, Wiring
from ..topology.objects import Address, filters_of
from .stand_ins import WORD

# Three times what a link copies without flow control.
BYTES = 400 * 16 * 1024
SKIP_ADVICE = "To rehearse without loading it, list it in skip_links."

_SIZE, _BURST = 16 * 1024, 50
# A sourced message carries a header with its origin, which counts towards the copy's limits.
_HEADROOM = 512


@dataclass(frozen=True)
class Load:
    """`arrivals` says how often each stream stores one message. `mirrors` maps a mirror to what it follows.

    Messages go in bursts that no stream's limits would drop before its copies have read them.
    """

    stream: Address
    subject: str
    links: tuple[Link, ...]
    arrivals: Mapping[Address, int]
    mirrors: Mapping[Address, Address]
    size: int
    burst: int

    @property
    def count(self) -> int:
        return -(-BYTES // self.size)


class Loads:
    """`configs` are the streams' configs as the servers hold them."""

    def __init__(self, links: Sequence[Link], configs: Mapping[Address, JSON], skipped: Collection[str]) -> None:
        self._links, self._configs = [link for link in links if link.name not in skipped], configs
        self._into: dict[Address, list[Link]] = defaultdict(list)
        self._out_of: dict[Address, list[Link]] = defaultdict(list)
        for link in self._links:
            self._into[link.copy].append(link)
            self._out_of[link.origin].append(link)
        # What a skipped link adds to its copy, and to the streams after that, cannot be foretold.
        self.uncounted: set[Address] = set()
        pending = [link.copy for link in links if link.name in skipped]
        while pending:
            self.uncounted.add(stream := pending.pop())
            pending += [link.copy for link in self._out_of[stream] if link.copy not in self.uncounted]

    def plan(self) -> list[Load]:
        problems, loads = Problems(), []
        loaded: set[Wiring] = set()
        # A link at the start of a chain loads the rest of it on the way.
        for link in sorted(self._links, key=lambda link: bool(self._into[link.origin])):
            if link.wiring in loaded:
                continue
            ways = (way for wanted in filters_of(link.reading) for way in self._ways(link.origin, wanted, ()))
            load = next((load for load in (self._load(*way) for way in ways) if link in load.links), None)
            if load:
                loads.append(load)
                loaded.update(passed.wiring for passed in load.links)
            else:
                problems.add(
                    link.path,
                    f"no subject was found that {link.origin} stores and this link copies. Check its filters and the "
                    f"origin's subjects. {SKIP_ADVICE}",
                )
        problems.raise_any()
        return loads

    def _ways(self, stream: Address, wanted: str, visited: tuple[Address, ...]) -> Iterator[tuple[Address, str]]:
        """Streams and subjects to publish to, so that `stream` may store a message inside `wanted`."""
        config = self._configs[stream]
        renaming = config.get("subject_transform") or {}
        for arriving in filter(None, (_before(wanted, renaming) if renaming else None, wanted)):
            for own in config.get("subjects") or ():
                if shared := subjects.intersection(own, arriving):
                    yield stream, subjects.example(shared, WORD)
            for link in self._into[stream] if stream not in visited else ():
                for transform in _transforms(link):
                    if earlier := _before(arriving, transform):
                        yield from self._ways(link.origin, earlier, (*visited, stream))

    def _load(self, stream: Address, subject: str) -> Load:
        passed = list(self._passage(stream, subject, ()))
        arrivals = Counter([stream, *(link.copy for link in passed)])
        configs = [self._configs[reached] for reached in arrivals]
        size = min([_SIZE, *(max(limit - _HEADROOM, limit // 2, 1) for limit in _limits(configs, "max_msg_size"))])
        held = [limit // (size + _HEADROOM) for limit in _limits(configs, "max_bytes")]
        held += _limits(configs, "max_msgs") + _limits(configs, "max_msgs_per_subject")
        burst = max(min([_BURST, *(most // max(arrivals.values()) for most in held)]), 1)
        mirrors = {link.copy: link.origin for link in passed if link.mirror}
        return Load(stream, subject, tuple(passed), arrivals, mirrors, size, burst)

    def _passage(self, stream: Address, subject: str, visited: tuple[Address, ...]) -> Iterator[Link]:
        """The links that a message passes after it arrives at `stream`, once for each time."""
        stored = _after(subject, self._configs[stream].get("subject_transform") or {}) or subject
        for link in self._out_of[stream] if stream not in visited else ():
            if copied := next(filter(None, (_after(stored, transform) for transform in _transforms(link))), None):
                yield link
                yield from self._passage(link.copy, copied, (*visited, stream))


def _limits(configs: Sequence[JSON], key: str) -> list[int]:
    return [config[key] for config in configs if config.get(key, -1) > 0]


def _transforms(link: Link) -> list[JSON]:
    return list(link.source.get("subject_transforms") or ({"src": wanted} for wanted in filters_of(link.reading)))


def _destination(transform: JSON) -> str:
    return subjects.with_numbered_wildcards(transform.get("dest") or "")


def _after(subject: str, transform: JSON) -> str | None:
    """The subject once transformed, or None if the transform does not take it. Other functions stay as they are."""
    source, destination = transform.get("src") or ">", _destination(transform)
    if not subjects.covers(source, subject):
        return None
    return subjects.translate(subject, source, destination) if destination else subject


def _before(wanted: str, transform: JSON) -> str | None:
    """The pattern of the subjects that the transform may turn into one inside `wanted`."""
    source, destination = transform.get("src") or ">", _destination(transform)
    shared = subjects.intersection(subjects.transformed(destination) if destination else source, wanted)
    if not destination or not shared:
        return shared
    parts, tokens = destination.split("."), shared.split(".")
    known = {int(part[1:]): token for part, token in zip(parts, tokens) if re.fullmatch(r"\$\d+", part)}
    numbers = iter(range(1, len(source) + 1))
    result = [known.get(next(numbers), "*") if token == "*" else token for token in source.split(".")]
    return ".".join(result[:-1] + (tokens[len(parts) - 1 :] if parts[-1] == ">" else result[-1:]))
