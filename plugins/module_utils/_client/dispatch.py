"""Run rounds of work on many accounts at once, each over one connection that is kept between rounds."""

from __future__ import annotations

import asyncio
import contextlib
import resource
import tempfile
import threading
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from .._core.base.errors import Failure
from .._core.jetstream.snapshot import AccountQuery
from .._core.jetstream.work import Lease
from .._core.nats.endpoint import Endpoint
from .._core.nats.schema import JSON
from .._core.topology.objects import Place
from . import (
    app_sessions,
    canaries,
    cluster_health,
    digests,
    holdings,
    leaf_creds,
    leaf_presence,
    leasing,
    members,
    object_stores,
    read_account,
    replicas,
    resolver,
    service_entries,
    site_state,
    snapshots,
    stripped_leaves,
    subject_counts,
    system,
    tails,
    trails,
    uploads,
    watching,
    writing,
)
from .connection import Connection, Offline
from .progress import Pace

T = TypeVar("T")
_RENEWAL_SECONDS = 3

Handlers = dict[type, Callable[..., Awaitable[Any]]]
# The jobs that may be sent again if nobody knows whether they have run. They only read, or come to the same end.
REPEATABLE: Handlers = {
    AccountQuery: read_account.read,
    app_sessions.AppClients: app_sessions.app_clients,
    app_sessions.TryLogins: app_sessions.try_logins,
    canaries.Canaries: canaries.exchange,
    canaries.RequestProbes: canaries.ask,
    trails.Positions: trails.positions,
    trails.Trails: trails.trails,
    trails.Recalls: trails.recall,
    trails.Lookups: trails.lookups,
    trails.StartsAt: trails.starts_at,
    digests.Digests: digests.digests,
    digests.SaveDigests: digests.save_digests,
    digests.HeldIds: digests.held_ids,
    snapshots.Snapshot: snapshots.snapshot,
    subject_counts.UnreplacedSubjects: subject_counts.unreplaced_subjects,
    holdings.Holdings: holdings.holdings,
    object_stores.ChunkSubjects: object_stores.chunk_subjects,
    object_stores.ReadOrigin: object_stores.read_origin,
    object_stores.ReadCopy: object_stores.read_copy,
    tails.Envelopes: tails.envelopes,
    tails.ReadOut: tails.read_out,
    leasing.TakeLease: leasing.take,
    leasing.NoteWork: leasing.note,
    watching.Watch: watching.watch,
    watching.Peeks: watching.peek,
    system.Facts: system.facts,
    system.Certificates: system.certificates,
    system.WhoAmI: system.who_am_i,
    system.Overview: system.overview,
    system.LeafState: system.leaf_state,
    leaf_creds.LeafCreds: leaf_creds.leaf_creds,
    leaf_presence.ConnectedLeaves: leaf_presence.connected_leaves,
    service_entries.ServiceEntries: service_entries.service_entries,
    system.ClosedLeaves: system.closed_leaves,
    system.HiddenConsumers: system.hidden_consumers,
    cluster_health.Health: cluster_health.health,
    site_state.SurveySite: site_state.survey,
    members.AwaitMeta: members.await_meta,
    members.FindMute: members.find_mute,
    members.AssignedNames: members.assigned_names,
    replicas.AwaitReplicas: replicas.await_replicas,
    resolver.Nodes: resolver.nodes,
    resolver.StoredJwts: resolver.stored_jwts,
    resolver.LoadedAccounts: resolver.loaded_accounts,
    resolver.WithStreams: resolver.with_streams,
    stripped_leaves.StrippedLeaves: stripped_leaves.stripped_leaves,
}
HANDLERS: Handlers = {
    **REPEATABLE,
    read_account.Steps: read_account.carry_out,
    uploads.Restore: uploads.restore,
    tails.Republish: tails.republish,
    leasing.ReleaseLease: leasing.release,
    writing.RememberIds: writing.remember_ids,
    writing.Pad: writing.pad,
    watching.TestTraffic: watching.publish_test,
    system.Reload: system.reload,
    system.Reconnect: system.reconnect,
    resolver.Push: resolver.push,
    members.DeleteLost: members.delete_lost,
    members.RemoveMember: members.remove_member,
    replicas.MoveReplica: replicas.move_replica,
    replicas.HandOverLead: replicas.hand_over_lead,
    stripped_leaves.ReconnectStrippedLeaves: stripped_leaves.reconnect_stripped_leaves,
}


@dataclass(frozen=True)
class Job:
    """One piece of work for one account."""

    place: Place
    work: Any
    # A site with run_on: host. The job then runs at the same time as that site's jobs.
    beside: str = ""
    # A cluster of a supercluster. The job then has a connection of its own, to a server of that cluster.
    cluster: str = ""


@dataclass(frozen=True)
class JobFailure:
    """Why a job has no result."""

    message: str
    offline: bool = False
    fields: JSON = field(default_factory=dict)

    @classmethod
    def of(cls, failure: Failure) -> JobFailure:
        return cls(str(failure), isinstance(failure, Offline), failure.fields)

    def failure(self, place: Place | None = None) -> Failure:
        return Failure(f"{place}: {self.message}" if place and place.site else self.message, **self.fields)


class Dispatcher:
    """Runs rounds of jobs.

    A subclass may stop at a round that needs a host, and later replay the earlier rounds from a journal. So a workflow
    has to take the time, random values and work on files from `once`.
    """

    def __init__(self, endpoints: Mapping[Place, Endpoint], say: Callable[[str], None] | None = None) -> None:
        self.endpoints = endpoints
        # Accounts of sites that are retired or outside the run. They are only read, for a position or a backlog.
        self.outside: Mapping[Place, Endpoint] = {}
        # The leases that this run holds. They are renewed before and during each round.
        self.leases: list[tuple[Place, Lease]] = []
        self._renewed_at: dict[Lease, float] = {}
        self._say = say
        self._pace = Pace()
        self._loop = asyncio.new_event_loop()
        self._connections: dict[tuple[Place, str], asyncio.Future[Connection]] = {}
        _allow_many_sockets()

    def __enter__(self: T) -> T:
        return self

    def __exit__(self, *_exception: object) -> None:
        self._loop.run_until_complete(self._close())
        self._loop.close()

    def endpoint_of(self, place: Place) -> Endpoint:
        return self.endpoints.get(place) or self.outside[place]

    def can_ask(self, place: Place) -> bool:
        return place in self.endpoints or place in self.outside

    def runs_on_host(self, site: str) -> bool:
        return False

    def once(self, value: Callable[[], T]) -> T:
        """Compute a value that a replay must find again. Rounds that `value` runs are not replayed."""
        return value()

    def scratch_directory(self) -> str:
        """Make a private directory that lasts through replays. The caller removes it."""
        return self.once(tempfile.mkdtemp)

    def say(self, message: str) -> None:
        """Show a line to the user. A line of `Progress` is shown only now and then."""
        if self._say and self._pace.admits(message):
            self._say(message)

    def run(self, jobs: Sequence[Job], hold: threading.Event | None = None) -> list[Any]:
        """Run the jobs at the same time, and return each job's result or a JobFailure.

        Jobs that exchange canaries go on for as long as `hold` is set, since their partners run on a host.
        """
        return self._loop.run_until_complete(self._round(jobs, hold))

    def each(self, work: Mapping[Place, Any]) -> dict[Place, Any]:
        return dict(zip(work, self.run([Job(place, one) for place, one in work.items()]))) if work else {}

    def one(self, place: Place, work: Any) -> Any:
        result = self.run([Job(place, work)])[0]
        if isinstance(result, JobFailure):
            raise result.failure(place)
        return result

    async def _round(self, jobs: Sequence[Job], hold: threading.Event | None) -> list[Any]:
        # A server may have closed a connection since the last round, which only the running loop can notice.
        await asyncio.sleep(0.001)
        for key, opening in list(self._connections.items()):
            if opening.done() and (opening.exception() or not opening.result().is_open):
                del self._connections[key]
        tracker = canaries.CanaryTracker(sum(isinstance(job.work, canaries.Canaries) for job in jobs), hold)
        if lost := await self._renew_leases():
            return [lost] * len(jobs)
        work = asyncio.gather(*(self._do(job, tracker) for job in jobs))
        while self.leases and not work.done():
            await asyncio.wait([work], timeout=_RENEWAL_SECONDS)
            if not work.done() and (lost := await self._renew_leases()):
                work.cancel()
                await asyncio.gather(work, return_exceptions=True)
                return [lost] * len(jobs)
        return list(await work)

    async def _renew_leases(self) -> JobFailure | None:
        """Renew the leases that are due, and return a failure if another run has taken a lease.

        A site that does not answer fails only its own jobs.
        """

        async def renew(place: Place, lease: Lease) -> JobFailure | None:
            try:
                await leasing.renew(await self._connection(place), lease)
            except Failure as failure:
                if failure.fields.get("cause") == leasing.LEASE_LOST:
                    return JobFailure.of(failure)
            self._renewed_at[lease] = time.monotonic()
            return None

        fresh_since = time.monotonic() - _RENEWAL_SECONDS
        due = [
            renew(place, lease)
            for place, lease in self.leases
            if self._renewed_at.get(lease, fresh_since) <= fresh_since and not self.runs_on_host(place.site)
        ]
        return next(filter(None, await asyncio.gather(*due)), None)

    async def _do(self, job: Job, tracker: canaries.CanaryTracker) -> Any:
        is_canary = isinstance(job.work, canaries.Canaries)
        try:
            connection = await self._connection(job.place, job.cluster)
        except Failure as failure:
            if is_canary:
                tracker.ready += 1
            return JobFailure.of(failure)
        try:
            if is_canary:
                return await canaries.exchange(connection, job.work, tracker)
            return await HANDLERS[type(job.work)](connection, job.work)
        except Failure as failure:
            return JobFailure.of(failure)

    async def _connection(self, place: Place, cluster: str = "") -> Connection:
        key = (place, cluster)
        if key not in self._connections:
            self._connections[key] = asyncio.ensure_future(self._open(place, cluster))
        return await asyncio.shield(self._connections[key])

    async def _open(self, place: Place, cluster: str) -> Connection:
        connection = Connection(self.endpoint_of(place), self.say)
        await connection.open(cluster)
        return connection

    async def _close(self) -> None:
        opened = [one.result() for one in self._connections.values() if one.done() and not one.exception()]
        await asyncio.gather(*(connection.close() for connection in opened))
        leftovers = asyncio.all_tasks() - {asyncio.current_task()}
        for task in leftovers:
            task.cancel()
        await asyncio.gather(*leftovers, return_exceptions=True)


def _allow_many_sockets() -> None:
    """Raise the limit on open files. A fleet takes two connections for each edge, and the usual limit is 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 10_240 if hard == resource.RLIM_INFINITY else min(hard, 10_240)
    if 0 <= soft < wanted:
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
