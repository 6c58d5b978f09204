"""The first half of a failover: fence the old primary, let the standby catch up, and open it to publishers."""

from __future__ import annotations

import time
from functools import partial

from .._client.writing import RememberIds
from .._core.base import units
from .._core.base.errors import Failure
from .._core.history.outcome import messages
from .._core.jetstream import closing, ownership
from .._core.planning import holds
from .._core.recovery import carrying, detaching, switching
from .._core.recovery.stakes import Stakes
from .._core.recovery.switch_changes import consumer_warnings, redelivery_warnings, refusal_to_switch
from .._core.recovery.switching import Pair, Promotion
from .._core.topology import derived_names
from .._core.topology.model import Link
from .measuring import holds_more, measure
from .run_plan import do
from .switch_run import SwitchRun
from .tail import publish_tail

_PAUSE_SECONDS = 0.2


def promote(run: SwitchRun, pair: Pair) -> Stakes | None:
    """Make the standby the primary.

    Returns how it compared with the fenced old primary just before it opened, or None without an old primary.
    """
    link = pair.link
    dispatcher = run.dispatcher
    place = link.origin.place
    if (pair.primary or {})["config"].get("mirror"):
        if pair.former:
            pair = _fence_and_catch_up(run, pair)
        do(dispatcher, place, switching.end_mirroring(run.topology, link, pair.primary or {}))
        pair = run.again(pair)
    promotion = Promotion.of(pair.primary) or Promotion(pair.last_seq, holds.OPENING)
    marks = {ownership.PROMOTED: str(promotion)}
    do(dispatcher, place, detaching.update(str(link.origin), (pair.primary or {})["config"], marks))
    stakes = _publish_tail_and_measure(run, link) if pair.former else None
    pair = run.again(pair)
    last_carried = stakes.last_same_number if stakes else promotion.last_seq
    carried = pair.consumers_to_carry(run.topology, last_carried)
    run.result.warnings += redelivery_warnings(run.topology, pair, last_carried)
    run.result.warnings += consumer_warnings(pair, carried)
    do(dispatcher, place, *carrying.make_way(link.origin, sorted(carried.keys() & pair.new_consumers), link.copy))
    _remember_ids(run, link)
    do(dispatcher, place, *carrying.carry(link.origin, (pair.primary or {})["config"], carried))
    do(dispatcher, place, switching.open_to_publishers(run.topology, pair, promotion.opened(stakes)))
    if not stakes:
        run.result.warnings.append(
            f"{link.origin} is the primary after sequence {promotion.last_seq}. If {link.copy} comes back, it "
            "takes publishes too until the next deploy fences it, so keep its clients away until then. "
            "A mirror does not copy deletions, so messages that were deleted or purged there may be back."
        )
    elif stakes.surplus:
        run.result.warnings.append(
            f"{link.origin} holds {messages(stakes.surplus.count)} (sequences {stakes.surplus}) that {link.copy} had "
            "deleted or dropped, since a mirror does not copy deletions. Delete them again if they have to go."
        )
    return stakes


def _fence_and_catch_up(run: SwitchRun, pair: Pair) -> Pair:
    """Let the standby catch up, fence the old primary, and wait for its last messages.

    That way, publishers are turned away only while the last messages are copied. If the switch cannot go on, the old
    primary is opened to them again.
    """
    link = pair.link
    dispatcher = run.dispatcher
    if not switching.is_fenced(pair.former or {}):
        pair = _catch_up(run, pair)
    open_config = closing.reopened((pair.former or {})["config"])
    do(dispatcher, link.copy.place, switching.fence(link, pair.former or {}))
    try:
        return _catch_up(run, run.again(pair))
    except Failure:
        do(dispatcher, link.copy.place, detaching.update(str(link.copy), open_config))
        raise


def _catch_up(run: SwitchRun, pair: Pair) -> Pair:
    """Wait until the mirror has what the old primary holds now. Fail if a switch would then lose messages."""
    dispatcher = run.dispatcher
    link = pair.link
    goal = (pair.former or {})["state"]["last_seq"]
    deadline = dispatcher.once(time.monotonic) + link.thresholds.get("timeout", run.timeout) / units.SECOND
    while not pair.is_cut_off and holds_more(dispatcher, link.copy, pair.last_seq, up_to=goal):
        if dispatcher.once(time.monotonic) > deadline:
            raise Failure(
                f"{link.path}: {link.origin} is still {messages(pair.behind)} behind, so {link.copy} stays the "
                "primary and takes publishes. Run this again once the standby has caught up."
            )
        dispatcher.once(partial(time.sleep, _PAUSE_SECONDS))
        pair = run.again(pair)
    if refusal := refusal_to_switch(run.topology, pair, measure(dispatcher, link)):
        raise Failure(f"{link.path}.primary: {refusal}")
    return run.again(pair)


def _publish_tail_and_measure(run: SwitchRun, link: Link) -> Stakes:
    """Publish the old primary's tail to the new primary, and return how the two compare afterwards.

    A mirror that was cut off gets the tail before it opens, so that the messages keep their order.
    """
    stakes = measure(run.dispatcher, link)
    publish_tail(run.dispatcher, link, stakes)
    return measure(run.dispatcher, link) if stakes.tail.unsent else stakes


def _remember_ids(run: SwitchRun, link: Link) -> None:
    """Have the new primary treat the ids of its newest messages as duplicates, or warn if it cannot.

    A publisher whose last message went unacknowledged sends that message again, to the new primary.
    """
    address = link.origin
    work = RememberIds(address.name, derived_names.idle_subject(address.name))
    has_copies = any(other.origin == address and not other.standby for other in run.topology.present_links)
    if has_copies or not run.dispatcher.one(address.place, work):
        run.result.warnings.append(
            f"{address} may store a publisher's retry of a message from before the failover a second time. It has "
            "readers or deny_purge, so it knows only the ids that its duplicate window held as a mirror."
        )
