"""Decide what becomes of a tail: the messages that an old primary took, and that its standby never got."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ..jetstream import ownership, sources
from ..jetstream.sequences import Sequences
from ..nats import subjects
from ..nats.schema import JSON
from ..topology import derived_names
from ..topology.objects import BUCKET_PREFIX

# On each message of a tail that has room for it: the old primary's life, and the message's sequence and time there.
TAIL_HEADER = "Leafwright-Tail"
MESSAGE_ID, ROLLUP, EXPECTED_LAST = "Nats-Msg-Id", "Nats-Rollup", "Nats-Expected-Last-Subject-Sequence"
# These belong to the way in which a message first arrived, and would be refused now.
_SPENT_HEADERS = ("Nats-Expected-", "Nats-Batch-", f"{sources.HEADER}:", f"{TAIL_HEADER}:")
_FIRST_LINE, _LINE_END = "NATS/1.0", "\r\n"
_MOST_RANGES = 500


class Envelope(NamedTuple):
    """What identifies a stored message. `tail` is the value of its tail header, if it has one."""

    sequence: int
    time: int
    subject: str
    message_id: str = ""
    tail: str = ""


class Whole(NamedTuple):
    """A stored message. `headers` is its header block, with one character for each byte, and `data` is in base64."""

    sequence: int
    time: int
    subject: str
    headers: str
    data: str


class TailProgress(NamedTuple):
    """The mark on a new primary that says how far the tail has come. No limit of the stream can drop it."""

    life: str
    # The old primary's last sequence that has been dealt with, and the latest time among those messages.
    done: int = 0
    done_time: int = 0
    # While a batch is on its way: its last sequence at the old primary, and the new primary's last one before it.
    sending: int = 0
    after: int = 0
    # The new primary's sequences of messages that had no room for the tail header, as ranges.
    bare: tuple[tuple[int, int], ...] = ()

    @classmethod
    def of(cls, primary: JSON | None, life: str) -> TailProgress:
        """The progress of the tail of an old primary with this life."""
        stored = json.loads(ownership.metadata(primary).get(ownership.TAIL, "{}"))
        if stored.get("life") != life:
            return cls(life)
        return cls(**{**stored, "bare": tuple(map(tuple, stored["bare"]))})

    def after_message(self, message: Whole) -> TailProgress:
        return self._replace(done=message.sequence, done_time=max(self.done_time, message.time))

    def with_bare(self, sequence: int) -> TailProgress:
        return self._replace(bare=Sequences.joined([*self.bare, (sequence, sequence)]).ranges[-_MOST_RANGES:])

    def is_from_tail(self, envelope: Envelope) -> bool:
        """Whether this message of the new primary came with the tail."""
        return envelope.tail.partition(" ")[0] == self.life or envelope.sequence in Sequences(self.bare)

    def __str__(self) -> str:
        return json.dumps(self._asdict(), sort_keys=True)


class TailRules(NamedTuple):
    """What the two streams' settings mean for a tail."""

    # The new primary's last sequence as a mirror. What it has stored since is newer than any message of the tail.
    promoted_at: int
    # The subjects on which the last message is the value, so that an older one may not follow a newer one.
    values: tuple[str, ...] = ()
    allows_rollup: bool = False
    # The size of the largest message that both ends take, or 0 for no limit.
    largest: int = 0
    # The new primary's max_msgs_per_subject, or 0 for no limit.
    per_subject: int = 0

    @classmethod
    def of(cls, primary: JSON, former: JSON, promoted_at: int) -> TailRules:
        config = primary["config"]
        values: tuple[str, ...] = ()
        if config["name"].startswith(BUCKET_PREFIX["kv"]):
            values = ("$KV.>",)
        elif config["name"].startswith(BUCKET_PREFIX["object"]):
            values = ("$O.*.M.>",)
        sizes = [info["config"].get("max_msg_size", 0) for info in (primary, former)]
        largest = min((size for size in sizes if size > 0), default=0)
        return cls(
            promoted_at, values, bool(config.get("allow_rollup_hdrs")), largest, max(config["max_msgs_per_subject"], 0)
        )

    def is_value(self, subject: str) -> bool:
        return any(subjects.covers(pattern, subject) for pattern in self.values)

    def is_newer(self, envelope: Envelope, progress: TailProgress) -> bool:
        """Whether this message of the new primary was published there after the promotion."""
        return envelope.sequence > self.promoted_at and not progress.is_from_tail(envelope)

    def is_other_old_message(self, stored: Envelope, message: Whole, progress: TailProgress) -> bool:
        """Whether a message of the new primary came from the old one, and is not this message of the tail."""
        life, _space, rest = stored.tail.partition(" ")
        is_other_of_tail = life == progress.life and rest.partition(" ")[0] != str(message.sequence)
        return is_other_of_tail or 0 < stored.sequence <= self.promoted_at


class Newer(NamedTuple):
    """The new primary's messages from after its promotion. A limit drops those before it drops the tail."""

    messages: int = 0
    # How many of them share a subject with an unsent message of the tail.
    on_same_subjects: int = 0
    # How many of them the unsent messages would push out, under the limit for each subject.
    over_subject_limit: int = 0


@dataclass
class Tail:
    """The old primary's messages beyond the point where the two ends parted, by what has become of each."""

    progress: TailProgress
    # The sequences that have yet to be published.
    unsent: list[int] = field(default_factory=list)
    # How many of those a killed run may have published already.
    unsure: int = 0
    # How many of the unsent ones have an id, for which the new primary could refuse them as duplicates.
    unsent_with_ids: int = 0
    arrived: int = 0
    # How many a publisher has sent again to the new primary, with the same id.
    retried: int = 0
    # How many are values of keys that have been written at the new primary.
    replaced: int = 0
    # How many were published, and are no longer at the new primary.
    dropped: int = 0
    newer: Newer = field(default_factory=Newer)

    @property
    def has_dealt_with_some(self) -> bool:
        return bool(self.arrived or self.dropped or self.retried or self.replaced)

    def __str__(self) -> str:
        counts = (
            (self.arrived + self.dropped, "published there, after its newer ones"),
            (self.retried, "left out, since their publishers had sent them again"),
            (self.replaced, "left out, since newer values had replaced them"),
        )
        return "; ".join(f"{count} {fate}" for count, fate in counts if count) + "."


class _Seen:
    """What the new primary's messages say about a tail. They may be many, so only that much is kept of them."""

    def __init__(self, old: Sequence[Envelope], new: Iterable[Envelope], rules: TailRules, progress: TailProgress):
        by_tail_header = {tail_header(progress.life, one.sequence, one.time): one.sequence for one in old}
        # Release 1.1 wrote no time into the header.
        by_tail_header.update({f"{progress.life} {one.sequence}": one.sequence for one in old})
        # A mirror keeps each message's time. One that has refused messages does not keep the sequences of later ones.
        by_time: dict[tuple[int, str], list[int]] = {}
        for one in old:
            by_time.setdefault((one.time, one.subject), []).append(one.sequence)
        ids = {one.message_id for one in old if one.message_id}
        old_subjects = {one.subject for one in old}
        self.mirrored: set[int] = set()
        self.arrived: set[int] = set()
        self.ids: set[str] = set()
        self.newer = 0
        self.rewritten: Counter[str] = Counter()
        self.bare = 0
        self.count_since_batch = 0
        self.unmarked_since_batch: set[str] = set()
        for one in new:
            self.count_since_batch += one.sequence > progress.after
            if alike := by_time.get((one.time, one.subject)):
                mirrored = one.sequence if one.sequence in alike else alike[0]
                alike.remove(mirrored)
                self.mirrored.add(mirrored)
            elif one.tail in by_tail_header:
                self.arrived.add(by_tail_header[one.tail])
            elif one.sequence in Sequences(progress.bare):
                self.bare += 1
            else:
                self.ids |= ids & {one.message_id}
                if rules.is_newer(one, progress):
                    self.newer += 1
                    self.rewritten.update(old_subjects & {one.subject})
                if one.sequence > progress.after:
                    self.unmarked_since_batch |= old_subjects & {one.subject}


def survey(
    old: Sequence[Envelope], new: Iterable[Envelope], new_last: int, rules: TailRules, progress: TailProgress
) -> Tail:
    """Sort a tail's messages. `old` and `new` are both ends' messages beyond the parting point, up to `new_last`."""
    seen, tail = _Seen(old, new, rules, progress), Tail(progress)
    # A tail is published in order, so everything before a message that has arrived has been dealt with.
    last_arrived = max(seen.arrived, default=0)
    has_lost_some = seen.count_since_batch < new_last - progress.after
    # A message without the tail header travels in a batch of its own.
    in_batch = [one for one in old if progress.done < one.sequence <= progress.sending]
    gone = 0
    for one in old:
        is_done = one.sequence <= last_arrived or (one.sequence <= progress.done and one.time <= progress.done_time)
        if one.sequence in seen.mirrored:
            continue
        if one.sequence in seen.arrived:
            tail.arrived += 1
        elif one.message_id in seen.ids:
            tail.retried += 1
        elif one.subject in seen.rewritten and rules.is_value(one.subject):
            tail.replaced += 1
        elif is_done:
            gone += 1
        else:
            tail.unsent.append(one.sequence)
            tail.unsent_with_ids += bool(one.message_id)
            may_be_bare = in_batch[-1:] == [one] and one.subject in seen.unmarked_since_batch
            tail.unsure += one in in_batch and (has_lost_some or may_be_bare)
    tail.arrived += min(seen.bare, gone)
    tail.dropped = max(gone - seen.bare, 0)
    unsent = set(tail.unsent)
    tail.newer = _newer(seen, Counter(one.subject for one in old if one.sequence in unsent), rules.per_subject)
    return tail


def _newer(seen: _Seen, coming: Counter[str], limit: int) -> Newer:
    """`coming` counts the unsent messages by subject."""
    held = {subject: seen.rewritten[subject] for subject in coming}
    over = sum(min(max(count + coming[subject] - limit, 0), count) for subject, count in held.items())
    return Newer(seen.newer, sum(held.values()), over if limit else 0)


def tail_header(life: str, sequence: int, time: int) -> str:
    return f"{life} {sequence} {time}"


def kept_headers(message: Whole, keeps_rollup: bool) -> list[str]:
    """The lines of the message's headers that it keeps. A rollup of the whole stream would delete what is newer."""
    lines = [line for line in message.headers.split(_LINE_END)[1:] if line and not line.startswith(_SPENT_HEADERS)]
    return [line for line in lines if not _is_rollup(line) or (keeps_rollup and _is_rollup(line, "sub"))]


def rolls_up_its_subject(message: Whole) -> bool:
    return any(_is_rollup(line, "sub") for line in message.headers.split(_LINE_END))


def _is_rollup(line: str, kind: str = "") -> bool:
    name, _colon, value = line.partition(":")
    return name == ROLLUP and kind in ("", value.strip().lower())


def header_block(lines: Sequence[str]) -> bytes:
    return _LINE_END.join([_FIRST_LINE, *lines, "", ""]).encode("latin-1") if lines else b""


def with_tail_subject(config: JSON) -> JSON:
    """The primary's config with the subject on which a tail arrives, and which it strips off again."""
    pattern, plain = _tail_pattern(config), without_tail_subject(config)
    return {
        **plain,
        "subjects": [*plain.get("subjects", ()), pattern],
        "subject_transform": {"src": pattern, "dest": ">"},
    }


def without_tail_subject(config: JSON) -> JSON:
    pattern = _tail_pattern(config)
    if pattern not in config.get("subjects", ()):
        return config
    plain = {key: value for key, value in config.items() if key != "subject_transform"}
    return {**plain, "subjects": [subject for subject in config["subjects"] if subject != pattern]}


def _tail_pattern(config: JSON) -> str:
    return f"{derived_names.tail_prefix(config['name'])}.>"
