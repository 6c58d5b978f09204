"""Decide what a verification needs to have answered, and which links a stream or consumer without a leader stops.

A verification changes nothing. So it can go on with an account's other links while some streams lie on a node that is
down. A consumer is named `stream.consumer` here.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping

from ..jetstream import replicas
from ..jetstream.snapshot import AccountQuery, AccountSnapshot
from ..topology import derived_names
from ..topology.model import Topology, Wiring
from ..topology.objects import Place


def needed_names(topology: Topology) -> dict[Place, tuple[str, ...]]:
    """Name the streams and consumers that the topology declares or uses, by account.

    Each stream's work record is among them, since that may tell of an unfinished restore.
    """
    wirings = [*(link.wiring for link in topology.present_links), *topology.applications]
    declared = [address for address, stream in topology.streams.items() if not stream.absent]
    names: dict[Place, set[str]] = defaultdict(set)
    for address in (*declared, *(end for wiring in wirings for end in (wiring.origin, wiring.target) if end.name)):
        names[address.place].update((address.name, derived_names.work_record(address.name)))
    for consumer in (*topology.consumers, *(link.durable for link in topology.links if link.durable)):
        names[consumer.stream.place].add(f"{consumer.stream.name}.{consumer.name}")
    return {place: tuple(sorted(some)) for place, some in names.items()}


def still_needed(first: AccountQuery, answer: AccountSnapshot) -> tuple[str, ...] | None:
    """Name what a later query of the account waits for: what the first one waited for, and got."""
    if first.needed is None:
        return None
    return tuple(name for name in first.needed if name not in answer.leaderless)


def fault_of(wiring: Wiring, live: Mapping[Place, AccountSnapshot]) -> str:
    """Say which of the wiring's own streams or consumers has no leader. The text is empty if each has one."""
    own = (
        (wiring.origin.place, wiring.origin.name),
        (wiring.origin.place, f"{wiring.origin.name}.{wiring.consumer}"),
        (wiring.target.place, wiring.target.name),
    )
    for place, name in own:
        if place in live and name in live[place].leaderless:
            return f"{place}: {replicas.describe_leaderless([name])}"
    return ""
