"""The evidence of one link's past that is read from its copy and its origin.

A source stamps each message that it copies with the message's sequence in the origin. A link's trail is what those
sequences show in the copy: where they jump ahead, and where they go back.
"""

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
    # Whether it has a Nats-Msg-Id, by which a stream may drop it as a duplicate.
    has_id: bool = False
    # These two tell how a copied message arrived: through which source, and under which sequence of the origin.
    identity: str = ""
    origin_sequence: int = 0
    # From 2.15, a hash of the time at which the origin was created. It tells a recreated origin from the old one.
    life: str = ""
    # The bytes of its headers and its payload, which max_msg_size limits together.
    size: int = 0


class Jump(NamedTuple):
    """A range of origin sequences that the copy went past.

    `time` and `has_id` are those of the message that the copy stored next, or else of the last one that it stored.
    """

    first: int
    last: int
    time: int = 0
    has_id: bool = False
    # Whether the origin has started over since, so that these sequences now mean other messages.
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
    # The first origin sequence that was neither copied nor dropped when watching began. The search looks for jumps
    # beyond that sequence first.
    recent: int = 0


@dataclass(frozen=True)
class Trail:
    """What a search found out about one link's messages in its copy.

    `position` is the last origin sequence that the copy has stored, or None if the copy no longer shows it.
    """

    position: int | None
    # The messages that were sampled, in the copy's order, from the link's oldest message to its newest.
    samples: tuple[Message, ...] = ()
    jumps: tuple[Jump, ...] = ()
    # How many messages are missing by count, although the search did not find where.
    unplaced: int = 0
    # An entry for each time that the origin's sequences went back: the first message after that, and how many messages
    # were then stored a second time.
    repeats: tuple[tuple[Message, int], ...] = ()
    # Whether every message between the first and the last sample is accounted for.
    is_counted: bool = True
    # How many messages of the link the copy holds, if that is known.
    count: int | None = None
    # Whether the copy still has the first message that the link brought.
    reaches_start: bool = False
    # How many messages the copy has stored and dropped again before the first sample. Only known if this link is all
    # that writes to the copy.
    removed: int | None = None


@dataclass(frozen=True)
class Lookup:
    """The questions for one origin stream.

    For each of `sequences`, it asks for the first message at or after that sequence. For each of `filtered_sequences`,
    it asks for the first such message that passes `filters`.
    """

    stream: str
    sequences: tuple[int, ...] = ()
    filters: tuple[str, ...] = (">",)
    filtered_sequences: tuple[int, ...] = ()
    wants_count: bool = False


@dataclass(frozen=True)
class Found:
    """The answers to a Lookup, in the order of its questions.

    `count` is the number of messages that pass its filters.
    """

    messages: tuple[Message | None, ...] = ()
    filtered_messages: tuple[Message | None, ...] = ()
    count: int | None = None


def stretches(samples: Sequence[Message]) -> list[list[Message]]:
    """Split the samples into runs of rising origin sequences. A new run begins wherever the sequences go back."""
    found: list[list[Message]] = []
    for message in samples:
        if not found or message.origin_sequence <= found[-1][-1].origin_sequence:
            found.append([])
        found[-1].append(message)
    return found


def in_force(samples: Sequence[Message]) -> list[Message]:
    """Return the samples whose origin sequences still mean the same messages.

    A sample is left out if a later stretch began at or below its origin sequence, or came from a recreated origin.
    """
    kept: list[Message] = []
    for stretch in stretches(samples):
        start = stretch[0]
        is_new_life = bool(kept and kept[-1].life and start.life and kept[-1].life != start.life)
        earlier = [] if is_new_life else [sample for sample in kept if sample.origin_sequence < start.origin_sequence]
        kept = earlier + stretch
    return kept
