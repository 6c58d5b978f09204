"""The record of one host: what it is asked to do, and what it has answered. A host's task reads no topology."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from ..module_utils._client.dispatch import Job, JobFailure
from ..module_utils._core.deploy import rollout_rules
from ..module_utils._core.deploy.messages import Glance, HostRequest, Inspection, Proposal, RetiredServer
from ..module_utils._core.deploy.plan import PlanEntry
from ..module_utils._core.jetstream.work import Lease
from ..module_utils._core.nats.endpoint import Endpoint
from ..module_utils._core.topology.objects import Place
from ._store import Stored


@dataclass(frozen=True, repr=False)
class Clearance:
    """What one host has been cleared to do."""

    proposal: Proposal
    # What changes in its config.
    described: tuple[PlanEntry, ...]
    # The system account, and whether its client runs on the host.
    system: Place
    endpoint: Endpoint | None
    on_host: bool
    # The servers to wait for, if the host restarts in a roll.
    cluster: tuple[str, ...]
    # Whether it may fall back on a restart when its server refuses a reload.
    may_restart: bool
    has_gateways: bool = False
    # The messages that its restart takes out of memory for good.
    destroys: int = 0
    # Whether the host has carried out its proposal, and the ledger has yet to note that.
    is_done: bool = False

    @property
    def steps(self) -> tuple[str, ...]:
        return rollout_rules.steps_of(self.proposal, bool(self.cluster))


@dataclass(frozen=True, repr=False)
class HostBatch:
    """Jobs for one site's host. Those of other sites run on the controller meanwhile, and their logins stay there."""

    site: str
    jobs: tuple[Job, ...]
    endpoints: Mapping[Place, Endpoint]
    # The run's leases at that site, which the host renews while it works.
    leases: tuple[tuple[Place, Lease], ...] = ()


@dataclass(frozen=True, repr=False)
class HostRecord:
    # The step that the host is to take next, and whether in check mode.
    due: str = ""
    check_mode: bool = False
    request: HostRequest | None = None
    # Whether the step `glance` tries without the config parser first.
    may_glance: bool = False
    # Whether the host's server is to leave its cluster.
    is_retired: bool = False
    outcome: Glance | Inspection | RetiredServer | Proposal | JobFailure | None = None
    # The used and the free bytes of the disk that holds its store.
    disk: tuple[int, int] | None = None
    # The digest of the host's files as this run last saw them.
    files_digest: str = ""
    clearance: Clearance | None = None
    # All hosts of this rollout. None restarts once another is overtaken, and none rolls once another has failed.
    rollout: tuple[str, ...] = ()
    is_overtaken: bool = False
    has_failed: bool = False
    # The jobs that the host is to run, and then their results. A single failure means that the host ran none of them.
    batch: HostBatch | None = None
    answers: list[Any] | JobFailure | None = None


def read_host(name: str) -> HostRecord:
    return _stored(name).read() or HostRecord()


def write_host(name: str, record: HostRecord) -> None:
    _stored(name).write(record)


def update_host(name: str, **changes: Any) -> None:
    write_host(name, replace(read_host(name), **changes))


def _stored(name: str) -> Stored[HostRecord]:
    return Stored(f"host {name}")
