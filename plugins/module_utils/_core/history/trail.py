"""What a copy and its origin show of one link's past."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..nats.schema import JSON


class Message(NamedTuple):
    """A stored message, without its payload."""

    sequence: int
    time: int
    subject: str
    digest: str
    has_id: bool = False
    # The rest tells how a copied message arrived: through which source, and under which number of the origin.
    identity: str = ""
    origin_sequence: int = 0
    # From 2.15, a hash of the time at which the origin was created.
    life: str = ""
    # The bytes of its headers and its payload, which max_msg_size limits together.
    size: int = 0


class Jump(NamedTuple):
    """Origin sequences that the copy went past, and the message that it stored next, or else last."""

    first: int
    last: int
    time: int = 0
    has_id: bool = False
    # The origin has started over since, so these numbers now mean other messages.
    is_former: bool = False


@dataclass(frozen=True)
class Tracked:
    """How to find one link's messages in its copy."""

    copy: str
    source: JSON
    # Patterns that hold every subject which the link brings, and whether nothing else in the copy has them.
    subjects: tuple[str, ...] = (">",)
    has_own_subjects: bool = False
    # The copy's last sequence and the link's position when it was attached. Nothing older is looked at.
    after: int = 0
    position_then: int = 0
    filtered: bool = False
    # Origin sequences whose copies are wanted among the samples.
    wanted: tuple[int, ...] = ()
    # The first origin sequence that was neither copied nor dropped when watching began. Jumps there come first.
    recent: int = 0


@dataclass(frozen=True)
class Trail:
    """One link's messages in its copy. `position` is None where the copy no longer shows it."""

    position: int | None
    # In the copy's order, from the link's oldest message to its newest.
    samples: tuple[Message, ...] = ()
    jumps: tuple[Jump, ...] = ()
    # Messages that are missing by count, although the search did not find where.
    unplaced: int = 0
    # Each time that the origin's numbers went back: the first message after it, and how many were then stored again.
    repeats: tuple[tuple[Message, int], ...] = ()
    # Whether every message between the first and the last sample is accounted for.
    is_counted: bool = True
    # How many messages of the link the copy holds, if that is known.
    count: int | None = None
    # Whether the copy still has the first message that the link brought.
    reaches_start: bool = False
    # In a copy with no other feed, how many messages it has stored and dropped again before the first sample.
    removed: int | None = None


@dataclass(frozen=True)
class Lookup:
    """Ask an origin for the next message at or after each sequence: any, or one that passes `filters`."""

    stream: str
    sequences: tuple[int, ...] = ()
    filters: tuple[str, ...] = (">",)
    filtered_sequences: tuple[int, ...] = ()
    wants_count: bool = False


@dataclass(frozen=True)
class Found:
    """The answers to a Lookup, in its order. `count` is that of the messages which pass its filters."""

    messages: tuple[Message | None, ...] = ()
    filtered_messages: tuple[Message | None, ...] = ()
    count: int | None = None


def stretches(samples: Sequence[Message]) -> list[list[Message]]:
    """The samples, cut wherever the origin's numbers go back."""
    found: list[list[Message]] = []
    for message in samples:
        if not found or message.origin_sequence <= found[-1][-1].origin_sequence:
            found.append([])
        found[-1].append(message)
    return found


def in_force(samples: Sequence[Message]) -> list[Message]:
    """The samples whose origin sequence no later stretch has taken again."""
    kept: list[Message] = []
    for stretch in stretches(samples):
        start = stretch[0]
        is_new_life = bool(kept and kept[-1].life and start.life and kept[-1].life != start.life)
        earlier = [] if is_new_life else [one for one in kept if one.origin_sequence < start.origin_sequence]
        kept = earlier + stretch
    return kept
