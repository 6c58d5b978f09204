"""Decide which chunks in the copy of an object store belong to no object any more.

The chunks on one subject are orphaned if the origin has purged them and no object of the copy uses them. Each other
rule here excludes a case in which both hold, and an object could still come to need the chunks.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from ..base import graphs
from ..history.tracking import Ends
from ..jetstream import closing, object_stores, ownership, sources
from ..jetstream.object_stores import CopyContents, OriginContents, Upload
from ..jetstream.warrants import UnusedChunks
from ..nats.schema import JSON
from ..topology.model import Link, Topology
from ..topology.objects import Address, filters_of
from . import holds
from .plan import JetStreamEdit, JetStreamPlan, Phase, Step, Wave


@dataclass(frozen=True)
class Orphans:
    """The orphaned chunks that one link has left in its copy. `obstacle` says why they cannot be purged, if so."""

    link: Link
    uploads: tuple[Upload, ...]
    contents: CopyContents
    obstacle: str

    @property
    def chunks(self) -> int:
        return sum(upload.chunks for upload in self.uploads)

    @property
    def size(self) -> int:
        return sum(upload.size for upload in self.uploads)

    def __str__(self) -> str:
        chunks = "1 chunk" if self.chunks == 1 else f"{self.chunks:,} chunks"
        return f"{self.size:,} bytes in {chunks} of objects that were replaced or deleted at its origin"

    def as_report(self) -> JSON:
        return {"copy": str(self.link.copy), "link": self.link.name, "chunks": self.chunks, "bytes": self.size}


def links_to_check(topology: Topology) -> list[Link]:
    """The links that copy a whole object store into another."""
    return [
        link
        for link in topology.present_links
        if topology.streams[link.copy].bucket == "object" and link.origin.name == link.copy.name
        if filters_of(link.reading) == [">"] and not link.source.get("subject_transforms")
    ]


def in_levels(links: Sequence[Link]) -> list[list[Link]]:
    """Group the links so that each comes after the links into its origin."""
    order = graphs.components((link.origin, link.copy) for link in links)
    depths: dict[Address, int] = {}
    levels: dict[int, list[Link]] = {}
    for link in sorted(links, key=lambda link: order[link.origin]):
        depth = depths.get(link.origin, 0)
        depths[link.copy] = max(depths.get(link.copy, 0), depth + 1)
        levels.setdefault(depth, []).append(link)
    return [levels[depth] for depth in sorted(levels)]


def why_not_now(ends: Ends) -> str:
    """Why the two ends cannot be compared now, or an empty text."""
    link = ends.link
    if not (ends.origin and ends.copy and ends.origin_account and ends.copy_account):
        return "An end of its link does not exist."
    is_worked_on = link.origin.name in ends.origin_account.work or link.copy.name in ends.copy_account.work
    is_switching = link.standby and holds.awaits_promotion(ends.origin)
    if is_worked_on or is_switching or closing.is_shut(ends.origin["config"]):
        return "A restore or a failover is at work on its link, or the origin is closed."
    if not ends.is_attached or ends.handover or ends.is_mirror != link.mirror:
        return "Its link is not attached as it is declared."
    if ends.origin["config"]["retention"] != "limits":
        return "Its origin drops chunks as soon as they are copied."
    return ""


def find(topology: Topology, ends: Ends, origin: OriginContents, copy: CopyContents) -> Orphans:
    """`copy` has to be read after `origin`."""
    uploads = tuple(upload for upload in copy.uploads if not why_kept(ends, upload, origin, copy))
    return Orphans(ends.link, uploads, copy, _obstacle(topology, ends))


def unproved(ends: Ends, origin: OriginContents, copy: CopyContents) -> str:
    """Say how many chunks the origin lacks that are kept all the same, and why. It is empty if there are none."""
    reasons: Counter[str] = Counter()
    for upload in copy.uploads:
        if _key_of(ends) in upload.origins and upload.subject in origin.lacking:
            reasons[why_kept(ends, upload, origin, copy)] += upload.chunks
    return " ".join(
        f"{count:,} of its chunks are gone from its origin, but {reason}."
        for reason, count in reasons.items()
        if reason
    )


def _key_of(ends: Ends) -> str:
    return "" if ends.is_mirror else object_stores.origin_key(sources.identity(ends.own_source))


def why_kept(ends: Ends, upload: Upload, origin: OriginContents, copy: CopyContents) -> str:
    """Why these chunks may still be needed. It is empty if they are orphaned."""
    origin_info = ends.origin or {}
    key = _key_of(ends)
    newest = copy.newest.get(key)
    if upload.subject not in origin.lacking:
        return "the origin holds them"
    if upload.subject in copy.in_use or object_stores.ANY_CHUNKS in copy.in_use:
        return "an object of the copy may use them"
    if upload.origins != (key,) or not object_stores.is_chunk_subject(ends.link.copy.name, upload.subject):
        return "they did not all come through this link"
    if not newest or newest.origin_seq < origin.described_to:
        return "a description that names them may still be on its way"
    if newest.seq < upload.last_seq:
        # The newest message that a source has stored tells it where to go on.
        return "no description has followed them"
    if not ownership.first_ever(origin_info) <= upload.origin_seq <= origin.last_seq:
        return "they may come from before the origin was recreated"
    if upload.origin_seq < origin.first_seq and _drops_old_messages(origin_info["config"]):
        return "the origin's limits may have dropped them during their upload"
    return ""


def removal(found: Iterable[Orphans]) -> JetStreamPlan:
    plan = JetStreamPlan()
    for orphans in found:
        copy = orphans.link.copy
        for step in _purges(orphans):
            plan.add(Wave(Phase.RELEASE), copy.place, step)
        plan.changes.append(JetStreamEdit("chunks", str(copy), "delete", orphans.as_report(), {}))
    return plan


def _purges(orphans: Orphans) -> Iterator[Step]:
    copy, contents = orphans.link.copy, orphans.contents
    for upload in orphans.uploads:
        proof = UnusedChunks(contents.life, contents.sources, upload.subject, upload.chunks, contents.last_seq)
        purge = {"filter": upload.subject, "seq": upload.last_seq + 1}
        yield Step(f"chunks of {copy}", f"STREAM.PURGE.{copy.name}", purge, warrant=proof)


def _drops_old_messages(config: JSON) -> bool:
    has_size_limit = config["max_msgs"] > 0 or config["max_bytes"] > 0
    return bool(config["max_age"] > 0 or (has_size_limit and config["discard"] == "old"))


def _obstacle(topology: Topology, ends: Ends) -> str:
    copy = ends.copy or {}
    owner = ownership.metadata(copy).get(ownership.OWNER)
    if not topology.streams[ends.link.copy].managed or owner not in (topology.name, *topology.former_names):
        return "This topology does not manage the copy."
    return "The copy allows no purge." if copy["config"].get("deny_purge") else ""
