"""From an inquiry to a link's history. A loss is claimed only where nothing harmless explains it."""

from __future__ import annotations

from itertools import groupby

from ..base import units
from ..jetstream import ownership, sources
from ..nats import subjects
from ..nats.schema import JSON
from ..topology.objects import filters_of
from .inquiry import DIFFERENT, SAME, Inquiry
from .outcome import Gap, History
from .tracking import own_subjects, stored_subjects
from .trail import Jump

_FILTERS = "its filters hide what the origin has dropped"
_REPLACED = "the origin replaces or deletes single messages"
_COPY_REMOVES = "the copy removes single messages"
_DUPLICATES = "the copy may have dropped duplicates"
_EARLIER = "nothing shows when the link began, and the origin has dropped earlier messages"
_UNCOUNTED = "its messages cannot be counted in this copy"
_REBUILT = "the origin was rebuilt or restored, and no longer has the messages to compare"


def judge_history(inquiry: Inquiry) -> History:
    return _Tally(inquiry).history()


class _Tally:
    def __init__(self, inquiry: Inquiry) -> None:
        self._inquiry, self._trail, self._ends = inquiry, inquiry.trail, inquiry.ends
        self._baseline, self._copy = inquiry.ends.baseline, (inquiry.ends.copy or {})["config"]
        self._gaps: list[Gap] = []
        self._doubts: list[str] = []
        self._warning, self._is_losing = "", False
        # Messages that are missing by count alone.
        self._lost = self._skipped = 0
        # Held messages that may or may not be in the copy.
        self._uncertain: Gap | None = None

    def history(self) -> History:
        inquiry, baseline = self._inquiry, self._baseline
        doubled = sum(count for message, count in self._trail.repeats if message.time >= inquiry.accept_before)
        if not inquiry.ends.origin:
            return History(self._trail.position, doubled=doubled, doubt="the origin cannot be seen")
        self._passed_over()
        self._differences()
        self._by_count()
        if baseline.time * units.SECOND >= inquiry.accept_before:
            self._lost, doubled = self._lost + baseline.lost, doubled + baseline.doubled
            self._doubt_if(baseline.unproven, "that was not shown before the link was last moved")
        self._doubt_if(inquiry.is_healing, "the source is about to start over on a recreated origin")
        self._doubt_if(not self._trail.is_counted and not inquiry.tracked.filtered, _UNCOUNTED)
        self._doubt_if(not self._trail.samples and self._has_copied(), "the copy holds no message of this link")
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
            is_healing=inquiry.is_healing,
            restart_from=restart_from,
            would_double=self._would_double(restart_from, skipped),
            copied_too=tuple(sequence for sequence in same if 0 < restart_from <= sequence),
        )

    def _has_copied(self) -> bool:
        return self._trail.position is None or self._trail.position > self._inquiry.tracked.position_then

    def _doubt_if(self, condition: object, doubt: str) -> bool:
        if condition:
            self._doubts.append(doubt)
        return bool(condition)

    def _passed_over(self) -> None:
        inquiry, since = self._inquiry, self._baseline.since
        leading, trailing, restart = inquiry.leading(), inquiry.trailing(), inquiry.after_restart()
        if leading and self._ends.is_mirror:
            leading = self._mirror_start(leading)
        # Until a link has brought its first message, the origin may drop what it had before the link was made.
        for jump in filter(None, (leading, trailing if not self._has_copied() else None)):
            self._classify(jump, owed_from=since or None)
        for jump in filter(None, (*self._trail.jumps, trailing if self._has_copied() else None)):
            self._classify(jump._replace(is_former=jump.is_former or inquiry.is_healing), owed_from=0)
        if restart and min(inquiry.copied) > restart.last:
            self._classify(restart, owed_from=0)
        elif restart:
            self._doubt_if(inquiry.first_held > restart.last, _REBUILT)

    def _mirror_start(self, leading: Jump) -> Jump | None:
        """A mirror that was purged, or that trims itself, looks like one that started late."""
        if _has_limits(self._copy):
            return None
        held, ends = self._inquiry.next_matching.get(leading.first), self._ends
        if not held or held.sequence > leading.last:
            return leading
        # A durable that had this message before the mirror was made has given it to an earlier mirror.
        made = [units.epoch_nanoseconds(info["created"]) for info in (ends.consumer, ends.copy) if info]
        is_on_old_durable = len(made) == 2 and made[0] < held.time < made[1]
        return None if self._doubt_if(not is_on_old_durable, "the mirror was purged, or started late") else leading

    def _classify(self, jump: Jump, owed_from: int | None) -> None:
        """`owed_from` is the first sequence whose loss would be the link's; None if that is not known."""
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
        if first <= dropped_to and self._is_lost(
            jump.has_id, inside=dropped_to >= inquiry.first_held and not jump.is_former
        ):
            self._gaps.append(Gap(first, dropped_to, held=False))
            self._is_losing |= 0 < inquiry.watched_from <= dropped_to and not jump.is_former

    def _is_skipped(self, sequence: int, has_id: bool, subject: str = "") -> bool:
        """Whether a message that the origin holds, and that the copy went past, ought to be in the copy."""
        if self._baseline.patchy == ownership.OTHER_FILTERS and sequence < self._baseline.since:
            return False
        if has_id and self._copy.get("duplicate_window"):
            return not self._doubt_if(True, _DUPLICATES)
        is_stray = subject and not subjects.any_overlap([subject], stored_subjects(self._inquiry.origin["config"]))
        # A durable's filters can be widened in place, and only our own mark tells when that was.
        may_be_widened = self._inquiry.tracked.filtered and self._ends.consumer and not self._baseline.since
        return not (
            self._doubt_if(self._ends.is_mirror and removes_single_messages(self._copy), _COPY_REMOVES)
            or self._doubt_if(is_stray, "the origin's subjects have changed")
            or self._doubt_if(may_be_widened and sequence <= (self._trail.position or 0), _FILTERS)
        )

    def _is_lost(self, has_id: bool, inside: bool) -> bool:
        """Whether sequences that neither end has were messages for the copy. Limits only drop the oldest."""
        origin, copy = self._inquiry.origin["config"], self._copy
        is_shared = len(sources.of(copy)) > 1 or own_subjects(copy)
        sees_duplicates = copy.get("duplicate_window", 0) > (0 if is_shared else origin.get("duplicate_window", 0))
        return not (
            self._doubt_if(self._inquiry.tracked.filtered, _FILTERS)
            or self._doubt_if(_leaves_holes(origin) or (inside and not self._ends.holds_back), _REPLACED)
            or self._doubt_if(self._ends.is_mirror and removes_single_messages(copy), _COPY_REMOVES)
            or self._doubt_if(has_id and sees_duplicates, _DUPLICATES)
        )

    def _differences(self) -> None:
        """An origin that was put behind its copy gives new messages numbers that the copy already has."""
        inquiry = self._inquiry
        results = inquiry.comparisons(strictly=inquiry.has_diverged())
        older = [
            sequence
            for sequence, message in inquiry.copied.items()
            if sequence >= inquiry.first_ever and inquiry.accept_before <= message.time
            if inquiry.is_older_than_origin(message.time)
        ]
        is_recreated = bool(older) and all(results.get(sequence) != SAME for sequence in older)
        if not inquiry.has_diverged():
            if self._doubt_if(is_recreated, _REBUILT):
                self._warning = (
                    f"The origin was created after the copy had stored its sequence {max(older)}. Unless it was "
                    "restored or started from there, the copy lacks what it has numbered up to that."
                )
            return
        found = self._differing(results)
        agreeing = [sequence for sequence, result in results.items() if result == SAME]
        if not agreeing or (found and found[0].first < agreeing[0]):
            found = self._below_comparisons(found, is_recreated, max(older, default=0))
        self._gaps += found

    def _differing(self, results: dict[int, str]) -> list[Gap]:
        """Each stretch reaches back to the last message that agrees, so that a repair leaves nothing out."""
        found, agreed = [], 0
        for agrees, group in groupby(results, lambda sequence: results[sequence] == SAME):
            sequences = list(group)
            differing = [sequence for sequence in sequences if results[sequence] == DIFFERENT]
            if agrees:
                agreed = sequences[-1]
            elif differing:
                found.append(Gap(agreed + 1 if agreed else differing[0], differing[-1], held=True))
        return found

    def _below_comparisons(self, found: list[Gap], is_recreated: bool, former_end: int) -> list[Gap]:
        """Nothing shows where the two lives part, so the origin's oldest messages, held or not, may be new ones."""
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
        if dropped.size > 0 and self._is_lost(has_id=False, inside=False):
            self._gaps.append(dropped)
        if unseen.size <= 0:
            return found
        return [found[0]._replace(first=unseen.first), *found[1:]] if found else [unseen]

    def _by_count(self) -> None:
        inquiry, trail = self._inquiry, self._trail
        if inquiry.tracked.filtered:
            self._by_filtered_count()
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
        elif self._is_lost(has_id, inside=has_holes):
            self._lost += missing

    def _owed_from(self) -> int:
        return max(self._baseline.since, self._inquiry.start)

    def _missing_before_first(self) -> int:
        """A copy with one source has a sequence for each message that it ever stored, also those it has dropped."""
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

    def _by_filtered_count(self) -> None:
        """With filters, only an origin that still has everything can show that the copy has it too."""
        inquiry, trail, state = self._inquiry, self._trail, self._inquiry.origin["state"]
        has_everything = trail.reaches_start if not self._ends.is_mirror else not _has_limits(self._copy)
        is_comparable = (
            has_everything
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
        starts = [gap.first for gap in (*gaps, self._uncertain) if gap and gap.held]
        if self._inquiry.is_behind():
            starts.append(self._inquiry.last_held + 1)
        return min(starts, default=0)

    def _would_double(self, restart_from: int, skipped: int) -> int:
        """Exact for an origin without holes and a link without filters, and else an upper bound."""
        inquiry = self._inquiry
        if not restart_from:
            return 0
        passed = min(inquiry.position or 0, inquiry.last_held) - restart_from + 1
        counted = self._trail.count if self._skipped and inquiry.tracked.filtered else None
        return max(min(passed, inquiry.origin["state"]["messages"]) - skipped, 0) if counted is None else counted


def _merged(gaps: list[Gap]) -> list[Gap]:
    """In order, and with no sequence twice among those that the origin holds."""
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
    return _leaves_holes({**config, "mirror": None}) or config["retention"] != "limits"


def _has_limits(config: JSON) -> bool:
    return removes_single_messages(config) or any(config[key] > 0 for key in ("max_msgs", "max_bytes", "max_age"))
