"""Find both ends of each link among the live streams, and work out how to tell its messages apart in its copy."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from ..base import units
from ..jetstream import ownership, respelling, sources
from ..jetstream.ownership import Baseline, Handover, Resume
from ..jetstream.snapshot import AccountSnapshot
from ..nats import subjects
from ..nats.schema import JSON
from ..nats.subjects import SubjectIndex
from ..topology import derived_names
from ..topology.model import Link, Topology
from ..topology.objects import Address, Place, filters_of
from .trail import Tracked

_CLOCK_NOISE = units.SECOND // 4
_NO_BASELINE = Baseline()


@dataclass(frozen=True)
class Ends:
    """One link as it is on the servers. `origin`, `copy` and `consumer` are the servers' info answers."""

    link: Link
    origin: JSON | None = None
    copy: JSON | None = None
    # The source in the copy's config, if it is attached.
    source: JSON | None = None
    # The source's durable on the origin, whether a user or the server made it.
    consumer: JSON | None = None
    # Whether `source` is this link's. False if it merely reads the same origin, and is neither declared nor marked.
    is_attached: bool = False
    baseline: Baseline = _NO_BASELINE
    resume: Resume | None = None
    handover: Handover | None = None
    copy_account: AccountSnapshot | None = None
    origin_account: AccountSnapshot | None = None
    # How far the origin's clock may be ahead of the copy's.
    clock_margin: int = 0

    @property
    def key(self) -> tuple[Address, Address]:
        return self.link.origin, self.link.copy

    @property
    def own_source(self) -> JSON:
        """The config of the link's source: the one that it has, or has just had, or else is going to have."""
        if self.handover:
            return self.handover.source
        return self.source if self.source and self.is_attached else respelling.resumed(self.link.source, self.resume)

    @property
    def reading(self) -> JSON:
        """The config that holds the link's filters and its start: that of its durable, or else of its source."""
        if self.source and not sources.durable_of(self.source):
            return self.source
        return dict(self.consumer["config"]) if self.consumer and self.source else self.link.reading

    @property
    def filters(self) -> list[str]:
        """The filters that the copy is measured by. A durable that was edited by hand still owes what was deployed."""
        if self.has_stray_filters and self.deployed_filters:
            return self.deployed_filters
        return respelling.plain_filters(filters_of(self.reading))

    @property
    def deployed_filters(self) -> list[str]:
        """The filters that the last deploy gave the durable. The list is empty if the durable has no such mark."""
        return ownership.metadata(self.consumer).get(ownership.FILTERS, "").split()

    @property
    def has_stray_filters(self) -> bool:
        """Whether a deployed durable has filters that are neither the declared ones nor marked as deployed."""
        is_deployed = ownership.COPY in ownership.metadata(self.consumer)
        if not (is_deployed and self.is_attached and sources.durable_of(self.source or {}) and self.link.durable):
            return False
        live = sorted(filters_of(self.reading))
        return live not in (sorted(filters_of(self.link.reading)), sorted(self.deployed_filters))

    @property
    def needs_filters_marked(self) -> bool:
        """Whether a deploy records the durable's filters in its mark.

        A durable without that mark is left alone until its filters change.
        """
        live = filters_of(self.consumer["config"]) if self.consumer else []
        return bool(self.deployed_filters) or sorted(live) != sorted(filters_of(self.link.reading))

    @property
    def is_filtered(self) -> bool:
        """Whether the origin can hold messages that the link leaves out."""
        stored = stored_subjects(self.origin["config"]) if self.origin else [">"]
        return not all(any(subjects.covers(wide, subject) for wide in self.filters) for subject in stored)

    @property
    def is_mirror(self) -> bool:
        return bool(self.copy and self.copy["config"].get("mirror"))

    @property
    def holds_back(self) -> bool:
        """Whether the origin keeps a message only until it is acknowledged, as workqueue and interest streams do."""
        return bool(self.origin and self.origin["config"]["retention"] != "limits")

    @property
    def acknowledged(self) -> int:
        """The origin sequence up to which the link's durable has acknowledged messages, or 0 without a durable."""
        is_durable = self.consumer and self.consumer["config"].get("ack_policy") == "flow_control"
        return int(self.consumer["ack_floor"]["stream_seq"]) if self.consumer and is_durable else 0


class Tracker:
    """Looks links up in the snapshots of the accounts that answered."""

    def __init__(self, topology: Topology, live: Mapping[Place, AccountSnapshot]) -> None:
        self._topology = topology
        self._live = live
        self._copies: dict[Address, _Copy] = {}
        self._incoming: dict[Address, list[Link]] = defaultdict(list)
        for link in topology.links:
            self._incoming[link.copy].append(link)

    def ends(self, link: Link) -> Ends:
        """Return the link's streams, source, durable and marks, as the snapshots show them."""
        copy_account = self._live.get(link.copy.place)
        origin_account = self._live.get(link.origin.place)
        skew = 0
        if copy_account and origin_account and link.origin.site != link.copy.site:
            skew = max(origin_account.now - copy_account.now, 0)
        ends = Ends(link, copy=self._info(link.copy), copy_account=copy_account, clock_margin=skew + _CLOCK_NOISE)
        if ends.copy:
            copy = self._copy(link.copy, ends.copy)
            mark = copy.marks.get(link.origin)
            source = copy.source_of(link)
            # A mark that was copied by hand into a new stream describes the old stream.
            is_current = mark and mark.baseline.after <= ends.copy["state"]["last_seq"]
            ends = replace(
                ends,
                source=source or next(iter(sources.same_origin(copy.by_fingerprint.values(), link.source)), None),
                is_attached=bool(source),
                baseline=mark.baseline if mark and is_current else _NO_BASELINE,
                resume=copy.resumes.get(link.origin),
                handover=copy.handovers.get(link.origin),
            )
        return with_origin(ends, origin_account)

    def tracked(self, ends: Ends, source: JSON | None = None) -> Tracked:
        """Describe how to find the link's messages in its copy.

        Pass `source` to look for the messages of a source that is not attached.
        """
        link = ends.link
        patterns = self._patterns(ends)
        copy = self._copy(link.copy, ends.copy or {})
        if copy.feeds is None:
            copy.feeds = self._feeds(link.copy, copy)
        feeds = {feed for pattern in patterns for feed in copy.feeds.overlapping(pattern)}
        return Tracked(
            copy=link.copy.name,
            source=source or ends.source or ends.own_source,
            subjects=tuple(patterns),
            has_own_subjects=feeds <= {link.origin},
            after=ends.baseline.after,
            position_then=max(ends.baseline.position, ends.resume.start - 1 if ends.resume else 0),
            filtered=ends.is_filtered,
        )

    def _info(self, address: Address) -> JSON | None:
        return self._live[address.place].streams.get(address.name) if address.place in self._live else None

    def _copy(self, address: Address, info: JSON) -> _Copy:
        if address not in self._copies:
            self._copies[address] = _Copy(info)
        return self._copies[address]

    def _patterns(self, ends: Ends) -> list[str]:
        """Return patterns that cover every subject under which the link's messages are stored in the copy."""
        declared = self._topology.streams.get(ends.link.origin)
        if ends.origin:
            stored = stored_subjects(ends.origin["config"])
        elif declared and not self._incoming[ends.link.origin]:
            stored = stored_subjects({**declared.config, "subjects": declared.subjects})
        else:
            stored = [">"]
        return _arriving(stored, ends.filters, ends.source or ends.link.source)

    def _feeds(self, address: Address, copy: _Copy) -> SubjectIndex[Address | None]:
        """Index the subjects of a copy by the origin that brings them.

        The origin is None for subjects that come from anything other than a link of this topology.
        """
        index: SubjectIndex[Address | None] = SubjectIndex()
        foreign_sources = {sources.identity(source): source for source in sources.of(copy.config)}
        for link in self._incoming[address]:
            ends = self.ends(link)
            foreign_sources.pop(sources.identity(ends.source) if ends.source else "", None)
            for pattern in self._patterns(ends):
                index.add(pattern, link.origin)
        for origin, mark in copy.marks.items():
            # A fleet member that this inventory lacks is no foreign source. It shares its fleet's declaration, so the
            # members that are known already show whether their subjects are kept apart.
            source = copy.by_fingerprint.get(mark.fingerprint)
            if source and mark.fleet in self._topology.fleets and origin.site not in self._topology.sites:
                foreign_sources.pop(sources.identity(source), None)
        for foreign in foreign_sources.values():
            for pattern in _arriving([">"], filters_of(foreign), foreign):
                index.add(pattern, None)
        for pattern in own_subjects(copy.config):
            index.add(pattern, None)
        return index


class _Copy:
    """A copy's config, indexed once for all its links."""

    def __init__(self, info: JSON) -> None:
        self.config: JSON = info.get("config", {})
        self.marks = ownership.links(info)
        self.resumes = ownership.resumes(info)
        self.handovers = ownership.handovers(info)
        self.by_fingerprint = {sources.fingerprint(source): source for source in sources.of(self.config)}
        self.feeds: SubjectIndex[Address | None] | None = None

    def source_of(self, link: Link) -> JSON | None:
        """Find the link's source in the copy: the one that matches the declaration, or else the one its mark names."""
        wanted = respelling.resumed(link.source, self.resumes.get(link.origin))
        if exact := self.by_fingerprint.get(sources.fingerprint(wanted)):
            return exact
        mark = self.marks.get(link.origin)
        return self.by_fingerprint.get(mark.fingerprint) if mark else None


def with_origin(ends: Ends, origin_account: AccountSnapshot | None) -> Ends:
    """Return `ends` with the origin and the link's consumer taken from this snapshot of the origin's account."""
    link = ends.link
    consumers = origin_account.consumers.get(link.origin.name, {}) if origin_account else {}
    if name := sources.durable_of(ends.source or link.source):
        consumer = consumers.get(name)
    else:
        domain = ends.copy_account.domain if ends.copy_account else ""
        consumer = next(
            (info for info in consumers.values() if ownership.is_managed_for(info, link.copy, domain)), None
        )
    return replace(
        ends,
        origin_account=origin_account,
        origin=origin_account.streams.get(link.origin.name) if origin_account else None,
        consumer=consumer,
    )


def own_subjects(config: JSON) -> list[str]:
    """The subjects on which a stream takes publishes."""
    idle = derived_names.idle_subject(config.get("name", ""))
    return [subject for subject in config.get("subjects") or () if subject != idle]


def stored_subjects(config: JSON) -> list[str]:
    """Patterns that hold every subject which a stream stores."""
    if sources.of(config) or config.get("subject_transform") or not own_subjects(config):
        return [">"]
    return own_subjects(config)


def _arriving(stored: Iterable[str], filters: Iterable[str], source: JSON) -> list[str]:
    """Return the patterns under which an origin's subjects are stored in the copy, after filters and transforms."""
    renames = [transform for transform in source.get("subject_transforms") or () if transform.get("dest")]
    passing = [shared for subject in stored for wanted in filters if (shared := subjects.intersection(subject, wanted))]
    patterns: set[str] = set()
    for pattern in passing:
        matching = [rename for rename in renames if subjects.overlaps(rename.get("src") or ">", pattern)]
        patterns.update(subjects.transformed(rename["dest"]) for rename in matching)
        if not any(subjects.covers(rename.get("src") or ">", pattern) for rename in matching):
            patterns.add(pattern)
    return sorted(patterns) or [">"]
