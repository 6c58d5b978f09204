"""Read both ends of a standby link, to find out which messages a failover puts at stake."""

from __future__ import annotations

import time
from collections.abc import Iterator
from functools import partial

from .._client.dispatch import Dispatcher
from .._client.holdings import Holdings
from .._client.tails import Envelopes
from .._client.trails import Lookups
from .._core.history.trail import Lookup
from .._core.jetstream import sources
from .._core.jetstream.sequences import Held
from .._core.nats import copy_faults
from .._core.recovery import tails
from .._core.recovery.stakes import Stakes, parting_point
from .._core.recovery.switching import promoted_at
from .._core.recovery.tails import Envelope, Tail, TailProgress, TailRules
from .._core.topology.model import Link
from .._core.topology.objects import Address
from .steps import message_times

# Each server expires messages on its own timer, so one end can hold a message for a moment longer than the other.
_EXPIRY_PAUSE_SECONDS = 0.25
_EXPIRY_LOOKS = 8


def measure(dispatcher: Dispatcher, link: Link) -> Stakes:
    """Compare the old primary with the new primary.

    The new primary is read first. A message that both drop between the two reads then never looks like a message that
    only the new primary lacks.
    """
    new = _held(dispatcher, link.origin)
    old = _held(dispatcher, link.copy)
    parted_at = parting_point(old, new, promoted_at(new.info), partial(_are_alike, dispatcher, link))
    stakes = Stakes(old, new, parted_at, _tail(dispatcher, link, old, new, parted_at))
    for _look in range(_EXPIRY_LOOKS):
        if not stakes.may_expire_soon:
            break
        dispatcher.once(partial(time.sleep, _EXPIRY_PAUSE_SECONDS))
        stakes = stakes.without_expired(_held(dispatcher, link.copy))
    return stakes


def holds_more(dispatcher: Dispatcher, stream: Address, after: int, up_to: int | None = None) -> bool:
    """Whether the stream holds a message after this sequence, and no later than `up_to`.

    Its last sequence does not show that, since the last messages may have been deleted.
    """
    (found,) = dispatcher.one(stream.place, Lookups((Lookup(stream.name, (after + 1,)),)))
    following = found.messages[0]
    return bool(following and (up_to is None or following.sequence <= up_to))


def _held(dispatcher: Dispatcher, stream: Address) -> Held:
    held: Held = dispatcher.one(stream.place, Holdings(stream.name))
    return held


def _are_alike(dispatcher: Dispatcher, link: Link, sequences: list[int]) -> dict[int, bool]:
    """For each of these sequences that both ends hold, tell whether the two messages have the same time."""
    old = message_times(dispatcher, link.copy, sequences)
    new = message_times(dispatcher, link.origin, sequences)
    return {sequence: old[sequence] == new[sequence] for sequence in sequences if sequence in old and sequence in new}


def _tail(dispatcher: Dispatcher, link: Link, old: Held, new: Held, parted_at: int) -> Tail:
    """Find the old primary's messages after `parted_at`, and which of them the new primary has been given."""
    old_last = old.info["state"]["last_seq"]
    new_last = new.info["state"]["last_seq"]
    progress = TailProgress.of(new.info, sources.life_of(old.info))
    beyond = old.sequences.within(parted_at + 1, old_last)
    if not beyond:
        return Tail(progress)
    new_first = 1 if _may_be_renumbered(dispatcher, link, new, parted_at, beyond.ranges[0][0]) else parted_at + 1
    if new_last < new_first:
        return Tail(progress, unsent=list(beyond))
    rules = TailRules.of(new.info, old.info, promoted_at(new.info) or parted_at)
    old_envelopes = list(_envelopes(dispatcher, link.copy, parted_at + 1, old_last))
    new_envelopes = _envelopes(dispatcher, link.origin, new_first, new_last)
    return tails.survey(old_envelopes, new_envelopes, new_last, rules, progress)


def _may_be_renumbered(dispatcher: Dispatcher, link: Link, new: Held, parted_at: int, first_of_tail: int) -> bool:
    """Whether the new primary may hold messages of the tail under sequences before the parting.

    A mirror that has refused messages, because it was full, stores the next ones under too low sequences.
    """
    shared = new.sequences.within(0, parted_at)
    if not shared:
        return False
    last = shared.ranges[-1][1]
    stored_at = message_times(dispatcher, link.origin, [last]).get(last, 0)
    old = message_times(dispatcher, link.copy, [last, first_of_tail])
    return copy_faults.is_renumbered(stored_at, {first_of_tail: 0, **old}, last)


def _envelopes(dispatcher: Dispatcher, stream: Address, first: int, last: int) -> Iterator[Envelope]:
    while first <= last and (batch := dispatcher.one(stream.place, Envelopes(stream.name, first, last))):
        yield from batch
        first = batch[-1].sequence + 1
