"""Compare the messages of a copy with those of its origin, by digests alone."""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ..base import units
from ..base.errors import listing
from ..history.judging import removes_single_messages
from ..history.outcome import messages
from ..history.tracking import Ends
from ..jetstream import ownership
from ..nats import subjects
from ..nats.schema import JSON
from .evidence import Judgement

# By arithmetic, this many find damage to 1% of the messages 95 times in 100.
SAMPLES = 300
_MOST_NAMED = 10
# So many missing messages are checked for being duplicates, which bounds the memory that it takes.
_MOST_SUSPECTS = 20_000


class Digested(NamedTuple):
    """One message. `sequence` is its number in the origin, and `stored_at` that at the end which was read."""

    sequence: int
    stored_at: int
    subject: str
    digest: str
    # The digest of its Nats-Msg-Id, if it has one, and when that end stored it. Only a full comparison reads these.
    id_digest: str = ""
    time: int = 0


class Suspect(NamedTuple):
    """A message that the copy lacks. If it was dropped as a duplicate, its twin was stored at `twin_since` or later."""

    sequence: int
    id_digest: str
    twin_since: int


@dataclass
class Comparison:
    """Takes both ends' messages in rising order, and holds only those that the other end has yet to reach."""

    ends: Ends
    # Whether a message that the copy lacks between two others is a difference. A sample cannot tell.
    finds_missing: bool
    compared: int = 0
    differing: int = 0
    first_differing: list[int] = field(default_factory=list)
    originals: deque[Digested] = field(default_factory=deque)
    copies: deque[Digested] = field(default_factory=deque)
    suspects: list[Suspect] = field(default_factory=list)
    # The last message of the copy that was passed.
    _last: Digested | None = None

    def advance(self, copy_starts_at: int = 0) -> None:
        """Compare as far as both ends reach. `copy_starts_at` is the first sequence that the copy still holds."""
        renames = _renames(self.ends)
        while self.originals and self.copies:
            original, copy = self.originals[0], self.copies[0]
            if copy.sequence < original.sequence:
                self._last = self.copies.popleft()
                continue
            self.originals.popleft()
            if copy.sequence == original.sequence:
                self._last = self.copies.popleft()
                self.compared += 1
                if copy.digest != original.digest or not _is_renamed(original.subject, renames, copy.subject):
                    self._differs(original.sequence)
            elif self._last and self._last.stored_at >= copy_starts_at and self._is_owed(original):
                self._lacks(original, self._last)

    def settle_suspects(self, held_ids: Collection[str], copy_state: JSON) -> None:
        """Count each suspect as missing, unless the copy holds a message with its id or may have held one.

        `copy_state` is from after the search for the ids.
        """
        for suspect in self.suspects:
            if suspect.id_digest not in held_ids and _holds_all_since(copy_state, suspect.twin_since):
                self._differs(suspect.sequence)
        self.first_differing.sort()
        self.suspects.clear()

    def applied_to(self, judgement: Judgement) -> Judgement:
        if not self.differing:
            return replace(judgement, compared=self.compared, reason=f"{judgement.reason} {self._describe_equal()}")
        reason = (
            f"The copy differs from its origin in {messages(self.differing)}, first at the origin's sequence "
            f"{listing(map(str, self.first_differing), _MOST_NAMED)}. {self._describe_left_out()}"
        ).rstrip()
        fix = "Back up both ends, and read those messages at both to see which is right."
        return replace(judgement, verdict="incomplete", cause="differs", reason=reason, fix=fix, compared=self.compared)

    def _describe_equal(self) -> str:
        left_out = self._describe_left_out()
        if self.compared or left_out:
            return f"{messages(self.compared)} compared equal. {left_out}".rstrip()
        return "No message is held by both ends."

    def _describe_left_out(self) -> str:
        """Name what the copy holds from before the link's baseline, when the origin's numbers may have meant others."""
        state = (self.ends.copy or {})["state"]
        first = state["first_seq"]
        last = self.ends.baseline.after
        if not state["messages"] or last < first:
            return ""
        return (
            f"The copy's sequences {first}-{last} were left out, since they were stored before the link was last "
            "repaired or changed."
        )

    def _lacks(self, original: Digested, before: Digested) -> None:
        """`before` is the last message that the copy stored before it would have got `original`."""
        copy = self.ends.copy or {}
        window = copy["config"].get("duplicate_window")
        if not (original.id_digest and window):
            self._differs(original.sequence)
        elif len(self.suspects) < _MOST_SUSPECTS and _holds_all_since(copy["state"], before.time - window):
            self.suspects.append(Suspect(original.sequence, original.id_digest, before.time - window))

    def _differs(self, sequence: int) -> None:
        self.differing += 1
        if len(self.first_differing) < _MOST_NAMED:
            self.first_differing.append(sequence)

    def _is_owed(self, original: Digested) -> bool:
        config, baseline = (self.ends.copy or {})["config"], self.ends.baseline
        return bool(
            self.finds_missing
            and not removes_single_messages(config)
            and not (baseline.patchy == ownership.OTHER_FILTERS and original.sequence < baseline.since)
        )


def _holds_all_since(state: JSON, time: int) -> bool:
    """Whether a stream still holds every message that it has stored since this time."""
    if state.get("num_deleted"):
        return False
    return bool(state["first_seq"] <= 1 or units.epoch_nanoseconds(state["first_ts"]) < time)


def _renames(ends: Ends) -> list[Sequence[tuple[str, str]]]:
    """The link's transforms, and then the copy's own."""
    stages = [
        (ends.source or {}).get("subject_transforms") or (),
        [(ends.copy or {})["config"].get("subject_transform")],
    ]
    renames = [[(one.get("src") or ">", one["dest"]) for one in stage if one and one.get("dest")] for stage in stages]
    return [stage for stage in renames if stage]


def _is_renamed(subject: str, stages: Iterable[Sequence[tuple[str, str]]], stored: str) -> bool:
    """A function such as partition() is not worked out, so any token passes in its place."""
    is_exact = True
    for stage in stages:
        for source, destination in stage:
            if subjects.overlaps(source, subject):
                subject = subjects.transform(subject, source, destination)
                is_exact = False
                break
    return subject == stored if is_exact else subjects.covers(subject, stored)
