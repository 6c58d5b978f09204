"""What has been learnt about one link's past, and what is still to be asked."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..base import units
from ..jetstream import ownership, sources
from ..nats.schema import JSON
from ..nats.versions import Version
from .tracking import Ends
from .trail import Found, Jump, Lookup, Message, Tracked, Trail, in_force

SAME, DIFFERENT, ABSENT = "same", "different", "absent"
_STARTS_OVER = Version(2, 15)
# How many edges of a difference are narrowed at once, and with how many messages each.
_EDGES, _PROBES = 4, 15
# A durable has at most 1,000 messages on their way, unless it is told otherwise.
_MOST_UNACKNOWLEDGED = 2000


@dataclass
class Inquiry:
    """`before` was read ahead of the trail and `ends` after it, so that a moving link never seems to be ahead.

    `accept_before` is a time: jumps and repeats that are older do not count.
    """

    before: Ends
    ends: Ends
    tracked: Tracked
    trail: Trail
    accept_before: int = 0
    # Whether messages may be on their way that the origin has already dropped.
    moving: bool = True
    # The first origin sequence that was neither copied nor dropped when watching began; 0 if nobody watches.
    watched_from: int = 0
    # By origin sequence: the copy's message, the origin's, and the origin's next one that passes the link's filters.
    copied: dict[int, Message] = field(default_factory=dict)
    held: dict[int, Message | None] = field(default_factory=dict)
    next_matching: dict[int, Message | None] = field(default_factory=dict)
    origin_count: int | None = None

    def __post_init__(self) -> None:
        if not self.is_healing:
            self.add_copied(in_force(self.trail.samples))

    @property
    def origin(self) -> JSON:
        return self.ends.origin or {}

    @property
    def first_held(self) -> int:
        return max(int(self.origin["state"]["first_seq"]), 1)

    @property
    def last_held(self) -> int:
        return int(self.origin["state"]["last_seq"])

    @property
    def first_ever(self) -> int:
        return ownership.first_ever(self.origin)

    @property
    def position(self) -> int | None:
        """Where the copy no longer shows it, the durable's acknowledgements do."""
        if self.is_healing:
            return 0
        return self.trail.position if self.trail.position is not None else self.before.acknowledged or None

    @property
    def start(self) -> int:
        """The first origin sequence that the link is meant to copy."""
        return max(self.tracked.position_then + 1, int(self.ends.reading.get("opt_start_seq") or 1))

    @property
    def has_plain_start(self) -> bool:
        """False for a start that is no sequence, such as a time."""
        policy = self.ends.reading.get("deliver_policy", "all")
        return policy in ("all", "by_start_sequence") and not self.ends.reading.get("opt_start_time")

    @property
    def is_healing(self) -> bool:
        """From 2.15 on both sides, a source notices a recreated origin and starts over."""
        ends, position = self.ends, self.trail.position
        if ends.is_mirror or not (ends.origin and ends.copy_account and ends.origin_account and position):
            return False
        if min(ends.copy_account.version, ends.origin_account.version) < _STARTS_OVER or position < self.first_ever:
            return False
        if self.trail.samples:
            return self.trail.samples[-1].life not in ("", sources.life_of(ends.origin))
        return self.is_older_than_origin(units.epoch_nanoseconds((ends.copy or {})["state"]["last_ts"]))

    def is_older_than_origin(self, copied_at: int) -> bool:
        return units.epoch_nanoseconds(self.origin["created"]) > copied_at + self.ends.clock_margin

    def leading(self) -> Jump | None:
        """What lies between the link's start and the first message that it brought."""
        if not self.has_plain_start or self.is_healing:
            return None
        first = self.trail.samples[0] if self.trail.samples else None
        if self.ends.is_mirror:
            end = first.sequence - 1 if first else self.trail.position or 0
        else:
            end = first.origin_sequence - 1 if first and self.trail.reaches_start else 0
        if end < self.start:
            return None
        return Jump(self.start, end, first.time, first.has_id) if first else Jump(self.start, end)

    def after_restart(self) -> Jump | None:
        """What the origin's present life had before the first message of it that was copied."""
        for message, stored_again in self.trail.repeats[-1:]:
            if not stored_again and message.origin_sequence > self.first_ever and not self.is_healing:
                return Jump(self.first_ever, message.origin_sequence - 1, message.time, message.has_id)
        return None

    def trailing(self) -> Jump | None:
        """What the durable has acknowledged, or the origin has dropped, beyond the copy's position."""
        if self.trail.position is None or self.is_healing or not (self.has_plain_start or self.trail.samples):
            return None
        end = max(self.before.acknowledged, self._passed_by_stray_filters())
        if self.before.origin and self.ends.holds_back:
            end = max(end, self.before.origin["state"]["first_seq"] - 1)
        elif not self.moving:
            end = max(end, self.first_held - 1)
        first, end = max(self.trail.position + 1, self.start), min(end, self.last_held)
        has_id = not self.trail.samples or self.trail.samples[-1].has_id
        return Jump(first, end, 0, has_id) if first <= end else None

    def _passed_by_stray_filters(self) -> int:
        """How far a durable has gone whose filters were edited. It never comes back to what they have left out."""
        ends = self.before
        if not (ends.origin and ends.consumer and ends.has_stray_filters and ends.deployed_filters):
            return 0
        is_at_the_end = not (ends.consumer["num_pending"] or ends.consumer["num_ack_pending"])
        return int(ends.origin["state"]["last_seq"]) if is_at_the_end else 0

    def first_lookup(self) -> Lookup:
        ends = (self.leading(), self.after_restart(), self.trailing(), *self.trail.jumps)
        starts = {jump.first for jump in ends if jump and not jump.is_former and jump.last >= self.first_held}
        if self.tracked.filtered:
            starts.add((self.trail.position or 0) + 1)
        filters = tuple(self.ends.filters)
        return Lookup(self.ends.link.origin.name, self._uncompared(), filters, tuple(starts), self.tracked.filtered)

    def next_lookup(self) -> Lookup:
        return Lookup(self.ends.link.origin.name, self._uncompared())

    def learn(self, lookup: Lookup, found: Found) -> None:
        for sequence, message in zip(lookup.sequences, found.messages):
            self.held[sequence] = message if message and message.sequence == sequence else None
        self.next_matching.update(zip(lookup.filtered_sequences, found.filtered_messages))
        if lookup.wants_count:
            self.origin_count = found.count

    def add_copied(self, messages: list[Message]) -> None:
        self.copied.update((message.origin_sequence, message) for message in messages)

    def comparisons(self, strictly: bool = False) -> dict[int, str]:
        """Whether the origin has the copy's message under each sequence that was looked up, in rising order.

        `strictly` also goes by the clocks, which tell equal payloads apart, but can be wrong.
        """
        return {sequence: self._compare(sequence, strictly) for sequence in sorted(self.held)}

    def unclear(self) -> tuple[int, ...]:
        """The origin sequences that would narrow down where the two ends differ."""
        if not self.has_diverged():
            return ()
        results = list(self.comparisons(strictly=True).items())
        edges = [
            (low, high)
            for (low, first), (high, second) in zip(results, results[1:])
            if high - low > 1 and (first == DIFFERENT) != (second == DIFFERENT)
        ]
        probes = {
            low + (high - low) * n // (_PROBES + 1) for low, high in edges[:_EDGES] for n in range(1, _PROBES + 1)
        }
        return tuple(sorted(probes - self.copied.keys()))

    def maybe_unacknowledged(self) -> tuple[int, ...]:
        """The sequences under which a workqueue can still hold messages that the copy has stored."""
        end = min(self.position or 0, self.last_held)
        newest = range(max(end - _MOST_UNACKNOWLEDGED, self.first_held - 1) + 1, end + 1)
        return tuple(sequence for sequence in newest if sequence not in self.copied)

    def is_behind(self) -> bool:
        """Whether the origin has not reached the copy's position. A declared start may lie ahead of it."""
        position = self.position or 0
        return position > self.last_held and position >= self.ends.link.reading.get("opt_start_seq", 0)

    def has_diverged(self) -> bool:
        return self.is_behind() or DIFFERENT in self.comparisons().values()

    def _uncompared(self) -> tuple[int, ...]:
        # A counter's copy adds up its own totals, and a durable for headers alone brings no payload.
        if (self.ends.copy or {})["config"].get("allow_msg_counter") or self.ends.reading.get("headers_only"):
            return ()
        return tuple(
            sequence
            for sequence, message in self.copied.items()
            if self.first_held <= sequence <= self.last_held and sequence not in self.held
            if message.time >= self.accept_before
        )

    def _compare(self, sequence: int, strictly: bool) -> str:
        copy, original = self.copied[sequence], self.held[sequence]
        if not original:
            return ABSENT
        if self.ends.is_mirror:
            return SAME if (copy.digest, copy.time) == (original.digest, original.time) else DIFFERENT
        # A workqueue has long since dropped whatever a clock that was wrong in the past could make look strange.
        is_new_queue = self.origin["config"]["retention"] == "workqueue" and self.is_older_than_origin(copy.time)
        came_later = (strictly or is_new_queue) and original.time > copy.time + self.ends.clock_margin
        return DIFFERENT if copy.digest != original.digest or came_later else SAME
