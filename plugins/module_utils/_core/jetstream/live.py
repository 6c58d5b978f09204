"""What an account holds right now, and what the planner needs to have looked at."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ..objects import Consumer, Stream
from ..shapes import JSON
from ..versions import Version

_FEW = 8


@dataclass(frozen=True)
class Look:
    """`streams` is None for all. `subjects` also finds the streams that a new one would overlap.

    `consumers` names the streams whose consumers matter; with `all_consumers`, every stream's do.
    `per_subject` holds wanted values of max_msgs_per_subject, and `handovers` the copies that have durable links.
    """

    streams: tuple[str, ...] | None = None
    subjects: tuple[str, ...] = ()
    consumers: tuple[str, ...] = ()
    all_consumers: bool = False
    per_subject: Mapping[str, int] = field(default_factory=dict)
    handovers: Mapping[str, tuple[JSON, ...]] = field(default_factory=dict)


@dataclass(frozen=True)
class Live:
    """Streams and consumers are the server's own info answers.

    `fullest` is the message count of a stream's fullest subject. `positions` holds, by copy and source identity, the
    last origin sequence that the copy has stored.
    """

    version: Version
    clustered: bool = False
    domain: str = ""
    now: int = 0
    streams: Mapping[str, JSON] = field(default_factory=dict)
    consumers: Mapping[str, Mapping[str, JSON]] = field(default_factory=dict)
    fullest: Mapping[str, int] = field(default_factory=dict)
    positions: Mapping[str, Mapping[str, int]] = field(default_factory=dict)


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
