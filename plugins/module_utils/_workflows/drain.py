"""Let the links that a run removes work off their backlog first, and count what they leave behind."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from .._client.dispatch import Dispatcher, JobFailure
from .._client.progress import Progress
from .._client.trails import GLANCE, Lookups, Positions
from .._core.base import units
from .._core.base.errors import listing
from .._core.history.outcome import messages
from .._core.history.tracking import Ends, Tracker
from .._core.history.trail import Lookup, Message
from .._core.jetstream.snapshot import queries_by_name
from .._core.topology.model import Link, Topology
from .._core.topology.objects import Place
from .histories import in_batches

_PAUSE_SECONDS = 1


@dataclass(frozen=True)
class Backlog:
    """What a link has yet to copy. `count` is exact or an upper bound, and None if the link's ends do not show it."""

    ends: Ends
    count: int | None
    is_exact: bool = True
    next_sequence: int | None = None


def drain(topology: Topology, links: Sequence[Link], dispatcher: Dispatcher, timeout: int | None) -> list[str]:
    """Wait until the links have copied what their origins hold now, and warn of each link that has not.

    With a `timeout` of None, as in check mode, nothing is waited for.
    """
    return describe_backlogs(wait_for_backlogs(topology, links, dispatcher, timeout), is_forecast=timeout is None)


def describe_backlogs(backlogs: Sequence[Backlog], is_forecast: bool) -> list[str]:
    return [_warning(one, is_forecast) for one in backlogs if one.count != 0]


def wait_for_backlogs(
    topology: Topology, links: Sequence[Link], dispatcher: Dispatcher, timeout: int | None
) -> list[Backlog]:
    """Wait as `drain` does, and return the backlog of each link that is still set up."""
    if not links:
        return []
    started = dispatcher.once(time.monotonic)
    silent: set[Place] = set()
    backlogs = _backlogs(topology, links, dispatcher, silent)
    goals = {one.ends.key: one.ends.origin["state"]["last_seq"] for one in backlogs if one.ends.origin}
    while timeout is not None:
        elapsed = dispatcher.once(time.monotonic) - started
        waiting = [
            one.ends.link.name
            for one in backlogs
            if one.ends.copy and one.next_sequence and one.next_sequence <= goals.get(one.ends.key, 0)
            if elapsed * units.SECOND < one.ends.link.thresholds.get("timeout", timeout)
        ]
        if not waiting:
            break
        names = listing(dict.fromkeys(waiting), 3)
        dispatcher.say(Progress(f"After {elapsed:.0f} s, waiting for the backlog of {names}"))
        dispatcher.once(partial(time.sleep, max(_PAUSE_SECONDS, elapsed / 4)))
        backlogs = _backlogs(topology, [one.ends.link for one in backlogs], dispatcher, silent)
    return backlogs


def _backlogs(topology: Topology, links: Sequence[Link], dispatcher: Dispatcher, silent: set[Place]) -> list[Backlog]:
    """Measure the backlog of each link that is still set up at an end that answers.

    An account that does not answer is added to `silent`, and is not asked again.
    """

    def ask(work: Mapping[Place, Any]) -> dict[Place, Any]:
        asked = {place: one for place, one in work.items() if dispatcher.can_ask(place) and place not in silent}
        answers = dispatcher.each(asked)
        silent.update(place for place, answer in answers.items() if isinstance(answer, JobFailure))
        return {place: answer for place, answer in answers.items() if place not in silent}

    live = ask(queries_by_name((end for link in links for end in (link.origin, link.copy)), with_consumers=True))
    tracker = Tracker(topology, live)
    running = [
        ends for ends in map(tracker.ends, links) if ends.is_attached or (ends.consumer and not ends.copy_account)
    ]
    attached = [ends for ends in running if ends.is_attached and ends.origin]
    positions = {
        ends.key: position
        for ends, (position, _newest) in in_batches(
            ask,
            attached,
            lambda ends: ends.link.copy.place,
            lambda some: Positions(tuple((tracker.tracked(ends), GLANCE) for ends in some)),
        )
    }
    reached = {ends.key: _reached(ends, positions.get(ends.key)) for ends in running}

    def lookups(some: list[Ends]) -> Lookups:
        return Lookups(tuple(_next_to_copy(ends, reached[ends.key] or 0) for ends in some))

    known = [ends for ends in running if ends.origin and reached[ends.key] is not None]
    found = {ends.key: one for ends, one in in_batches(ask, known, lambda ends: ends.link.origin.place, lookups)}
    backlogs = []
    for ends in running:
        if ends.key in found:
            backlogs.append(_counted(ends, found[ends.key].filtered_messages[0]))
        elif not ends.origin_account or (ends.origin and ends.origin["state"]["messages"]):
            backlogs.append(Backlog(ends, None))
    return backlogs


def _next_to_copy(ends: Ends, reached: int) -> Lookup:
    """Ask the origin for its first message after this sequence that passes the link's filters."""
    return Lookup(ends.link.origin.name, (), tuple(ends.filters), (reached + 1,))


def _reached(ends: Ends, position: int | None) -> int | None:
    """Return the origin's last sequence that the link is done with, or None if neither end shows it.

    A durable's acknowledgements count too, since they also cover duplicates that the copy has dropped.
    """
    if position is None and not ends.consumer:
        return None
    return max(position or 0, ends.acknowledged, ends.reading.get("opt_start_seq", 1) - 1)


def _counted(ends: Ends, waiting: Message | None) -> Backlog:
    """Count from the first message that waits. With filters or gaps, only a durable knows it exactly."""
    if not waiting:
        return Backlog(ends, 0)
    state = (ends.origin or {})["state"]
    bound = max(min(state["last_seq"] - waiting.sequence + 1, state["messages"]), 1)
    if not ends.is_filtered and not state.get("num_deleted"):
        return Backlog(ends, bound, True, waiting.sequence)
    counted = ends.consumer["num_pending"] + ends.consumer["num_ack_pending"] if ends.consumer else 0
    return Backlog(ends, min(bound, counted or bound), bool(counted), waiting.sequence)


def _warning(backlog: Backlog, is_forecast: bool) -> str:
    link = backlog.ends.link
    if backlog.count is None:
        why = "cannot be asked" if not backlog.ends.origin_account else "cannot be compared with its copy"
        return f"{link.path}: {link.origin} {why}, so it may keep messages that {link.copy} never gets."
    count = f"{'' if backlog.is_exact else 'up to '}{messages(backlog.count)}"
    if is_forecast and backlog.ends.copy:
        return f"{link.path}: {link.origin} has {count} that {link.copy} lacks. What does not drain stays uncopied."
    return f"{link.path}: {link.origin} is left with {count} that {link.copy} never got."
