"""Judge the evidence of an inquiry, and return the link's history.

A loss is claimed only where nothing harmless explains it. Where something might, the history carries a doubt instead.
"""

from __future__ import annotations

from itertools import groupby

from ..base import units
from ..jetstream import ownership, sources
from ..nats import copy_faults, subjects
from ..nats.schema import JSON
from ..topology.objects import filters_of
from .inquiry import DIFFERENT, SAME, Inquiry
from .outcome import Gap, History
from .tracking import own_subjects, stored_subjects
from .trail import Jump

# The doubts: reasons why a copy cannot be proved whole.
_FILTERS = "its filters hide what the origin has dropped"
_REPLACED = "the origin replaces or deletes single messages"
_COPY_REMOVES = "the copy removes single messages"
_DUPLICATES = "the copy may have dropped duplicates"
_EARLIER = "nothing shows when the link began, and the origin has dropped earlier messages"
_UNCOUNTED = "its messages cannot be counted in this copy"
_REBUILT = "the origin was rebuilt or restored, and no longer has the messages to compare"
_MISPLACES = "a mirror that refuses messages puts later ones in their place, which only compare: full is sure to find"


def judge_history(inquiry: Inquiry) -> History:
    return _Tally(inquiry).history()


class _Tally:
    """Adds up one link's gaps and doubts from its jumps, its compared messages and its counts."""

    def __init__(self, inquiry: Inquiry) -> None:
        self._inquiry = inquiry
        self._trail = inquiry.trail
        self._ends = inquiry.ends
        self._baseline = inquiry.ends.baseline
        self._copy_config = (inquiry.ends.copy or {})["config"]
        self._gaps: list[Gap] = []
        self._doubts: list[str] = []
        self._warning = ""
        self._is_losing = False
        # How many messages are missing by count alone, with no gap that says where.
        self._lost = 0
        self._skipped = 0
        # Messages that the origin holds, and that may or may not be in the copy.
        self._uncertain: Gap | None = None

    def history(self) -> History:
        inquiry = self._inquiry
        baseline = self._baseline
        doubled = sum(count for message, count in self._trail.repeats if message.time >= inquiry.accept_before)
        if not inquiry.ends.origin:
            return History(self._trail.position, doubled=doubled, doubt="the origin cannot be seen")
        self._judge_jumps()
        self._judge_differences()
        self._judge_count()
        if baseline.time * units.SECOND >= inquiry.accept_before:
            self._lost += baseline.lost
            doubled += baseline.doubled
            self._doubt_if(baseline.unproven, "that was not shown before the link was last moved")
        self._doubt_if(inquiry.is_healing, "the source is about to start over on a recreated origin")
        self._doubt_if(not self._trail.is_counted and not inquiry.tracked.filtered, _UNCOUNTED)
        self._doubt_if(not self._trail.samples and self._has_copied(), "the copy holds no message of this link")
        self._judge_refusals()
        gaps = _merged(self._gaps)
        held = sum(gap.size for gap in gaps if gap.held)
        skipped = min(self._skipped or held, inquiry.origin["state"]["messages"])
        restart_from = self._restart_from(gaps)
        same = [sequence for sequence, result in inquiry.comparisons(strictly=True).items() if result == SAME]
        return History(
            position=0 if inquiry.is_healing else self._trail.position,
            skipped=skipped,
            lost=self._lost + sum(gap.size for gap in gaps if not gap.held),
            doubled=doubled,
            gaps=tuple(gaps),
            count=self._trail.count,
            is_losing=self._is_losing,
            doubt=next(iter(self._doubts), ""),
            warning=self._warning,
            has_diverged=inquiry.has_diverged(),
            is_renumbered=inquiry.is_renumbered(),
            is_healing=inquiry.is_healing,
            restart_from=restart_from,
            would_double=self._would_double(restart_from, skipped),
            copied_too=tuple(sequence for sequence in same if 0 < restart_from <= sequence),
        )

    def _has_copied(self) -> bool:
        """Whether the link has copied a message since it was attached. An unknown position counts as yes."""
        return self._trail.position is None or self._trail.position > self._inquiry.tracked.position_then

    def _doubt_if(self, condition: object, doubt: str) -> bool:
        """Record the doubt if the condition holds, and return whether it does."""
        if condition:
            self._doubts.append(doubt)
        return bool(condition)

    def _judge_refusals(self) -> None:
        """Say where a copy that can refuse messages may have passed over some without a trace."""
        ends = self._ends
        if not ends.copy_account:
            return
        origin = self._inquiry.origin["config"]
        has_durable = bool(sources.durable_of(ends.source or {}))
        if not copy_faults.may_pass_over(origin, self._copy_config, ends.copy_account.version, has_durable):
            return
        hiding = [doubt for doubt in self._doubts if doubt in (_FILTERS, _REPLACED, _COPY_REMOVES, _DUPLICATES)]
        if hiding and not self._warning:
            self._warning = (
                "The copy can refuse messages at its limits, and nats-server may then pass over them. Such a loss "
                f"would not show, since {hiding[0]}. Run plan, which names the limit."
            )
        # A mirror that reconnects fetches the sequences that it lacks, if its origin has them. Then all counts add up.
        self._doubt_if(ends.is_mirror and not ends.holds_back and self._trail.samples, _MISPLACES)

    def _judge_jumps(self) -> None:
        """Judge every range of origin sequences that the copy went past."""
        inquiry = self._inquiry
        leading = inquiry.leading()
        trailing = inquiry.trailing()
        restart = inquiry.after_restart()
        if leading and self._ends.is_mirror:
            leading = self._judge_mirror_start(leading)
        at_start = [leading] if leading else []
        later = list(self._trail.jumps)
        if trailing and self._has_copied():
            later.append(trailing)
        elif trailing:
            at_start.append(trailing)
        # Until a link has brought its first message, the origin may drop what it had before the link was made.
        for jump in at_start:
            self._judge_jump(jump, owed_from=self._baseline.since or None)
        for jump in later:
            self._judge_jump(jump._replace(is_former=jump.is_former or inquiry.is_healing), owed_from=0)
        if restart and min(inquiry.copied) > restart.last:
            self._judge_jump(restart, owed_from=0)
        elif restart:
            self._doubt_if(inquiry.first_held > restart.last, _REBUILT)

    def _judge_mirror_start(self, leading: Jump) -> Jump | None:
        """Return the jump before a mirror's first message, or None if the mirror may once have held those messages.

        A mirror that was purged, or that its own limits trim, looks like a mirror that started late.
        """
        if _has_limits(self._copy_config):
            return None
        ends = self._ends
        held = self._inquiry.next_matching.get(leading.first)
        if not held or held.sequence > leading.last:
            return leading
        # A durable that had this message before the mirror was made has given it to an earlier mirror.
        made = [units.epoch_nanoseconds(info["created"]) for info in (ends.consumer, ends.copy) if info]
        is_on_old_durable = len(made) == 2 and made[0] < held.time < made[1]
        if self._doubt_if(not is_on_old_durable, "the mirror was purged, or started late"):
            return None
        return leading

    def _judge_jump(self, jump: Jump, owed_from: int | None) -> None:
        """Record the part of a jump that the origin still holds as skipped, and the part it has dropped as lost.

        `owed_from` is the first sequence that the link had to copy, or None if that is not known.
        """
        inquiry = self._inquiry
        if 0 < jump.time < inquiry.accept_before:
            return
        held = None if jump.is_former else inquiry.next_matching.get(jump.first)
        dropped_to = jump.last
        if held and held.sequence <= jump.last:
            dropped_to = held.sequence - 1
            if self._is_skipped(held.sequence, held.has_id, held.subject):
                self._gaps.append(Gap(held.sequence, min(jump.last, inquiry.last_held), held=True))
        if owed_from is None:
            self._doubt_if(jump.first <= dropped_to, _EARLIER)
            return
        first = max(jump.first, owed_from, self._baseline.since if self._baseline.patchy else 0)
        is_inside = dropped_to >= inquiry.first_held and not jump.is_former
        if first <= dropped_to and self._is_lost(first, jump.has_id, inside=is_inside):
            self._gaps.append(Gap(first, dropped_to, held=False))
            if 0 < inquiry.watched_from <= dropped_to and not jump.is_former:
                self._is_losing = True

    def _is_skipped(self, sequence: int, has_id: bool, subject: str = "") -> bool:
        """Whether a message that the origin holds, and that the copy went past, ought to be in the copy."""
        if self._baseline.patchy == ownership.OTHER_FILTERS and sequence < self._baseline.since:
            return False
        if has_id and self._copy_config.get("duplicate_window"):
            self._doubts.append(_DUPLICATES)
            return False
        is_stray = subject and not subjects.any_overlap([subject], stored_subjects(self._inquiry.origin["config"]))
        # A durable's filters can be widened in place, and only the link's mark tells when that happened.
        may_be_widened = self._inquiry.tracked.filtered and self._ends.consumer and not self._baseline.since
        return not (
            self._doubt_if(self._mirror_may_have_removed(sequence), _COPY_REMOVES)
            or self._doubt_if(is_stray, "the origin's subjects have changed")
            or self._doubt_if(may_be_widened and sequence <= (self._trail.position or 0), _FILTERS)
        )

    def _is_lost(self, first: int, has_id: bool, inside: bool) -> bool:
        """Whether the sequences from `first` on that neither end holds were messages that the copy should have got.

        If something harmless may explain them, that is recorded as a doubt. `inside` says that the origin still holds
        older messages. Its limits cannot explain such a hole, because limits drop only the oldest messages.
        """
        origin = self._inquiry.origin["config"]
        copy = self._copy_config
        is_shared = len(sources.of(copy)) > 1 or own_subjects(copy)
        sees_duplicates = copy.get("duplicate_window", 0) > (0 if is_shared else origin.get("duplicate_window", 0))
        return not (
            self._doubt_if(self._inquiry.tracked.filtered, _FILTERS)
            or self._doubt_if(_leaves_holes(origin) or (inside and not self._ends.holds_back), _REPLACED)
            or self._doubt_if(self._mirror_may_have_removed(first), _COPY_REMOVES)
            or self._doubt_if(has_id and sees_duplicates, _DUPLICATES)
        )

    def _mirror_may_have_removed(self, sequence: int) -> bool:
        """Whether a mirror may have stored and removed this sequence. It has stored none beyond its position."""
        position = self._trail.position
        may_have_stored = position is None or sequence <= position
        return self._ends.is_mirror and may_have_stored and removes_single_messages(self._copy_config)

    def _judge_differences(self) -> None:
        """Record as skipped the origin's messages that differ from what the copy has under the same sequences.

        That happens when an origin is put behind its copy: it gives new messages sequences that the copy already has.
        """
        inquiry = self._inquiry
        results = inquiry.comparisons(strictly=inquiry.has_diverged())
        older_than_origin = [
            sequence
            for sequence, message in inquiry.copied.items()
            if sequence >= inquiry.first_ever and inquiry.accept_before <= message.time
            if inquiry.is_older_than_origin(message.time)
        ]
        is_recreated = bool(older_than_origin) and all(results.get(sequence) != SAME for sequence in older_than_origin)
        if not inquiry.has_diverged():
            if self._doubt_if(is_recreated, _REBUILT):
                self._warning = (
                    f"The origin was created after the copy had stored its sequence {max(older_than_origin)}. Unless "
                    "it was restored or started from there, the copy lacks what it has numbered up to that."
                )
            return
        found = self._differing_ranges(results)
        agreeing = [sequence for sequence, result in results.items() if result == SAME]
        if not agreeing or (found and found[0].first < agreeing[0]):
            found = self._judge_below_comparisons(found, is_recreated, max(older_than_origin, default=0))
        self._gaps += found

    def _differing_ranges(self, results: dict[int, str]) -> list[Gap]:
        """Return the ranges of sequences in which the two ends differ.

        Each range reaches back to the last message on which they agree, so that a repair leaves nothing out.
        """
        found = []
        last_agreed = 0
        for agrees, group in groupby(results, lambda sequence: results[sequence] == SAME):
            sequences = list(group)
            differing = [sequence for sequence in sequences if results[sequence] == DIFFERENT]
            if agrees:
                last_agreed = sequences[-1]
            elif differing:
                found.append(Gap(last_agreed + 1 if last_agreed else differing[0], differing[-1], held=True))
        return found

    def _judge_below_comparisons(self, found: list[Gap], is_recreated: bool, former_end: int) -> list[Gap]:
        """Judge the origin's oldest sequences, below which no comparison agrees, and return the updated `found`.

        Nothing shows where the origin's messages begin to differ from those that were copied. So its oldest messages
        may be new ones too, whether it still holds them or not. `former_end` is the highest sequence that is known to
        have been copied before the origin was created.
        """
        inquiry = self._inquiry
        end = found[0].first - 1 if found else min(inquiry.position or 0, inquiry.last_held)
        unseen = Gap(max(inquiry.first_held, inquiry.ends.link.reading.get("opt_start_seq", 1)), end, held=True)
        if not is_recreated:
            self._uncertain = unseen if unseen.size > 0 else None
            last = inquiry.copied.get(inquiry.last_held)
            stored_at = units.epoch_nanoseconds(inquiry.origin["state"]["last_ts"])
            is_untouched = last and stored_at <= last.time + inquiry.ends.clock_margin
            self._doubt_if(inquiry.last_held and not is_untouched, _REBUILT)
            return found
        dropped = Gap(inquiry.first_ever, min(inquiry.first_held - 1, former_end, inquiry.last_held), held=False)
        if dropped.size > 0 and self._is_lost(dropped.first, has_id=False, inside=False):
            self._gaps.append(dropped)
        if unseen.size <= 0:
            return found
        return [found[0]._replace(first=unseen.first), *found[1:]] if found else [unseen]

    def _judge_count(self) -> None:
        """Judge the messages that are missing by count, although no jump shows where."""
        inquiry = self._inquiry
        trail = self._trail
        if inquiry.tracked.filtered:
            self._judge_filtered_count()
            return
        missing = trail.unplaced + self._missing_before_first()
        if not missing or inquiry.is_healing:
            return
        has_id = not trail.samples or any(message.has_id for message in trail.samples)
        has_holes = bool(inquiry.origin["state"].get("num_deleted"))
        oldest = trail.samples[0].origin_sequence if missing == trail.unplaced else self._owed_from()
        if self._doubt_if(self._baseline.patchy or inquiry.accept_before, _UNCOUNTED):
            return
        if inquiry.first_held <= oldest and not has_holes and not trail.repeats and not inquiry.has_diverged():
            if self._is_skipped(oldest, has_id):
                self._skipped = missing + sum(gap.size for gap in self._gaps if gap.held)
                self._uncertain = Gap(oldest, oldest, held=True)
        elif self._is_lost(oldest, has_id, inside=has_holes):
            self._lost += missing

    def _owed_from(self) -> int:
        return max(self._baseline.since, self._inquiry.start)

    def _missing_before_first(self) -> int:
        """Count the messages that never arrived before the oldest one that the copy still holds.

        A copy with one source has used a sequence for each message that it ever stored, also for those it has dropped.
        """
        trail = self._trail
        if (
            trail.removed is None
            or trail.reaches_start
            or not self._baseline.since
            or not self._inquiry.has_plain_start
        ):
            return 0
        reached = trail.samples[0].origin_sequence if trail.samples else (trail.position or 0) + 1
        return max(reached - self._owed_from() - trail.removed, 0)

    def _judge_filtered_count(self) -> None:
        """Judge a filtered link by comparing how many matching messages each end holds.

        With filters, only an origin that still has every message can show that the copy has them all too.
        """
        inquiry = self._inquiry
        trail = self._trail
        state = inquiry.origin["state"]
        copy_dropped_nothing = not _has_limits(self._copy_config) if self._ends.is_mirror else trail.reaches_start
        is_comparable = (
            copy_dropped_nothing
            and inquiry.has_plain_start
            and inquiry.start <= inquiry.first_held
            and not (trail.repeats or self._baseline.patchy or inquiry.accept_before or inquiry.has_diverged())
            and inquiry.next_matching.get((trail.position or 0) + 1) is None
            and (self._ends.is_mirror or not (self._ends.copy or {})["state"].get("num_deleted"))
        )
        if not is_comparable or trail.count is None or inquiry.origin_count is None:
            self._doubt_if(trail.unplaced or not trail.is_counted or trail.count is None, _FILTERS)
        elif inquiry.origin_count > trail.count:
            if self._is_skipped(inquiry.first_held, any(message.has_id for message in trail.samples)):
                self._skipped = inquiry.origin_count - trail.count
                self._uncertain = Gap(inquiry.first_held, inquiry.first_held, held=True)
        elif inquiry.first_held <= max(self._baseline.since, inquiry.first_ever) and not state.get("num_deleted"):
            self._doubts = [doubt for doubt in self._doubts if doubt not in (_FILTERS, _REPLACED)]
        else:
            self._doubt_if(trail.unplaced, _FILTERS)

    def _restart_from(self, gaps: list[Gap]) -> int:
        """Return the origin sequence from which a repair has to copy again, or 0 if there is nothing to repair."""
        starts = [gap.first for gap in (*gaps, self._uncertain) if gap and gap.held]
        if self._inquiry.is_behind():
            starts.append(self._inquiry.last_held + 1)
        return min(starts, default=0)

    def _would_double(self, restart_from: int, skipped: int) -> int:
        """Count the messages that the copy would store a second time if it copied again from `restart_from`.

        The count is exact for an origin without holes and a link without filters. Otherwise it is an upper bound.
        """
        inquiry = self._inquiry
        if not restart_from:
            return 0
        passed = min(inquiry.position or 0, inquiry.last_held) - restart_from + 1
        if inquiry.is_renumbered():
            # What the mirror holds in place of the skipped messages is copied again too.
            return passed
        if self._skipped and inquiry.tracked.filtered and self._trail.count is not None:
            return self._trail.count
        return max(min(passed, inquiry.origin["state"]["messages"]) - skipped, 0)


def _merged(gaps: list[Gap]) -> list[Gap]:
    """Sort the gaps, and join those that the origin still holds where they touch or overlap."""
    merged: list[Gap] = []
    for gap in sorted(gaps):
        if merged and gap.held and merged[-1].held and gap.first <= merged[-1].last + 1:
            merged[-1] = merged[-1]._replace(last=max(gap.last, merged[-1].last))
        else:
            merged.append(gap)
    return merged


def _leaves_holes(config: JSON) -> bool:
    """Whether a stream drops or leaves out messages between others in its normal course."""
    is_filtered_mirror = config.get("mirror") and filters_of(config["mirror"]) != [">"]
    replaces = config.get("max_msgs_per_subject", 0) > 0 or config.get("allow_rollup_hdrs")
    return bool(replaces or config.get("allow_msg_ttl") or is_filtered_mirror)


def removes_single_messages(config: JSON) -> bool:
    """Whether a stream can remove a message that it has stored while it keeps older ones."""
    return _leaves_holes({**config, "mirror": None}) or config["retention"] != "limits"


def _has_limits(config: JSON) -> bool:
    return removes_single_messages(config) or any(config[key] > 0 for key in ("max_msgs", "max_bytes", "max_age"))
