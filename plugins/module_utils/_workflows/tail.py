"""Give a new primary the messages that the old one took and never sent."""

from __future__ import annotations

from collections.abc import Callable

from .._client.dispatch import Dispatcher
from .._client.tails import ReadOut, Republish
from .._core.jetstream.sequences import Sequences
from .._core.nats.schema import JSON
from .._core.recovery import detaching, tails
from .._core.recovery.stakes import Stakes
from .._core.recovery.switching import promoted_at
from .._core.recovery.tails import TailRules
from .._core.topology.model import Link
from .._core.topology.objects import Address
from .run_plan import do
from .steps import read


def publish_tail(dispatcher: Dispatcher, link: Link, stakes: Stakes) -> str:
    """Publish what `stakes` lists as unsent. Returns the server's words if it refuses a message, or an empty text."""
    refusal = ""
    if stakes.tail.unsent:
        _change_config(dispatcher, link.origin, tails.with_tail_subject)
        refusal = _publish(dispatcher, link, stakes)
    # A run that was killed may have left the subject there.
    _change_config(dispatcher, link.origin, tails.without_tail_subject)
    return refusal


def _publish(dispatcher: Dispatcher, link: Link, stakes: Stakes) -> str:
    unsent = Sequences.of(stakes.tail.unsent)
    progress = stakes.tail.progress
    rules = TailRules.of(stakes.new.info, stakes.old.info, promoted_at(stakes.new.info) or stakes.parted_at)
    first = stakes.tail.unsent[0]
    last = stakes.tail.unsent[-1]
    while first <= last and (batch := dispatcher.one(link.copy.place, ReadOut(link.copy.name, first, last))):
        due = tuple(message for message in batch if message.sequence in unsent)
        progress, refusal = dispatcher.one(link.origin.place, Republish(link.origin.name, due, rules, progress))
        if refusal:
            return str(refusal)
        first = batch[-1].sequence + 1
    return ""


def _change_config(dispatcher: Dispatcher, primary: Address, change: Callable[[JSON], JSON]) -> None:
    config = read(dispatcher, primary).streams[primary.name]["config"]
    if change(config) != config:
        do(dispatcher, primary.place, detaching.update(str(primary), change(config)))
