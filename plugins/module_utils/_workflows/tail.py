"""Give a new primary the messages that the old one took and never sent."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from .._client.dispatch import Dispatcher
from .._client.trails import Lookups
from .._client.writing import MESSAGE_ID, Publish, ReadOut, Whole
from .._core.history.trail import Lookup, Message
from .._core.jetstream import sources
from .._core.recovery import detaching, switching
from .._core.recovery.switching import Pair, Promotion
from .._core.topology import derived_names
from .._core.topology.objects import Address
from .steps import do, read

# On each message of a tail: the old primary's life and its sequence there. A run that was cut short goes on by it.
TAIL_HEADER = "Leafwright-Tail"
# These belong to the way in which a message first arrived, and would be refused now.
_SPENT_HEADERS = ("Nats-Expected-", "Nats-Batch-", sources.HEADER)
_PROBES = 32


@dataclass
class Tail:
    """How many messages were published, were there already by their id, or were values that newer ones had replaced."""

    published: int = 0
    retried: int = 0
    replaced: int = 0

    def __str__(self) -> str:
        counts = (
            (self.published, "published there, after its newer ones"),
            (self.retried, "left out, since their publishers had sent them again"),
            (self.replaced, "left out, since newer values had replaced them"),
        )
        return "; ".join(f"{count} {fate}" for count, fate in counts if count) + "."


def parting_point(dispatcher: Dispatcher, pair: Pair) -> int:
    """The last sequence that means the same message at both ends. A mirror keeps each message's time."""
    link, promotion, state = pair.link, Promotion.of(pair.primary), (pair.former or {})["state"]
    upper = min(promotion.last_seq if promotion else pair.last_seq, state["last_seq"])
    same, different = max(state["first_seq"] - 1, 0), upper + 1
    while same + 1 < different:
        probes = sorted({different - 1 - (different - same - 2) * n // (_PROBES - 1) for n in range(_PROBES)})
        olds = {one.sequence: one for one in _messages(dispatcher, link.copy, probes) if one.sequence < different}
        news = {one.sequence: one for one in _messages(dispatcher, link.origin, sorted(olds))}
        alike = {sequence: olds[sequence].time == news[sequence].time for sequence in olds.keys() & news.keys()}
        lowest = min([different, *(sequence for sequence, is_alike in alike.items() if not is_alike)])
        highest = max([same, *(sequence for sequence, is_alike in alike.items() if is_alike and sequence < lowest)])
        if (highest, lowest) == (same, different):
            break
        same, different = highest, lowest
    return upper if promotion and different > upper else min(same, upper)


def publish_tail(dispatcher: Dispatcher, pair: Pair, parted_at: int) -> Tail:
    link, tail, life = pair.link, Tail(), sources.life_of(pair.former or {})
    ids, subjects = set(), set()
    for message in _read(dispatcher, link.copy, parted_at + 1, headers_only=True):
        ids.add(message.headers.get(MESSAGE_ID))
        subjects.add(message.subject)
    done, known_ids, written = parted_at, set(), set()
    for message in _read(dispatcher, link.origin, parted_at + 1, headers_only=True) if subjects else ():
        of_life, _space, sequence = message.headers.get(TAIL_HEADER, "").partition(" ")
        if of_life == life:
            done = max(done, int(sequence))
            tail.published += 1
        else:
            known_ids |= ids & {message.headers.get(MESSAGE_ID, "")}
            written |= subjects & {message.subject}
    keeps_last_values = (pair.primary or {})["config"]["max_msgs_per_subject"] > 0
    while subjects and (batch := dispatcher.one(link.copy.place, ReadOut(link.copy.name, done + 1))):
        due = []
        for message in batch:
            if message.headers.get(MESSAGE_ID) in known_ids:
                tail.retried += 1
            elif message.subject in written and (keeps_last_values or "Nats-Rollup" in message.headers):
                tail.replaced += 1
            else:
                due.append(_readdressed(message, link.origin.name, life))
        _take_tail(dispatcher, link.origin, True)
        tail.published += dispatcher.one(link.origin.place, Publish(tuple(due)))
        done = batch[-1].sequence
    _take_tail(dispatcher, link.origin, False)
    return tail


def _readdressed(message: Whole, stream: str, life: str) -> Whole:
    """A rollup of the whole stream would now delete what is newer."""
    headers = {
        name: value
        for name, value in message.headers.items()
        if not name.startswith(_SPENT_HEADERS) and (name, value) != ("Nats-Rollup", "all")
    }
    subject = f"{derived_names.tail_prefix(stream)}.{message.subject}"
    return message._replace(subject=subject, headers={**headers, TAIL_HEADER: f"{life} {message.sequence}"})


def _take_tail(dispatcher: Dispatcher, primary: Address, takes: bool) -> None:
    config = read(dispatcher, primary).streams[primary.name]["config"]
    if bool(config.get("subject_transform")) != takes:
        do(dispatcher, primary.place, detaching.update(str(primary), switching.taking_tail(config, takes)))


def _read(dispatcher: Dispatcher, stream: Address, first: int, headers_only: bool) -> Iterator[Whole]:
    """Up to the stream's end as it is now, since publishers go on."""
    last = read(dispatcher, stream).streams[stream.name]["state"]["last_seq"]
    while first <= last and (batch := dispatcher.one(stream.place, ReadOut(stream.name, first, headers_only))):
        yield from batch
        first = batch[-1].sequence + 1


def _messages(dispatcher: Dispatcher, stream: Address, sequences: list[int]) -> list[Message]:
    (found,) = dispatcher.one(stream.place, Lookups((Lookup(stream.name, tuple(sequences)),)))
    return [message for message in found.messages if message]
