"""Judge a site's nodes and replicas for the report: who is missing or stray, and how many more nodes may stop."""

from __future__ import annotations

from collections.abc import Iterator

from ..base.errors import listing
from ..nats.schema import JSON
from ..topology.objects import Address
from .roster import Roster
from .state import Group, SiteState, majority

NO_QUORUM = "no_quorum"


def site_entry(roster: Roster, state: SiteState, fails_if_degraded: bool) -> JSON:
    """Make a site's entry in the report. A site without a majority fails whatever `fails_if_degraded` says."""
    missing = missing_nodes(roster, state)
    strays = [*roster.strays(state), *roster.leaving(state)]
    short = list(_under_replicated(roster, state))
    faults = [*member_warnings(roster, state), *_replica_warnings(short)]
    is_ok = state.has_quorum and not (faults and fails_if_degraded)
    return {
        "name": roster.site.name,
        "ok": is_ok,
        "cause": "" if state.has_quorum else NO_QUORUM,
        "reason": " ".join(faults) if state.has_quorum else no_quorum(roster, state),
        "nodes": [
            *({"name": node.name, "up": True, "version": str(node.version)} for node in state.nodes.values()),
            *({"name": name, "up": False, "version": None} for name in missing),
        ],
        "strays": sorted(map(roster.name_of, strays)),
        "replicated": [roster.label(stream) for stream in state.streams if stream.replicas > 1],
        "under_replicated": short,
        "can_lose": can_lose(state),
        "warnings": faults if is_ok else [],
    }


def missing_nodes(roster: Roster, state: SiteState) -> list[str]:
    """Name the members and the declared nodes that have not answered."""
    declared = roster.declared if state.is_clustered and roster.declared else ()
    return sorted({*map(roster.name_of, state.down), *declared} - state.nodes.keys())


def can_lose(state: SiteState) -> int:
    """Count how many more nodes may stop, whichever they are, before the site or a replicated stream does."""
    if not state.leader:
        return 0
    spare = [len(state.members) - len(state.down) - majority(len(state.members))]
    for stream in state.streams:
        if stream.replicas > 1:
            spare.append(len(stream.working_nodes) - majority(len(stream.peers)))
    return max(min(spare), 0)


def stray_warnings(roster: Roster, state: SiteState) -> Iterator[str]:
    site = roster.site
    for member in roster.strays(state):
        name = member.name
        who = f"A node that is known only by its peer id, {name}," if name == member.id else name
        yield (
            f"{who} is a member of {site.name} that the topology lacks"
            f"{'' if name in state.nodes else ', and it is down'}. It keeps its vote and its replicas. To remove it, "
            f"add it to {site.path}.retired and deploy. To keep it, add it to the site's hosts."
        )


def member_warnings(roster: Roster, state: SiteState) -> Iterator[str]:
    site = roster.site
    yield from stray_warnings(roster, state)
    for member in roster.leaving(state):
        yield f"{roster.name_of(member)} is retired, and still a member of {site.name}. Run deploy to remove it."
    others = set(map(roster.name_of, (*roster.strays(state), *roster.leaving(state))))
    for name in (name for name in missing_nodes(roster, state) if name not in others):
        if state.member(name):
            way = "Bring it back" if site.servers else f"Bring it back, or add it to {site.path}.retired and deploy"
            yield f"{name} is down, or its JetStream is off. {way}."
        else:
            yield (
                f"{name} is declared, and is no member of {site.name}. Run deploy. If that server runs, read its log, "
                "and restart it."
            )
    retired = {leaver.name for leaver in roster.leavers}
    for name in state.left_out:
        if name not in retired and (roster.declared is None or name in roster.declared):
            yield (
                f"{name} runs, and is no member of {site.name}, so it has no vote and can hold no replica. Restart "
                "that server. nats-server 2.10 can leave a node out when a cluster first starts."
            )


def no_quorum(roster: Roster, state: SiteState) -> str:
    """Explain a cluster without a meta leader, which answers error 10008."""
    site = roster.site
    missing = missing_nodes(roster, state)
    needed = majority(state.size)
    if len(state.nodes) >= needed:
        return (
            f"{site.name} has no meta leader, although {len(state.nodes)} of its {state.size} nodes answer. Check that "
            "all of them can reach each other, and that no store is full."
        )
    unnamed = state.size - len(state.nodes) - len(missing)
    absent = [*missing, *([f"{unnamed} that the topology does not name"] if unnamed > 0 else [])]
    return (
        f"{site.name} has no quorum: {len(state.nodes)} of its {state.size} nodes answer, and it takes {needed}. "
        f"Missing: {listing(absent, 8)}. Start {needed - len(state.nodes)} of them again. If their disks are gone, "
        "deploy all of them empty under the same names. Nodes can be retired only once the quorum is back."
    )


def account_without_quorum(roster: Roster, state: SiteState, end: Address) -> str:
    """Explain an account that cannot be read because one of its streams is on nodes that are down.

    `end` is the stream to name if several are. The text is empty if none is.
    """
    stuck = [
        one
        for one in _under_replicated(roster, state)
        if one["stream"].startswith(f"{end.place}/") and one["replicas"] - one["missing"] < majority(one["replicas"])
    ]
    if not (stuck and state.down):
        return ""
    one = next((one for one in stuck if one["stream"] == str(end)), stuck[0])
    return (
        f"{_name(one)} has {one['replicas'] - one['missing']} of its {one['replicas']} replicas, since "
        f"{listing(map(roster.name_of, state.down))} is down. Bring that node back. If it is gone for good, add it to "
        f"{roster.site.path}.retired and deploy."
    )


def _under_replicated(roster: Roster, state: SiteState) -> Iterator[JSON]:
    for group in state.groups:
        if group.missing_replicas:
            yield _shortage(roster, group, len(group.working_nodes) + group.missing_replicas, group.missing_replicas)
    # With a node down, a declared stream that no other node has is most likely on that one.
    held = {roster.address_of(stream) for stream in state.streams}
    for address, declared in roster.topology.streams.items() if state.down else ():
        if address.site == roster.site.name and not declared.absent and address not in held:
            replicas = declared.config.get("num_replicas") or 1
            yield {"stream": str(address), "consumer": "", "replicas": replicas, "missing": replicas}


def _shortage(roster: Roster, group: Group, replicas: int, missing: int) -> JSON:
    stream = str(roster.address_of(group))
    return {"stream": stream, "consumer": group.consumer, "replicas": replicas, "missing": missing}


def _replica_warnings(short: list[JSON]) -> Iterator[str]:
    """A consumer is named only if its stream is not."""
    streams = {one["stream"] for one in short if not one["consumer"]}
    names = [
        f"{_name(one)} (lacks {one['missing']} of {one['replicas']})"
        for one in short
        if not one["consumer"] or one["stream"] not in streams
    ]
    if names:
        yield f"Replicas are missing: {listing(names)}."


def _name(shortage: JSON) -> str:
    return "/".join(filter(None, (shortage["stream"], shortage["consumer"])))
