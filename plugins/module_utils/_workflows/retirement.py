"""Bring the links of retired sites to an end: close their origins, copy what is left, and delete their durables."""

from __future__ import annotations

import time
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import partial

from .._client.dispatch import Dispatcher, JobFailure
from .._core.deploy.plan import PlanEntry
from .._core.jetstream import closing
from .._core.jetstream.snapshot import queries_by_name
from .._core.jetstream.warrants import Consent
from .._core.nats.schema import JSON
from .._core.planning.plan import Step
from .._core.recovery import detaching
from .._core.topology.model import Link, Topology
from .._core.topology.objects import Address
from .drain import Backlog, describe_backlogs, wait_for_backlogs
from .run_plan import do
from .steps import read

_ACKNOWLEDGEMENT_SECONDS = 10


@dataclass
class Retired:
    changes: list[PlanEntry] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def has_retired_end(topology: Topology, link: Link) -> bool:
    return _is_retired(topology, link.origin) or _is_retired(topology, link.copy)


def retire_links(topology: Topology, dispatcher: Dispatcher, writable: Collection[str], timeout: int | None) -> Retired:
    """Close the origins at retired sites, wait until their links have drained, and delete the drained durables.

    This has to come before the sites' logins are revoked. With no timeout, nothing is changed.
    """
    links = [
        link
        for link in topology.links
        if has_retired_end(topology, link) and any(end.site in writable for end in (link.origin, link.copy))
    ]
    result = Retired()
    origins = _origins_at_retired_sites(topology, links, dispatcher)
    for address, info in origins.items():
        if closing.is_shut(info["config"]) or info["config"].get("mirror"):
            continue
        reasons = ("its site is retired, so it takes no more messages",)
        result.changes.append(PlanEntry("update", "stream", str(address), reasons=reasons))
        if timeout is not None:
            do(dispatcher, address.place, detaching.update(str(address), closing.closed(info["config"])))
    backlogs = wait_for_backlogs(topology, links, dispatcher, timeout)
    result.warnings = describe_backlogs(backlogs, is_forecast=timeout is None)
    for backlog in backlogs:
        if timeout is not None and backlog.ends.link.origin in origins:
            _delete_drained_durable(dispatcher, backlog)
    return result


def _is_retired(topology: Topology, end: Address) -> bool:
    return end.site in topology.sites and topology.sites[end.site].retired


def _origins_at_retired_sites(topology: Topology, links: list[Link], dispatcher: Dispatcher) -> dict[Address, JSON]:
    """Read the stream info of each managed origin at a retired site that still answers."""
    wanted = [
        link.origin
        for link in links
        if _is_retired(topology, link.origin) and dispatcher.can_ask(link.origin.place)
        if link.origin in topology.streams and topology.streams[link.origin].managed
    ]
    answers = dispatcher.each(queries_by_name(wanted))
    live = {place: answer for place, answer in answers.items() if not isinstance(answer, JobFailure)}
    return {
        address: live[address.place].streams[address.name]
        for address in wanted
        if address.place in live and address.name in live[address.place].streams
    }


def _delete_drained_durable(dispatcher: Dispatcher, backlog: Backlog) -> None:
    """Delete the link's durable if its copy has stored and acknowledged everything.

    A durable with a backlog stays, since it may be all that keeps those messages.
    """
    ends = backlog.ends
    link = ends.link
    is_drained = backlog.count == 0 and ends.consumer
    if (
        is_drained
        and link.durable
        and ends.origin
        and _wait_for_acknowledgements(dispatcher, link.origin, link.durable.name)
    ):
        subject = f"CONSUMER.DELETE.{link.origin.name}.{link.durable.name}"
        consent = Consent("state: absent", ends.origin["created"])
        do(dispatcher, link.origin.place, Step(link.path, subject, warrant=consent))


def _wait_for_acknowledgements(dispatcher: Dispatcher, origin: Address, durable: str) -> bool:
    """Wait until the durable has no unacknowledged messages. Return False if that takes too long.

    A copy acknowledges its last messages at the next heartbeat. Until then, a workqueue still holds them.
    """
    deadline = dispatcher.once(time.monotonic) + _ACKNOWLEDGEMENT_SECONDS
    while True:
        consumer = read(dispatcher, origin).consumers.get(origin.name, {}).get(durable)
        if not consumer or not consumer["num_ack_pending"]:
            return True
        if dispatcher.once(time.monotonic) > deadline:
            return False
        dispatcher.once(partial(time.sleep, 0.25))
