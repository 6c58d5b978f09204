"""The rebalance playbook's work: even out each cluster of the run, and say what has moved."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ...module_utils._ansible.results import Result, published
from ...module_utils._client.dispatch import Dispatcher
from ...module_utils._core.base import units
from ...module_utils._core.base.errors import Failure
from ...module_utils._core.cluster import balance
from ...module_utils._core.cluster.balance import Move
from ...module_utils._core.cluster.roster import Roster
from ...module_utils._core.cluster.state import SiteState
from ...module_utils._core.nats.schema import JSON
from ...module_utils._core.reports.as_text import aligned
from ...module_utils._workflows import rebalance as workflow
from ...module_utils._workflows.leases import Leases
from ...module_utils._workflows.replica_moves import Cluster
from ...module_utils._workflows.way_back import WayBack
from .._cluster_roster import patience_at, places_of, roster_of
from .._roster import with_found_accounts
from .._run import Run


def rebalance(run: Run, dispatcher: Dispatcher) -> Result:
    inputs = with_found_accounts(run.inputs, dispatcher)
    if inputs.unknown_patterns and not inputs.writable_sites:
        raise Failure("\n".join(inputs.unknown_patterns.values()))
    lines: list[str] = []
    warnings: list[str] = []
    failures: list[str] = []
    entries: list[JSON] = []
    way_back = WayBack(inputs.topology, dispatcher, None)
    for site in (inputs.topology.sites[name] for name in sorted(inputs.writable_sites)):
        # Someone else's cluster is theirs to arrange.
        if len(site.hosts) < 2:
            continue
        moves: list[Move] = []
        roster = roster_of(inputs, site, places_of(inputs, site, dispatcher))
        try:
            if site.system not in dispatcher.endpoints:
                raise Failure(f"{site.name}: a rebalance takes a login. List nats_credentials.accounts.{site.system}.")
            cluster = Cluster(roster, dispatcher, way_back, patience_at(inputs, site))
            state = _even_out(run, cluster, moves, warnings)
            closing = [f"{site.name}{' now' if run.check_mode else ''}: {_spread(state)}."]
        except Failure as failure:
            failures.append(str(failure))
            closing = []
        entries += [_entry(roster, move) for move in moves]
        lines += [*aligned(list(_rows(roster, moves))), *closing]
    count = f"{len(entries)} move{'' if len(entries) == 1 else 's'}" if entries else "no moves"
    return {
        "changed": bool(entries),
        "lines": [*lines, f"{'Plan' if run.check_mode else 'Done'}: {count}."],
        "warnings": list(dict.fromkeys(warnings)),
        "failure": "\n".join(failures),
        **published("nats_rebalance", entries),
    }


def _even_out(run: Run, cluster: Cluster, moves: list[Move], warnings: list[str]) -> SiteState:
    state = cluster.survey()
    if run.check_mode:
        moves += workflow.forecast(cluster, state)
        warnings += balance.left_uneven(cluster.roster, balance.after(state, moves))
        return state
    with Leases(cluster.dispatcher, run.inputs.verify_timeout) as leases:
        state = workflow.rebalance(cluster, leases, state, moves)
    warnings += [*leases.warnings, *balance.left_uneven(cluster.roster, state)]
    return state


def _entry(roster: Roster, move: Move) -> JSON:
    kind = "leader" if move.is_of_leader else "replica"
    return {"stream": roster.label(move.stream), "kind": kind, "from": move.source, "to": move.target}


def _rows(roster: Roster, moves: Sequence[Move]) -> Iterator[tuple[str, ...]]:
    for move in moves:
        entry = _entry(roster, move)
        size = "" if move.is_of_leader else units.rounded_size_text(move.stream.size)
        yield f"~ {entry['kind']}", entry["stream"], f"{move.source} -> {move.target}", size


def _spread(state: SiteState) -> str:
    counts = balance.spread(state).items()
    return ", ".join(f"{node} holds {replicas} and leads {leaders}" for node, (replicas, leaders) in counts)
