"""Warn of each source whose copy can refuse messages, which nats-server may then pass over.

Nothing is refused for that. A topology that runs today has to be deployed again after a disaster, and in a rehearsal.
`StreamChecks` warns of mirrors.
"""

from __future__ import annotations

from collections.abc import Iterator

from ..history.standing import Standings
from ..nats import copy_faults
from ..topology.model import Topology
from .stream_planner import StreamPlanner


def warnings(topology: Topology, streams: StreamPlanner, standings: Standings) -> list[str]:
    """Run this once the streams are planned. The members of a fleet share one warning."""
    return list(dict.fromkeys(_warnings(topology, streams, standings)))


def _warnings(topology: Topology, streams: StreamPlanner, standings: Standings) -> Iterator[str]:
    for ends in (standing.ends for standing in standings.values()):
        link = ends.link
        origin = streams.config_of(link.origin)
        copy = streams.config_of(link.copy)
        if link.mirror or not (origin and copy and ends.copy_account):
            continue
        name = topology.streams[link.copy].path
        if fault := copy_faults.full_source_fault(name, origin, copy, ends.copy_account.version, bool(link.durable)):
            yield f"{link.path}: {fault}"
