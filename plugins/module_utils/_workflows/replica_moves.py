"""Move replicas between a cluster's nodes, one at a time, and prove that each has arrived whole."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from .._client.dispatch import Dispatcher
from .._client.replicas import AwaitReplicas, MoveReplica
from .._client.site_state import SurveySite
from .._core.base.errors import Failure
from .._core.cluster import replica_moves
from .._core.cluster.roster import Roster
from .._core.cluster.state import Group, SiteState
from .._core.deploy.plan import PlanEntry
from .._core.jetstream import moves, ownership, sources, work
from .._core.jetstream.snapshot import AccountQuery
from .._core.nats.schema import JSON
from .._core.planning.plan import Step
from .._core.topology.objects import Address
from .leases import Leases
from .run_plan import do
from .way_back import WayBack


@dataclass(frozen=True)
class Cluster:
    """One site, for work on its nodes. `patience` is for how many seconds such work may stand still."""

    roster: Roster
    dispatcher: Dispatcher
    way_back: WayBack
    patience: float
    # Is shown what a removal gives up, just before, and may refuse that.
    review: Callable[[list[PlanEntry]], None] = lambda _changes: None

    def as_system(self, job: object) -> object:
        return self.dispatcher.one(self.roster.site.system, job)

    def survey(self) -> SiteState:
        running = tuple(leaver.name for leaver in self.roster.leavers if leaver.is_running)
        state: SiteState = self.dispatcher.one(self.roster.site.system, SurveySite(also=running))
        return state

    def take_lease(self, leases: Leases, state: SiteState, purpose: str) -> Address | None:
        """Take the lease on the cluster. It lies in the first of the site's accounts that the servers have."""
        places = sorted(place for account, place in self.roster.places.items() if account in state.accounts)
        if not places:
            return None
        address = Address(*places[0], work.MEMBERS)
        leases.take([address], purpose, replicas=state.replicas_for_a_lease)
        return address

    def await_replicas(self, streams: list[Group], may_be_short: list[Group]) -> list[Group]:
        def keys(groups: list[Group]) -> tuple[tuple[str, str], ...]:
            return tuple((group.account, group.stream) for group in groups)

        job = AwaitReplicas(keys(streams), self.patience, keys(may_be_short))
        settled: list[Group] = self.dispatcher.one(self.roster.site.system, job) if streams else []
        return settled

    def info_of(self, address: Address) -> JSON | None:
        info: JSON | None = self.dispatcher.one(address.place, AccountQuery((address.name,))).streams.get(address.name)
        return info

    def update(self, address: Address, config: JSON, expects: str = "") -> None:
        step = Step(f"stream {address}", f"STREAM.UPDATE.{address.name}", config, expects=expects)
        do(self.dispatcher, address.place, step)


def move_replica(cluster: Cluster, state: SiteState, stream: Group, node: str, tags: tuple[str, ...] = ()) -> None:
    """Move a stream's replica off a node. A copy's sources are off meanwhile, and a stream at risk is saved first."""
    roster = cluster.roster
    address = roster.address_of(stream)
    has_login = stream.account in roster.places
    saved = None
    if has_login and replica_moves.risk(roster, state, stream):
        saved = cluster.way_back.save_before_move(address)
    if replica_moves.is_detached_for_the_move(stream) and (info := cluster.info_of(address)):
        cluster.update(address, moves.detached(info["config"]), expects=sources.summary(info["config"]))
    try:
        job = MoveReplica(stream.account, stream.stream, node, cluster.patience, tags)
        if lost := cluster.dispatcher.one(roster.site.system, job):
            raise Failure(f"{address.place}: {' '.join(lost)}")
    except Failure as failure:
        lines = [str(failure)]
        if replica_moves.is_detached_for_the_move(stream):
            lines.append(f"The sources of {address} stay off until the next run puts them back.")
        if saved:
            lines.append(cluster.way_back.describe_saved_before_move(address, saved))
        raise Failure("\n".join(lines), **{**failure.fields, "changed": True}) from None
    cluster.way_back.discard(saved)
    if has_login:
        _attach_again(cluster, address)


def finish_cut_short_moves(cluster: Cluster, state: SiteState) -> bool:
    """Put back the sources that a killed run has taken off, once their stream has arrived. Tell if there were any."""
    streams = replica_moves.cut_short(cluster.roster, state)
    cluster.await_replicas(streams, [])
    for stream in streams:
        _attach_again(cluster, cluster.roster.address_of(stream))
    return bool(streams)


def _attach_again(cluster: Cluster, address: Address) -> None:
    info = cluster.info_of(address)
    if info and moves.is_cut_short(info):
        cluster.update(address, ownership.with_marks(moves.as_if_attached(info)["config"], {ownership.MOVING: ""}))
