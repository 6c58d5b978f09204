"""The cleanup playbook's work."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from functools import partial

from ...module_utils._ansible.changes import summary
from ...module_utils._ansible.results import Result, published
from ...module_utils._client.dispatch import Dispatcher
from ...module_utils._core.base.errors import Problems
from ...module_utils._core.jetstream.snapshot import AccountSnapshot
from ...module_utils._core.planning import orphaned_chunks
from ...module_utils._core.planning.orphans import Claim, Suspect, removal, suspects
from ...module_utils._core.topology.objects import Place
from ...module_utils._workflows.converge import read_accounts
from ...module_utils._workflows.orphaned_chunks import ChunkSearch
from ...module_utils._workflows.run_plan import carry_out
from .._inputs import Inputs
from .._roster import whole_estate
from .._run import Run


def cleanup(run: Run, dispatcher: Dispatcher) -> Result:
    """List orphaned durables and chunks, and delete them on request."""
    inputs = whole_estate(run, dispatcher)
    check_mode = run.check_mode
    topology = inputs.topology
    live, failures, _without_login = read_accounts(topology, dispatcher, inputs.readable_sites, prune=True)
    problems = Problems()
    for place, failure in failures.items():
        if not failure.offline or not topology.may_be_offline(place.site):
            problems.add(str(place), failure.message)
    problems.raise_any()
    found = _judge_durables(inputs, live)
    orphans = [suspect for suspect in found if suspect.is_orphan]
    deletes = inputs.options.get("nats_cleanup_delete", False)
    plan = removal(orphans if deletes else [])
    if not check_mode:
        carry_out(plan, dispatcher)
    fate = "orphan" if check_mode or not deletes else "deleted"
    lines = [
        f"{fate if durable.is_orphan else 'kept':7}  {durable.stream}/{durable.name} holds back "
        f"{durable.held_back} messages. {durable.reason}"
        for durable in found
    ]
    search = _search_for_chunks(inputs, dispatcher, live, purges=fate == "deleted")
    chunks = [one for one in search.found if not one.obstacle]
    lines = [*(lines or ["Every sourcing durable is in use."]), *_chunk_lines(search, fate)]
    if (orphans or chunks) and not deletes:
        lines.append("Pass -e nats_cleanup_delete=true to delete the orphans.")
    stats = {
        "orphans": [orphan.as_report() for orphan in orphans],
        "chunks": [one.as_report() for one in chunks],
        "deleted": fate == "deleted",
    }
    return {
        **summary([*plan.changes, *orphaned_chunks.removal(chunks if deletes else []).changes]),
        "lines": lines,
        "warnings": [f"{place} was not asked: {failure.message}" for place, failure in failures.items()],
        **published("nats_cleanup", stats),
    }


def _judge_durables(inputs: Inputs, live: Mapping[Place, AccountSnapshot]) -> list[Suspect]:
    """Say of each sourcing durable that this run may delete whether its copy is gone."""
    wanted = {(link.origin, link.wiring.consumer) for link in inputs.topology.links if not link.absent}
    found = []
    for place in sorted(place for place in live if place.site in inputs.writable_sites):
        for suspect in suspects(place, live[place], partial(_account_of_copy, live, place)):
            if (suspect.stream, suspect.name) in wanted:
                suspect = replace(suspect, is_orphan=False, reason="Its link is still in the topology.")
            found.append(suspect)
    return found


def _account_of_copy(live: Mapping[Place, AccountSnapshot], origin: Place, claim: Claim) -> AccountSnapshot | None:
    """Find the account in which a durable at `origin` says that its copy is."""
    if claim.site:
        site = claim.site
    elif claim.domain:
        site = {state.domain: place.site for place, state in live.items()}.get(claim.domain, "")
    else:
        # Only a server without a domain names none, and then it can only be this one or an unknown leaf.
        site = "" if live[origin].domain else origin.site
    return live.get(Place(site, claim.account))


def _search_for_chunks(inputs: Inputs, dispatcher: Dispatcher, live: Collection[Place], purges: bool) -> ChunkSearch:
    """Search the copies that answered and that this run may change."""
    links = inputs.topology.present_links
    writable = [link for link in links if link.copy.place in live and link.copy.site in inputs.writable_sites]
    search = ChunkSearch(inputs.topology, dispatcher)
    search.run({(link.origin, link.copy) for link in writable}, purges)
    return search


def _chunk_lines(search: ChunkSearch, fate: str) -> Iterator[str]:
    name_of = search.topology.name_of
    for one in search.found:
        state = "kept" if one.obstacle else fate
        yield f"{state:7}  {name_of(one.link.copy)}: {one}, {name_of(one.link.origin)}. {one.obstacle}".rstrip()
    for (_origin, copy), said in search.unproved.items():
        yield f"{'kept':7}  {name_of(copy)}: {said}"
    for (_origin, copy), reason in search.unchecked.items():
        yield f"{'kept':7}  {name_of(copy)} was not searched for orphaned chunks. {reason}"
