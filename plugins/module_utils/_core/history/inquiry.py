"""Collect the evidence about one link's past, and work out what still has to be looked up."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..base import units
from ..jetstream import ownership, sources
from ..nats.schema import JSON
from ..nats.versions import SOURCES_START_OVER
from .tracking import Ends
from .trail import Found, Jump, Lookup, Message, Tracked, Trail, in_force

# The results of comparing a copied message with the origin's message under the same sequence.
SAME = "same"
DIFFERENT = "different"
ABSENT = "absent"
# An edge lies between a message on which the two ends differ and one on which they do not. One round narrows down this
# many edges, and compares this many messages for each.
_EDGES_PER_ROUND = 4
_PROBES_PER_EDGE = 15
# By default, a durable has at most 1,000 messages that are delivered but not yet acknowledged.
_MOST_UNACKNOWLEDGED = 2000


@dataclass
class Inquiry:
    """The evidence about one link: both ends, the trail in its copy, and the messages looked up in its origin.

    `before` shows the ends as they were before the trail was read, and `ends` as they were afterwards. With both, a
    link that is still copying never seems to be ahead.

    `accept_before` is a time. Jumps and repeats that are older do not count.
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
    # The next three are keyed by origin sequence. This is the copy's message.
    copied: dict[int, Message] = field(default_factory=dict)
    # The origin's message, or None if the origin has none under that sequence.
    held: dict[int, Message | None] = field(default_factory=dict)
    # The origin's first message at or after that sequence that passes the link's filters.
    next_matching: dict[int, Message | None] = field(default_factory=dict)
    # How many of the origin's messages pass the link's filters, if they were counted.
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
        """The sequence at which the origin began when it was last created."""
        return ownership.first_ever(self.origin)

    @property
    def position(self) -> int | None:
        """The last origin sequence that the copy has stored, or None if nothing shows it.

        Where the copy no longer shows that sequence, the durable's acknowledgements do.
        """
        if self.is_healing:
            return 0
        if self.trail.position is not None:
            return self.trail.position
        return self.before.acknowledged or None

    @property
    def start(self) -> int:
        """The first origin sequence that the link is meant to copy."""
        return max(self.tracked.position_then + 1, int(self.ends.reading.get("opt_start_seq") or 1))

    @property
    def has_plain_start(self) -> bool:
        """Whether the link starts at a known sequence. A link that starts at a time, for example, does not."""
        policy = self.ends.reading.get("deliver_policy", "all")
        return policy in ("all", "by_start_sequence") and not self.ends.reading.get("opt_start_time")

    @property
    def is_healing(self) -> bool:
        """Whether the source is about to start over by itself, because its origin was recreated.

        A source notices a recreated origin if both sides run 2.15 or later.
        """
        ends = self.ends
        position = self.trail.position
        if ends.is_mirror or not (ends.origin and ends.copy_account and ends.origin_account and position):
            return False
        if min(ends.copy_account.version, ends.origin_account.version) < SOURCES_START_OVER:
            return False
        if position < self.first_ever:
            return False
        if self.trail.samples:
            return self.trail.samples[-1].life not in ("", sources.life_of(ends.origin))
        return self.is_older_than_origin(units.epoch_nanoseconds((ends.copy or {})["state"]["last_ts"]))

    def is_older_than_origin(self, copied_at: int) -> bool:
        """Whether a message that was copied at this time is older than the origin stream itself."""
        return units.epoch_nanoseconds(self.origin["created"]) > copied_at + self.ends.clock_margin

    def leading(self) -> Jump | None:
        """Return the origin sequences between the link's start and the first message that it copied, if any."""
        if not self.has_plain_start or self.is_healing:
            return None
        first = self.trail.samples[0] if self.trail.samples else None
        if self.ends.is_mirror:
            end = first.sequence - 1 if first else (self.trail.position or 0)
        elif first and self.trail.reaches_start:
            end = first.origin_sequence - 1
        else:
            end = 0
        if end < self.start:
            return None
        return Jump(self.start, end, first.time, first.has_id) if first else Jump(self.start, end)

    def after_restart(self) -> Jump | None:
        """Return the sequences that the copy went past when the origin's numbers last started over, if any.

        They reach from the first sequence of the recreated origin up to the first of its messages that was copied.
        """
        if not self.trail.repeats:
            return None
        message, stored_again = self.trail.repeats[-1]
        if not stored_again and message.origin_sequence > self.first_ever and not self.is_healing:
            return Jump(self.first_ever, message.origin_sequence - 1, message.time, message.has_id)
        return None

    def trailing(self) -> Jump | None:
        """Return the sequences beyond the copy's position that the durable has acknowledged or the origin dropped."""
        if self.trail.position is None or self.is_healing or not (self.has_plain_start or self.trail.samples):
            return None
        end = max(self.before.acknowledged, self._passed_by_stray_filters())
        if self.before.origin and self.ends.holds_back:
            end = max(end, self.before.origin["state"]["first_seq"] - 1)
        elif not self.moving:
            end = max(end, self.first_held - 1)
        first = max(self.trail.position + 1, self.start)
        end = min(end, self.last_held)
        has_id = not self.trail.samples or self.trail.samples[-1].has_id
        return Jump(first, end, 0, has_id) if first <= end else None

    def _passed_by_stray_filters(self) -> int:
        """Return how far a durable has gone whose filters were edited by hand, or 0 if that is not known.

        The durable never comes back to the messages that those filters have left out.
        """
        ends = self.before
        if not (ends.origin and ends.consumer and ends.has_stray_filters and ends.deployed_filters):
            return 0
        is_at_the_end = not (ends.consumer["num_pending"] or ends.consumer["num_ack_pending"])
        return int(ends.origin["state"]["last_seq"]) if is_at_the_end else 0

    def first_lookup(self) -> Lookup:
        """Return the first questions for the origin.

        They ask for the origin's version of each sampled message, and for what it still holds of each jump. For a
        filtered link, they also ask for the next message after the copy's position, and for a count.
        """
        jumps = (self.leading(), self.after_restart(), self.trailing(), *self.trail.jumps)
        starts = {jump.first for jump in jumps if jump and not jump.is_former and jump.last >= self.first_held}
        if self.tracked.filtered:
            starts.add((self.trail.position or 0) + 1)
        filters = tuple(self.ends.filters)
        return Lookup(self.ends.link.origin.name, self._uncompared(), filters, tuple(starts), self.tracked.filtered)

    def next_lookup(self) -> Lookup:
        """Return a request for the origin's version of each copied message that has not been compared yet."""
        return Lookup(self.ends.link.origin.name, self._uncompared())

    def learn(self, lookup: Lookup, found: Found) -> None:
        """Record the origin's answers to a lookup."""
        for sequence, message in zip(lookup.sequences, found.messages):
            self.held[sequence] = message if message and message.sequence == sequence else None
        self.next_matching.update(zip(lookup.filtered_sequences, found.filtered_messages))
        if lookup.wants_count:
            self.origin_count = found.count

    def add_copied(self, messages: list[Message]) -> None:
        self.copied.update((message.origin_sequence, message) for message in messages)

    def comparisons(self, strictly: bool = False) -> dict[int, str]:
        """Compare the two ends under each sequence that was looked up, in rising order.

        Each result is SAME, DIFFERENT, or ABSENT if the origin has no message there. `strictly` also compares the times
        at which the messages were stored. That tells equal payloads apart, but the clocks can be wrong.
        """
        return {sequence: self._compare(sequence, strictly) for sequence in sorted(self.held)}

    def unclear(self) -> tuple[int, ...]:
        """Return the origin sequences to compare next, in order to narrow down where the two ends differ."""
        if not self.has_diverged():
            return ()
        results = list(self.comparisons(strictly=True).items())
        edges = [
            (low, high)
            for (low, low_result), (high, high_result) in zip(results, results[1:])
            if high - low > 1 and (low_result == DIFFERENT) != (high_result == DIFFERENT)
        ]
        probes = set()
        for low, high in edges[:_EDGES_PER_ROUND]:
            for step in range(1, _PROBES_PER_EDGE + 1):
                probes.add(low + (high - low) * step // (_PROBES_PER_EDGE + 1))
        return tuple(sorted(probes - self.copied.keys()))

    def maybe_unacknowledged(self) -> tuple[int, ...]:
        """The sequences under which a workqueue can still hold messages that the copy has stored."""
        end = min(self.position or 0, self.last_held)
        allowed = self.ends.consumer["config"].get("max_ack_pending", 0) if self.ends.consumer else 0
        most = max(_MOST_UNACKNOWLEDGED, 2 * allowed)
        newest = range(max(end - most, self.first_held - 1) + 1, end + 1)
        return tuple(sequence for sequence in newest if sequence not in self.copied)

    def is_behind(self) -> bool:
        """Whether the origin's last sequence is below the copy's position.

        That does not count while the position is below the link's declared start, which may lie ahead of the origin.
        """
        position = self.position or 0
        return position > self.last_held and position >= self.ends.link.reading.get("opt_start_seq", 0)

    def has_diverged(self) -> bool:
        """Whether the origin is behind the copy, or has a different message under a sequence that was copied."""
        return self.is_behind() or DIFFERENT in self.comparisons().values()

    def is_renumbered(self) -> bool:
        """Whether the two ends differ because a mirror holds later messages of its origin under too low sequences.

        A mirror does that after it has refused messages. It keeps each message's time, so its message is then the later
        one. Where an origin was put behind its mirror, the origin's message is the later one.
        """
        if not self.ends.is_mirror or self.is_behind():
            return False
        newest = units.epoch_nanoseconds(self.origin["state"]["last_ts"])
        differing = [sequence for sequence, result in self.comparisons().items() if result == DIFFERENT]
        pairs = [(self.held[sequence], self.copied[sequence]) for sequence in differing]
        return bool(pairs) and all(original and original.time < copy.time <= newest for original, copy in pairs)

    def _uncompared(self) -> tuple[int, ...]:
        """Return the sequences of the copied messages that have yet to be looked up in the origin."""
        # Two kinds of copy cannot be compared. A counter's copy adds up its own totals, and a durable with
        # `headers_only` brings no payload.
        if (self.ends.copy or {})["config"].get("allow_msg_counter") or self.ends.reading.get("headers_only"):
            return ()
        return tuple(
            sequence
            for sequence, message in self.copied.items()
            if self.first_held <= sequence <= self.last_held and sequence not in self.held
            if message.time >= self.accept_before
        )

    def _compare(self, sequence: int, strictly: bool) -> str:
        copy = self.copied[sequence]
        original = self.held[sequence]
        if not original:
            return ABSENT
        if self.ends.is_mirror:
            return SAME if (copy.digest, copy.time) == (original.digest, original.time) else DIFFERENT
        # A clock that was wrong in the past can make an old message look newer than its copy. A workqueue has long
        # since dropped such messages, so its times can be trusted.
        is_new_queue = self.origin["config"]["retention"] == "workqueue" and self.is_older_than_origin(copy.time)
        came_later = (strictly or is_new_queue) and original.time > copy.time + self.ends.clock_margin
        return DIFFERENT if copy.digest != original.digest or came_later else SAME
