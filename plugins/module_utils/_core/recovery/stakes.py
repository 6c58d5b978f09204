"""Count what a failover puts at stake, from the sequences that both ends hold."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from ..base import units
from ..jetstream.losses import Loss
from ..jetstream.sequences import Held, Sequences
from .tails import Tail

_PROBES = 32
# Asks both ends for the messages with these sequences. For each that both still hold, it tells if they are the same.
Compare = Callable[[list[int]], Mapping[int, bool]]


@dataclass(frozen=True)
class Stakes:
    """The old primary beside the new one. Up to `parted_at`, a sequence means the same message at both."""

    old: Held
    new: Held
    parted_at: int
    tail: Tail

    @property
    def lacking(self) -> Sequences:
        """The old primary's messages from before the parting that the new one does not hold."""
        return self.old.sequences.within(0, self.parted_at).without(self.new.sequences)

    @property
    def surplus(self) -> Sequences:
        """The messages that the old primary has deleted or dropped, and that the new one still holds."""
        return self.new.sequences.within(0, self.parted_at).without(self.old.sequences)

    @property
    def loss(self) -> Loss:
        """How many of the old primary's messages the new one lacks, once it has been given the rest of the tail."""
        pushed_out = max(self._pushed_out(), self._pushed_out_of_subjects(), key=lambda loss: loss.messages)
        known = self.lacking.count + self.tail.replaced + self.tail.dropped
        if retries := self._retries_at_risk():
            return Loss(known + pushed_out.messages + retries, "about" if pushed_out.bound == "about" else "up to")
        return Loss(known + pushed_out.messages, pushed_out.bound)

    @property
    def newer_pushed_out(self) -> Loss:
        """How many of the new primary's messages from after its promotion the tail would push out."""
        overflow = self._overflow() if self.new.info["config"]["discard"] != "new" else Loss(0)
        older = self.new.sequences.count - self.tail.newer.messages
        count = min(max(overflow.messages - older, 0), self.tail.newer.messages)
        if count > self.tail.newer.over_subject_limit:
            return Loss(count, overflow.bound)
        return Loss(self.tail.newer.over_subject_limit)

    @property
    def is_proved(self) -> bool:
        """Whether the new primary holds every message of the old one now."""
        return not self.tail.unsent and not self.loss.messages

    @property
    def is_aligned(self) -> bool:
        """Whether each message of a tail has got the sequence that it had at the old primary."""
        old_last, new_last = (held.info["state"]["last_seq"] for held in (self.old, self.new))
        return self.is_proved and old_last == new_last and 0 < self.tail.arrived == new_last - self.parted_at

    @property
    def has_tail(self) -> bool:
        return bool(self.old.sequences.within(self.parted_at + 1, self.old.info["state"]["last_seq"]))

    @property
    def last_same_number(self) -> int:
        """The last sequence that a consumer of the old primary can keep as its position at the new one."""
        return int(self.new.info["state"]["last_seq"]) if self.is_aligned else self.parted_at

    @property
    def may_expire_soon(self) -> bool:
        """Whether what the new primary lacks may be messages that the old one is about to expire too."""
        config = self.old.info["config"]
        return bool(self.lacking and (config["max_age"] or config.get("allow_msg_ttl")))

    def without_expired(self, old_now: Held) -> Stakes:
        """These stakes without the messages that the old primary has dropped since they were measured."""
        return replace(self, old=Held(self.old.info, self.old.sequences.also_in(old_now.sequences)))

    @property
    def without_room(self) -> Loss:
        """How many messages of the tail the new primary would refuse, because it discards new ones."""
        return self._overflow() if self.new.info["config"]["discard"] == "new" else Loss(0)

    def _retries_at_risk(self) -> int:
        """Count the tail's messages that a publisher may have sent again, and that the new primary's limits can take.

        The tail can push out a retry that the new primary still holds. A retry that the new primary has already dropped
        cannot be seen, but its id is remembered, so the server refuses the tail's message as a duplicate.
        """
        pushed_out = min(self.tail.retried, self.newer_pushed_out.messages)
        if not self._overflow().messages:
            return pushed_out
        dropped_since_parting = max(int(self.new.info["state"]["first_seq"]) - self.parted_at - 1, 0)
        return pushed_out + min(self.tail.unsent_with_ids, dropped_since_parting)

    def _pushed_out(self) -> Loss:
        """The tail pushes out the new primary's oldest messages. Only those that the old primary holds count here."""
        overflow = self._overflow()
        if self.new.info["config"]["discard"] == "new":
            return Loss(0)
        shared = self.old.sequences.within(0, self.parted_at).also_in(self.new.sequences).count
        of_shared = min(max(overflow.messages - self.surplus.count, 0), shared)
        of_tail = max(overflow.messages - (self.new.sequences.count - self.tail.arrived), 0)
        return Loss(of_shared + of_tail, overflow.bound if of_shared + of_tail else "")

    def _pushed_out_of_subjects(self) -> Loss:
        """Each message of the tail can push an older one out of its subject.

        If the old primary has no higher limit, it has dropped the same messages, but for the room that newer ones take.
        """
        config, coming = self.new.info["config"], len(self.tail.unsent)
        limit, old_limit = config["max_msgs_per_subject"], self.old.info["config"]["max_msgs_per_subject"]
        if limit <= 0:
            return Loss(0)
        most = min(coming, max(self.new.sequences.count + coming - limit, 0))
        if 0 < old_limit <= limit:
            shared = self.old.sequences.within(0, self.parted_at).also_in(self.new.sequences).count
            most = min(most, self.tail.newer.on_same_subjects, shared)
        return Loss(most, "up to" if most else "")

    def _overflow(self) -> Loss:
        """By how many messages the tail takes the new primary over its limits."""
        config, new, old = self.new.info["config"], self.new.info["state"], self.old.info["state"]
        coming = len(self.tail.unsent)
        if not coming:
            return Loss(0)
        # A value replaces an earlier one, so the count may not grow at all.
        bound = "up to" if config["max_msgs_per_subject"] > 0 else ""
        by_count = max(new["messages"] + coming - config["max_msgs"], 0) if config["max_msgs"] > 0 else 0
        size = old["bytes"] / max(old["messages"], 1)
        by_size = (
            math.ceil((new["bytes"] + coming * size - config["max_bytes"]) / size) if config["max_bytes"] > 0 else 0
        )
        return Loss(by_size, "about") if by_size > by_count else Loss(by_count, bound if by_count else "")


def parting_point(old: Held, new: Held, promoted_at: int | None, compare: Compare) -> int:
    """The last sequence that means the same message at both ends. A mirror keeps each message's time.

    `promoted_at` is the new primary's last sequence as a mirror, or None if it was promoted by hand.
    """
    upper = min(old.info["state"]["last_seq"], new.info["state"]["last_seq"] if promoted_at is None else promoted_at)
    candidates = old.sequences.also_in(new.sequences).within(0, upper)
    same, has_parted = 0, False
    while candidates and (alike := compare(candidates.spread(_PROBES))):
        first_different = min((sequence for sequence, is_alike in alike.items() if not is_alike), default=upper + 1)
        has_parted |= first_different <= upper
        same = max([same, *(sequence for sequence in alike if sequence < first_different)])
        candidates = candidates.within(same + 1, first_different - 1)
    if has_parted or promoted_at is None:
        return same
    # Ends that share no message have still shared a past, unless the old primary was created after that past.
    is_other_life = units.epoch_nanoseconds(old.info["created"]) > units.epoch_nanoseconds(new.info["state"]["last_ts"])
    return 0 if is_other_life and not same else int(upper)
