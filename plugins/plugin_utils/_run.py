"""The record of a run: where it stands in the table of steps, and what its steps have found and done."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from ..module_utils._core.base.errors import Failure
from ..module_utils._core.cluster.state import SiteState
from ..module_utils._core.deploy.order import RunState
from ..module_utils._core.deploy.plan import PlanEntry
from ..module_utils._core.jetstream.snapshot import AccountSnapshot
from ..module_utils._core.topology.model import Wiring
from ..module_utils._core.topology.objects import Address, Place
from ._inputs import Inputs
from ._ledger import Ledger
from ._store import Stored
from ._turns import Turns

if TYPE_CHECKING:
    from ..module_utils._core.deploy.planned_configs import RenderedConfig
    from ._steps.accounts import PendingSite
    from ._steps.survey import MemberChange


@dataclass(frozen=True, repr=False)
class ServerPass:
    """What one pass over the servers has rendered and found."""

    configs: Mapping[str, RenderedConfig]
    # The hosts whose config may change.
    changing_hosts: tuple[str, ...]
    # The sites whose JWTs or creds files are to change.
    pending_jwts: Mapping[str, PendingSite]
    # The edges that SSH did not reach, each with the reason.
    offline: Mapping[str, str]
    # An empty account for each account of a site that changes. Check mode plans with those that it cannot read.
    forecast: Mapping[Place, AccountSnapshot]
    # The accounts that hold streams, and cannot be read until their servers have changed.
    unread: Collection[Place]
    # The sites that already have a config on some host.
    configured: Collection[str]
    # The links whose grants the configs hold, before or after this pass.
    links: Collection[Wiring]
    # Whether flags or JWTs wait for a server to start.
    waits_for_a_start: bool
    # Whether the configs keep the grants of removed links, until those links' sources are gone.
    has_grants_to_withdraw: bool
    fleet_members: Mapping[str, set[str]]
    # The ends of the links that the configs recorded before this run wrote any.
    have_run: Collection[tuple[Address, Address]]
    # What the config of each changing host remembers so far, and by site how many nodes are known to run.
    records: Mapping[str, Sequence[str]] = field(default_factory=dict)
    running_nodes: Mapping[str, int] = field(default_factory=dict)


@dataclass(repr=False)
class Run:
    """One playbook's work, or that of a role which runs by itself."""

    # A key of `order.PARTS`, and those of its parts that the tags leave.
    name: str
    parts: frozenset[str]
    inputs: Inputs
    ledger: Ledger
    # Whether the play is in check mode, and whether the step at hand is.
    is_check_run: bool = False
    check_mode: bool = False
    # The hosts of the play that have not failed.
    play_hosts: tuple[str, ...] = ()
    last_step: str = ""
    # By step, the hosts that have something to do in it.
    due_hosts: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # Whether the hosts have been given `last_step`, and their records are yet to be read.
    awaits_hosts: bool = False
    # By site, what its nodes said of themselves before this pass rendered its configs.
    site_states: Mapping[str, SiteState] = field(default_factory=dict)
    # The nodes that this pass has found to join or to leave, and the clusters in which that is yet to be done.
    planned_members: tuple[PlanEntry, ...] = ()
    member_changes: tuple[MemberChange, ...] = ()
    # Whether a cluster with retired nodes could not be asked, so that another pass has to try again.
    has_members_waiting: bool = False
    # The changes to streams that were made for nodes to leave. The step `jetstream` folds them into its own.
    lowered_streams: tuple[PlanEntry, ...] = ()
    server_pass: ServerPass | None = None
    # A host whose config another run has changed during this pass, and in how many passes before that has happened.
    overtaken_host: str = ""
    overtaken_passes: int = 0
    needs_another_pass: bool = False
    has_built_streams: bool = False
    # Whether check mode has left JetStream changes unmade, so that there is nothing to verify.
    has_unapplied_changes: bool = False
    # The hosts that did not answer. Another host of their site is tried first for the NATS client.
    silent_hosts: frozenset[str] = frozenset()
    # Why the play is going to fail, once it has shown its lines.
    failure: Failure | None = None
    turns: Turns = field(default_factory=Turns)

    @property
    def state(self) -> RunState:
        return RunState(
            parts=self.parts,
            last_step=self.last_step,
            is_planning=self.ledger.is_planning,
            awaits_approval=self.ledger.is_planning and self.name == "deploy",
            shows_diffs=self.ledger.shows_diffs,
            is_cut_short=not self.ledger.is_complete,
            host_steps=frozenset(step for step, hosts in self.due_hosts.items() if hosts),
            has_jwts_to_push=bool(self.server_pass and self.server_pass.pending_jwts),
            has_members_to_change=bool(self.member_changes),
            is_overtaken=bool(self.overtaken_host),
            has_built_streams=self.has_built_streams,
            has_creds_dir="nats_creds_dir" in self.inputs.options,
            lacks_disks=bool(self.inputs.options.get("nats_verify_disks")) and not self.server_pass,
            needs_another_pass=self.needs_another_pass,
        )

    @property
    def rendered(self) -> ServerPass:
        """The last pass over the servers, for a step that comes after `render`."""
        if not self.server_pass:
            raise LookupError("no config has been rendered yet")
        return self.server_pass

    def draft(self) -> Run:
        """Make a copy for one step to change. It is thrown away if that step has to wait for a host."""
        # Inputs cache their logins, and `render` changes those.
        return replace(self, ledger=self.ledger.copy(), inputs=replace(self.inputs))

    def set_due(self, step: str, hosts: Collection[str]) -> None:
        self.due_hosts = {**self.due_hosts, step: tuple(hosts)}

    def fail_later(self, message: str) -> None:
        """Have the play fail at its end, so that it can show its lines first."""
        earlier = [str(self.failure)] if self.failure else []
        if message:
            self.failure = Failure("\n".join([*earlier, message]))


RUN: Stored[Run] = Stored("run")
