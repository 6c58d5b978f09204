"""Change the members of each cluster, and ask the hosts for their part in that, one step at a time."""

from __future__ import annotations

from dataclasses import replace

from ...module_utils._ansible.results import Result
from ...module_utils._client.dispatch import Dispatcher, JobFailure
from ...module_utils._core.base.errors import Failure
from ...module_utils._core.cluster import membership
from ...module_utils._core.cluster.membership import Change
from ...module_utils._core.cluster.roster import Leaver, Roster
from ...module_utils._core.deploy import order
from ...module_utils._core.deploy.messages import RetiredServer
from ...module_utils._workflows.leases import Leases, identify_run
from ...module_utils._workflows.members import PURPOSE, Stretch, await_hosts_work, change_members
from ...module_utils._workflows.replica_moves import Cluster
from ...module_utils._workflows.way_back import WayBack
from .._cluster_roster import patience_at
from .._host_record import read_host
from .._ledger import JETSTREAM
from .._roster import with_found_accounts
from .._run import Run
from .survey import MEMBERS, MemberChange, leaver_on


def change(run: Run, dispatcher: Dispatcher) -> Result:
    """Work on one cluster after the other, until all are done or one needs its hosts."""
    for step in order.FOR_MEMBERS:
        run.set_due(step, ())
    # From here on, each request has to find out for itself whether a stream is there.
    run.inputs = replace(run.inputs, lost={})
    dispatcher.endpoints = {place: replace(endpoint, lost=()) for place, endpoint in dispatcher.endpoints.items()}
    with_found_accounts(run.inputs, dispatcher)
    way_back = WayBack(run.inputs.topology, dispatcher, run.inputs.save_in)
    warnings: list[str] = []
    is_changed = False
    while run.member_changes:
        current, *later = run.member_changes
        identity = current.identity or dispatcher.once(identify_run)
        stretch = Stretch()
        patience = patience_at(run.inputs, current.roster.site)
        cluster = Cluster(current.roster, dispatcher, way_back, patience, run.ledger.hold_to_approval)
        try:
            with Leases(dispatcher, run.inputs.verify_timeout, identity) as leases:
                cluster = _after_the_hosts(run, cluster, leases, current.last_stretch)
                change_members(cluster, leases, stretch)
                if stretch.needs_hosts:
                    leases.keep()
        finally:
            _note(run, cluster.roster, stretch)
        warnings += leases.warnings
        is_changed |= bool(stretch.removed)
        if stretch.needs_hosts:
            run.member_changes = (MemberChange(cluster.roster, stretch, identity), *later)
            run.set_due(stretch.needs_hosts.kind, stretch.needs_hosts.hosts)
            break
        run.member_changes = tuple(later)
    return {"changed": is_changed, "warnings": [*warnings, *way_back.warnings]}


def _after_the_hosts(run: Run, cluster: Cluster, leases: Leases, last: Stretch | None) -> Cluster:
    """Take in what the hosts have done since the last task, and wait for the cluster to notice it."""
    roster = cluster.roster
    if not (last and last.needs_hosts):
        cleared = tuple(starter for starter in roster.starters if read_host(starter.host).clearance)
        return replace(cluster, roster=replace(roster, starters=cleared))
    asked = last.needs_hosts
    if last.lease:
        leases.take([last.lease], PURPOSE)
    starters = tuple(starter for starter in roster.starters if starter.host not in asked.hosts)
    leavers = tuple(_as_it_is_now(run, leaver, asked) for leaver in roster.leavers)
    cluster = replace(cluster, roster=replace(roster, starters=starters, leavers=leavers))
    await_hosts_work(cluster, asked, last.answering)
    if asked.kind != membership.CLOSE:
        _note_planned(run, roster, "join" if asked.kind == membership.JOIN else "disable", [asked.node])
    return cluster


def _as_it_is_now(run: Run, leaver: Leaver, asked: Change) -> Leaver:
    if leaver.host not in asked.hosts:
        return leaver
    found = read_host(leaver.host).outcome
    if not isinstance(found, RetiredServer):
        said = found.message if isinstance(found, JobFailure) else "it took no part in that step."
        raise Failure(f"{leaver.host}: {said} It is still a member. Run this again.")
    now = leaver_on(leaver.name, leaver.host, found, run.inputs.retired_hosts[leaver.host].service)
    if asked.kind == membership.STOP and (not now.is_barred or (now.is_running and now.can_stop)):
        raise Failure(f"{leaver.host}: its server could not be stopped. Stop it, and run this again.")
    # Once is enough, even if the cluster is slow to show the new tag.
    return replace(now, can_reload=False)


def _note(run: Run, roster: Roster, stretch: Stretch) -> None:
    run.ledger.note(MEMBERS, stretch.given_up)
    run.ledger.note(JETSTREAM, stretch.lowered)
    run.lowered_streams += tuple(stretch.lowered)
    _note_planned(run, roster, "leave", stretch.removed)


def _note_planned(run: Run, roster: Roster, action: str, nodes: list[str]) -> None:
    """Note as done the plan's own entries, which say what a node held before it was drained."""
    addresses = {f"{roster.site.name}/{node}" for node in nodes}
    done = [change for change in run.planned_members if change.action == action and change.address in addresses]
    run.ledger.note(MEMBERS, done)
