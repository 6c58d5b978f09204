"""Find the orphaned chunks in the copies of object stores, and purge them on request."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from .._client.dispatch import Dispatcher, Job, JobFailure
from .._client.object_stores import ChunkSubjects, ReadCopy, ReadOrigin
from .._core.history.tracking import Ends, Tracker
from .._core.jetstream.snapshot import AccountSnapshot, queries_by_name
from .._core.planning import orphaned_chunks
from .._core.planning.orphaned_chunks import Orphans
from .._core.topology.model import Link, Topology
from .._core.topology.objects import Address
from .._core.verify.evidence import Judgement
from .run_plan import carry_out

_Key = tuple[Address, Address]


@dataclass
class ChunkSearch:
    """One search through some links. It asks the servers nothing unless one of them copies an object store."""

    topology: Topology
    dispatcher: Dispatcher
    found: list[Orphans] = field(default_factory=list)
    # Why a link was left out, keyed by its origin and its copy.
    unchecked: dict[_Key, str] = field(default_factory=dict)
    # Which chunks stay in a link's copy although its origin no longer has them, under the same key.
    unproved: dict[_Key, str] = field(default_factory=dict)
    # By copy, the chunk subjects that a purge would remove. The copies of that copy do not need those chunks either.
    _doomed: dict[Address, set[str]] = field(default_factory=lambda: defaultdict(set))

    def run(self, wanted: Collection[_Key], purges: bool = False) -> None:
        """Search the wanted links, and add their orphaned chunks to `found`. With `purges`, also remove them."""
        links = [link for link in orphaned_chunks.links_to_check(self.topology) if (link.origin, link.copy) in wanted]
        for level in orphaned_chunks.in_levels(links):
            found = self._search(self._comparable(level))
            self.found += found
            removable = [orphans for orphans in found if not orphans.obstacle]
            if purges:
                carry_out(orphaned_chunks.removal(removable), self.dispatcher)
                continue
            for orphans in removable:
                self._doomed[orphans.link.copy].update(upload.subject for upload in orphans.uploads)

    def _comparable(self, links: Sequence[Link]) -> dict[_Key, Ends]:
        """Read both ends of each link, and return the links that can be compared now. The rest go into `unchecked`."""
        queries = queries_by_name(end for link in links for end in (link.origin, link.copy))
        asked = {place: replace(query, with_work=True) for place, query in queries.items()}
        answers = self.dispatcher.each(
            {place: query for place, query in asked.items() if self.dispatcher.can_ask(place)}
        )
        live = {place: answer for place, answer in answers.items() if isinstance(answer, AccountSnapshot)}
        comparable = {}
        for ends in map(Tracker(self.topology, live).ends, links):
            if not (ends.copy_account and ends.origin_account):
                self.unchecked[ends.key] = "An end of its link could not be asked."
            elif reason := orphaned_chunks.why_not_now(ends):
                self.unchecked[ends.key] = reason
            else:
                comparable[ends.key] = ends
        return comparable

    def _search(self, links: Mapping[_Key, Ends]) -> list[Orphans]:
        """List each copy's chunk subjects, ask its origin which of those it lacks, and then read the copy.

        The order matters. It shows that a chunk was in the copy before the origin lacked it, and the copy's
        descriptions are read only after that.
        """
        held = self._ask({(origin, copy): Job(copy.place, ChunkSubjects(copy.name)) for origin, copy in links})
        origins = self._ask(
            {
                (origin, copy): Job(origin.place, ReadOrigin(origin.name, subjects))
                for (origin, copy), subjects in held.items()
                if subjects
            }
        )
        for (origin, copy), contents in origins.items():
            lacking = {*contents.lacking, *self._doomed[origin].intersection(held[origin, copy])}
            origins[origin, copy] = contents._replace(lacking=tuple(sorted(lacking)))
        copies = self._ask(
            {
                (origin, copy): Job(copy.place, ReadCopy(copy.name, contents.lacking))
                for (origin, copy), contents in origins.items()
                if contents.lacking
            }
        )
        for key, read in copies.items():
            if said := orphaned_chunks.unproved(links[key], origins[key], read):
                self.unproved[key] = said
        found = (orphaned_chunks.find(self.topology, links[key], origins[key], copy) for key, copy in copies.items())
        return [orphans for orphans in found if orphans.uploads]

    def _ask(self, jobs: Mapping[_Key, Job]) -> dict[_Key, Any]:
        """Run one job for each link, and return the results. A link whose job fails goes into `unchecked`."""
        results = self.dispatcher.run(list(jobs.values())) if jobs else []
        answers = {}
        for (key, job), result in zip(jobs.items(), results):
            if isinstance(result, JobFailure):
                self.unchecked[key] = str(result.failure(job.place))
            else:
                answers[key] = result
        return answers


def with_chunk_warnings(
    topology: Topology, dispatcher: Dispatcher, links: Sequence[Link], judgements: Sequence[Judgement]
) -> list[Judgement]:
    """The links' judgements, each with a warning if its copy holds orphaned chunks."""
    by_ends = {(link.origin, link.copy): judgement for link, judgement in zip(links, judgements)}
    search = ChunkSearch(topology, dispatcher)
    search.run({key for key, judgement in by_ends.items() if judgement.verdict != "unreachable"})
    for orphans in search.found:
        key = orphans.link.origin, orphans.link.copy
        advice = orphans.obstacle or "Run cleanup with nats_cleanup_delete=true to free them."
        warning = f"{topology.name_of(orphans.link.copy)} holds {orphans}. {advice}"
        by_ends[key] = replace(by_ends[key], warnings=(*by_ends[key].warnings, warning))
    return list(by_ends.values())
