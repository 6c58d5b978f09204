"""What the server role's plan leaves for the later tasks of a run."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from ..module_utils._core.jetstream.snapshot import AccountSnapshot
from ..module_utils._core.topology.model import Wiring
from ..module_utils._core.topology.objects import Address, Place
from ._run_state import Slot


@dataclass(frozen=True)
class Planned:
    # The hosts whose config may change, and the edges that SSH did not reach.
    hosts: tuple[str, ...]
    offline: Mapping[str, str]
    # An empty account for each one of a site that changes, and those of them that hold streams which cannot be read.
    forecast: Mapping[Place, AccountSnapshot]
    unread: Collection[Place]
    # The sites that already have a config on some host.
    configured: Collection[str]
    # The links whose grants the configs hold, before or after this pass.
    links: Collection[Wiring]
    # Whether flags or JWTs wait for a server to start.
    needs_another_pass: bool
    grants_to_withdraw: bool
    fleet_members: Mapping[str, set[str]]
    # The ends of the links that the configs recorded before this run wrote any.
    have_run: Collection[tuple[Address, Address]]


PLANNED: Slot[Planned] = Slot("planned")
