"""Bring a whole topology to its declared state: read every account, plan, probe new links, and carry the plan out."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from .._client.dispatch import Dispatcher, JobFailure
from .._client.read_account import OVERTAKEN
from .._core.base.errors import Failure, Problems, listing
from .._core.base.units import SECOND
from .._core.cluster import lowering
from .._core.deploy.plan import PlanEntry, net_changes
from .._core.grants import version_checks
from .._core.grants.flags import ServerVersion
from .._core.jetstream.snapshot import AccountSnapshot
from .._core.nats import versions
from .._core.planning import holds, leasing
from .._core.planning.bucket_copies import BucketCopies
from .._core.planning.described import describe as describe_round
from .._core.planning.plan import JetStreamEdit, JetStreamPlan
from .._core.planning.topology_planner import TopologyPlanner, queries_to_plan
from .._core.recovery import switching
from .._core.topology.model import Topology
from .._core.topology.objects import Address, Place
from .._core.verify.diagnosis import describe, describe_disconnection, describe_silence
from .._core.verify.evidence import Thresholds
from .drain import drain
from .failover import fail_over
from .leases import Leases
from .probe import RouteProber
from .recreating import carry_out_with_way_back
from .retirement import has_retired_end, retire_links
from .standings import find_standings
from .switch_run import Switched, SwitchRun
from .way_back import WayBack

# A repair and a hand-over take two rounds each, and a drain or another run that comes between takes one.
_MOST_ROUNDS = 12


@dataclass
class Converged:
    """What a run has changed, and what it has to tell the user."""

    # The changes of all rounds to streams and consumers, and their net effect in the user's words.
    changes: list[JetStreamEdit] = field(default_factory=list)
    described: list[PlanEntry] = field(default_factory=list)
    has_switched: bool = False
    warnings: list[str] = field(default_factory=list)
    offline: dict[str, str] = field(default_factory=dict)
    # What the run had to leave broken, each with advice on how to go on.
    unfinished: list[str] = field(default_factory=list)
    # The restores that are unfinished. They fail a deploy even if it verifies nothing.
    unfinished_restores: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Earlier:
    """What the server role of the same run has found or done.

    In check mode, `forecast` stands in for the accounts that the server role would have changed. `have_run` holds the
    origin and the copy of each link that the servers' configs had recorded.
    """

    forecast: Mapping[Place, AccountSnapshot] = field(default_factory=dict)
    have_run: Collection[tuple[Address, Address]] = ()
    has_drained_retired: bool = False
    # The sites that SSH did not reach. Their servers may still run, and then a former primary has to be fenced.
    unseen: Collection[str] = ()
    # The changes to streams that were made for nodes to leave.
    described: Sequence[PlanEntry] = ()
    # By site, the servers that may keep a replica. A site whose servers' names are not known is left out.
    servers: Mapping[str, Collection[str]] = field(default_factory=dict)


def read_accounts(
    topology: Topology, dispatcher: Dispatcher, sites: Collection[str], prune: bool
) -> tuple[dict[Place, AccountSnapshot], dict[Place, JobFailure], set[Place]]:
    """Read the accounts of these sites for a plan.

    Returns the snapshots of the accounts that answered, the failures of those that did not, and the accounts for which
    there is no login.
    """
    queries = queries_to_plan(topology, prune)
    without_login = {place for place in queries if place.site in sites and place not in dispatcher.endpoints}
    asked = {place: query for place, query in queries.items() if place.site in sites and place in dispatcher.endpoints}
    answers = dispatcher.each(asked)
    live = {place: answer for place, answer in answers.items() if isinstance(answer, AccountSnapshot)}
    failures = {place: answer for place, answer in answers.items() if place not in live}
    return live, failures, without_login


def converge(
    topology: Topology,
    dispatcher: Dispatcher,
    writable: Collection[str],
    readable: Collection[str],
    prune: bool,
    check_mode: bool,
    earlier: Earlier | None = None,
    drain_timeout: int = Thresholds.timeout,
    review: Callable[[list[PlanEntry]], None] | None = None,
    save_in: str | None = None,
) -> Converged:
    """Fail over, retire links, and then plan and apply changes in rounds until the topology is as declared.

    `review` is called in each round with the run's net changes, that round's included, before the round is refused or
    carried out. A stream that is deleted to be replaced is first saved under `save_in`.
    """
    scope = _Scope(topology, writable, readable, prune, check_mode, earlier or Earlier(), drain_timeout)
    way_back = WayBack(topology, dispatcher, save_in)
    return _Run(scope, dispatcher, review or (lambda _changes: None), way_back).converge()


@dataclass(frozen=True)
class _Scope:
    topology: Topology
    writable: Collection[str]
    readable: Collection[str]
    prune: bool
    check_mode: bool
    earlier: Earlier
    timeout: int

    @property
    def drain_timeout(self) -> int | None:
        return None if self.check_mode else self.timeout


class _Run:
    def __init__(
        self, scope: _Scope, dispatcher: Dispatcher, review: Callable[[list[PlanEntry]], None], way_back: WayBack
    ) -> None:
        self._scope = scope
        self._dispatcher = dispatcher
        self._review = review
        self._way_back = way_back
        self._result = Converged(described=list(scope.earlier.described))
        self._switched = Switched()
        self._has_drained = False

    def converge(self) -> Converged:
        scope = self._scope
        result = self._result
        self._fail_over()
        if not scope.earlier.has_drained_retired:
            retired = retire_links(scope.topology, self._dispatcher, scope.writable, scope.drain_timeout)
            result.described += retired.changes
            result.warnings += retired.warnings
        self._plan_in_rounds()
        if self._switched.has_refused_tail and result.changes and not scope.check_mode:
            # The plan may have lifted the limit under which the new primary refused the old primary's last messages.
            self._fail_over()
            self._plan_in_rounds()
        result.warnings = list(dict.fromkeys([*result.warnings, *self._way_back.warnings]))
        return result

    def _fail_over(self) -> None:
        scope = self._scope
        result = self._result
        sites = {*scope.writable, *scope.earlier.unseen}
        before = result.described

        def review(changes: list[PlanEntry]) -> None:
            self._review(net_changes([*before, *changes]) if before else changes)

        with Leases(self._dispatcher, scope.timeout) as leases:
            run = SwitchRun(scope.topology, self._dispatcher, sites, scope.timeout, leases, self._way_back, review)
            fail_over(run, scope.check_mode)
        self._switched = run.result
        result.described = [*before, *run.result.changes]
        result.warnings += [*run.result.warnings, *leases.warnings]
        result.has_switched |= bool(run.result.changes)

    def _plan_in_rounds(self) -> None:
        """Run rounds until one leaves nothing to do or to wait for, or until the time to wait is up."""
        with Leases(self._dispatcher, self._scope.timeout) as leases:
            rounds = 0
            deadline = self._dispatcher.once(time.monotonic) + self._scope.timeout / SECOND
            while True:
                plan = self._round(leases)
                if not plan:
                    rounds += 1
                    if rounds >= _MOST_ROUNDS:
                        advice = "Run this again, while no other run changes them."
                        raise Failure(f"the links did not come to rest. {advice}", changed=True)
                    continue
                if not plan.waits_for or self._scope.check_mode:
                    break
                if self._dispatcher.once(time.monotonic) >= deadline:
                    self._result.unfinished += [f"{waiting} Run this again then." for waiting in plan.waits_for]
                    break
                self._dispatcher.once(partial(time.sleep, 0.5))
        self._result.warnings += leases.warnings

    def _round(self, leases: Leases) -> JetStreamPlan | None:
        """Read the accounts, make a plan, and carry it out.

        Returns the plan, or None if another round has to follow at once.
        """
        scope = self._scope
        result = self._result
        dispatcher = self._dispatcher
        topology = scope.topology
        live, make_planner = self._survey()
        planner = make_planner()
        lowering.check(topology, live, scope.earlier.servers, planner.plan.problems)
        described = _described(topology, live, planner, result, self._switched.streams)
        if not scope.check_mode and self._take_leases(leases, planner.plan, live):
            return None
        self._review(described)
        planner.plan.problems.raise_any()
        if not scope.earlier.forecast:
            held = _probe(topology, planner, live, dispatcher, result)
            if held:
                planner = make_planner(held=held)
                described = _described(topology, live, planner, result, self._switched.streams)
        if not self._has_drained:
            self._has_drained = True
            leaving = [link for link in planner.leaving if not has_retired_end(topology, link)]
            result.warnings += drain(topology, leaving, dispatcher, scope.drain_timeout)
            if leaving and not scope.check_mode:
                # The wait may have been long, so the plan is made anew.
                return None
        plan = planner.plan
        result.warnings += [*plan.warnings, *BucketCopies(topology, live).warnings()]
        result.unfinished = [*self._switched.unfinished, *planner.continuity.unfinished.values()]
        restores = holds.unfinished_restores(topology, live)
        result.unfinished_restores = [text for address, text in restores.items() if address.site in scope.writable]
        is_done = scope.check_mode or (self._try_to_carry_out(plan) and not plan.needs_another_round)
        result.changes += plan.changes
        result.described = described
        return plan if is_done else None

    def _survey(self) -> tuple[dict[Place, AccountSnapshot], Callable[..., TopologyPlanner]]:
        """Read the accounts as they are now. Return their snapshots, and a function that makes a planner from them."""
        scope = self._scope
        topology = scope.topology
        writable = scope.writable
        live, failures, without_login = read_accounts(topology, self._dispatcher, scope.readable, scope.prune)
        answering = dict(live)
        for place, expected in scope.earlier.forecast.items():
            live[place] = replace(live.get(place, expected), version=expected.version, clustered=expected.clustered)
        silent = {place: failure for place, failure in failures.items() if place not in live}
        self._result.offline = _excuse_offline_edges(topology, silent, writable)
        _check_sites(topology, live, without_login)
        unknown = live.keys() - answering.keys()
        standings = find_standings(topology, live, self._dispatcher)
        # In check mode, nothing is known of the streams of a server that has yet to be started.
        have_run = [ends for ends in scope.earlier.have_run if ends[0].place not in unknown]
        return live, partial(
            TopologyPlanner,
            topology,
            live,
            writable,
            without_login,
            scope.prune,
            standings=standings,
            have_run=have_run,
        )

    def _take_leases(self, leases: Leases, plan: JetStreamPlan, live: Mapping[Place, AccountSnapshot]) -> bool:
        """Take the leases that the plan needs, and fail if another run has switched a primary meanwhile.

        Returns True if the streams have to be read again, now that no other run can be working on them.
        """
        topology = self._scope.topology
        needed = leasing.streams_to_lease(topology, plan, live, self._scope.writable)
        if not plan.problems.errors and leases.take(needed, "a deploy", leasing.new_streams(plan, live)):
            return True
        for address in needed:
            if leasing.has_nothing_unfinished(live[address.place], address.name):
                leases.finish(address)
        for link in switching.switched_by_others(topology, live):
            if not self._switched.unfinished:
                raise Failure(
                    f"{link.path}: another run has switched this link to another primary while this run was under "
                    "way. Find out which primary is meant, and run this again."
                )
        return False

    def _try_to_carry_out(self, plan: JetStreamPlan) -> bool:
        """Carry out the plan. Return False if another run has changed a copy's sources since the plan was made."""
        if plan.waits_first:
            seconds = plan.waits_first / SECOND
            self._dispatcher.say(f"Waiting {seconds:.0f} s, until each source has noticed that its origin is gone.")
            self._dispatcher.once(partial(time.sleep, seconds))
        try:
            carry_out_with_way_back(plan, self._dispatcher, self._way_back)
        except Failure as failure:
            if failure.fields.get("cause") != OVERTAKEN:
                raise
            return False
        return True


def _described(
    topology: Topology,
    live: Mapping[Place, AccountSnapshot],
    planner: TopologyPlanner,
    so_far: Converged,
    switched: Collection[str],
) -> list[PlanEntry]:
    """Describe the run's net changes for the user, with those of this round included.

    Changes that only finish a failover at the `switched` streams are left out. The failover's own entries cover them.
    """
    changes = [
        change
        for change in describe_round(topology, live, planner.plan, planner.relinking.recopied)
        if not (change.action in ("mark", "repair", "create") and {change.origin, change.copy} & {*switched})
        if not (change.action in ("mark", "create") and change.address in switched)
    ]
    return net_changes([*so_far.described, *changes])


def _excuse_offline_edges(
    topology: Topology, failures: Mapping[Place, JobFailure], writable: Collection[str]
) -> dict[str, str]:
    """Return the sites that are offline and are allowed to be, each with the reason.

    Any other failure at a hub or at a writable site stops the run before it writes.
    """
    offline = {}
    problems = Problems()
    for place, failure in failures.items():
        site = topology.sites[place.site]
        if failure.offline and topology.may_be_offline(site.name):
            offline[site.name] = failure.message
        elif site.name in writable or site.is_hub:
            problems.add(site.name if failure.offline else str(place), failure.message)
    problems.raise_any()
    return offline


def _check_sites(topology: Topology, live: Mapping[Place, AccountSnapshot], without_login: Collection[Place]) -> None:
    """Fail if a server is too old for the topology, or if a managed stream or a consumer has no login.

    The server role checks versions too. But this code also runs without that role, and against other people's sites.
    """
    problems = Problems()
    running = {place.site: state.version for place, state in live.items()}
    nodes = {
        name: (ServerVersion(f"site {name}", running.get(name, site.version)),) for name, site in topology.sites.items()
    }
    version_checks.check(topology, nodes, problems)
    written = [(stream.address.place, stream.path) for stream in topology.streams.values() if stream.managed]
    written += [(consumer.stream.place, consumer.path) for consumer in topology.consumers]
    for place, path in written:
        if place in without_login:
            problems.add(
                path, f"there is no login for {place}. Add one to nats_credentials.accounts, or use managed: false."
            )
    problems.raise_any()


def _probe(
    topology: Topology,
    planner: TopologyPlanner,
    live: Mapping[Place, AccountSnapshot],
    dispatcher: Dispatcher,
    result: Converged,
) -> set[tuple[Address, Address]]:
    """Probe the links that are about to start, and return those that have to wait for a disconnected leaf.

    A missing grant fails the run now, because a source that starts without its grant backs off for minutes.
    """
    links = planner.relinking.attached + planner.relinking.paused
    if not links:
        return set()
    problems = Problems()
    held = set()
    prober = RouteProber(topology, live, dispatcher)
    for link, probed in zip(links, prober.probe([(link.wiring, link.source) for link in links])):
        reader = live[link.copy.place].version
        if reader < versions.READS_V2 and prober.sends_v2(link.origin.site):
            problems.add(
                link.path,
                f"site {link.origin.site} runs with {versions.ACK_FC_FLAG}, and site {link.copy.site} runs {reader}, "
                "which would lose its messages. Turn the flag off, or upgrade the copy's site to 2.14.",
            )
        elif probed.disconnected:
            held.add((link.origin, link.copy))
            result.warnings.append(f"{link.path} waits. {describe_disconnection(probed)}")
        elif probed.wrong_domain:
            advice = "Set the site's domain, or run deploy. If its host was renamed, set nats_site_name."
            problems.add(link.path, f"{probed.wrong_domain} {advice}")
        elif needed := [describe(grant) for grant in probed.missing if grant.needed]:
            problems.add(
                link.path, f"{listing(needed)}. Run deploy, or add what the render playbook writes and reload."
            )
        elif probed.silent:
            result.warnings.append(f"{link.path} is attached unproved. {describe_silence(probed)}")
    problems.raise_any()
    return held
