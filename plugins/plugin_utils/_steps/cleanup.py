"""The cleanup playbook's work."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace

from ...module_utils._ansible.changes import summary
from ...module_utils._ansible.results import Result, published
from ...module_utils._client.dispatch import Dispatcher
from ...module_utils._core.base.errors import Problems
from ...module_utils._core.jetstream.snapshot import AccountSnapshot
from ...module_utils._core.planning import orphaned_chunks
from ...module_utils._core.planning.orphans import Claim, removal, suspects
from ...module_utils._core.topology.objects import Place
from ...module_utils._workflows.converge import read_accounts
from ...module_utils._workflows.orphaned_chunks import ChunkSearch
from ...module_utils._workflows.run_plan import carry_out
from .._inputs import Inputs


def cleanup(inputs: Inputs, dispatcher: Dispatcher, check_mode: bool) -> Result:
    topology = inputs.topology
    live, failures, _without_login = read_accounts(topology, dispatcher, inputs.readable_sites, prune=True)
    problems = Problems()
    for place, failure in failures.items():
        if not failure.offline or not topology.may_be_offline(place.site):
            problems.add(str(place), failure.message)
    problems.raise_any()
    by_domain = {state.domain: place.site for place, state in live.items() if state.domain}
    wanted = {(link.origin, link.wiring.consumer) for link in topology.links if not link.absent}
    found = []
    for place in sorted(place for place in live if place.site in inputs.writable_sites):

        def copies_of(claim: Claim, here: Place = place) -> AccountSnapshot | None:
            # Only a server without a domain names none, and then it can only be this one or an unknown leaf.
            alone = here.site if not live[here].domain else ""
            return live.get(
                Place(claim.site or by_domain.get(claim.domain or "", "" if claim.domain else alone), claim.account)
            )

        for suspect in suspects(place, live[place], copies_of):
            if (suspect.stream, suspect.name) in wanted:
                suspect = replace(suspect, is_orphan=False, reason="Its link is still in the topology.")
            found.append(suspect)
    orphans = [suspect for suspect in found if suspect.is_orphan]
    deletes = inputs.options.get("nats_cleanup_delete", False)
    plan = removal(orphans if deletes else [])
    if not check_mode:
        carry_out(plan, dispatcher)
    fate = "orphan" if check_mode or not deletes else "deleted"
    lines = [
        f"{fate if s.is_orphan else 'kept':7}  {s.stream}/{s.name} holds back {s.held_back} messages. {s.reason}"
        for s in found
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
