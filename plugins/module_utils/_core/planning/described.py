"""One round of work on JetStream as changes of a plan. What only serves a link is told as that link's change."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

from ..deploy.plan import PlanEntry
from ..grants.expand import Grants
from ..jetstream import compare, ownership, respelling, sources
from ..jetstream.losses import Loss, may_cut, together
from ..jetstream.snapshot import AccountSnapshot
from ..nats.schema import JSON
from ..topology.model import Link, Topology
from ..topology.objects import Address, Place, filters_of
from .bucket_copies import BucketCopies
from .field_changes import field_changes
from .plan import JetStreamEdit, JetStreamPlan

_STARTS = {"opt_start_seq": "start_sequence", "opt_start_time": "start_time"}
_Ends = tuple[Address, Address]
# A link's own fields tell of these settings of its durable.
_TOLD_BY_THE_LINK = ("filter_subject", "filter_subjects", "deliver_subject", *_STARTS)


def describe(
    topology: Topology, live: Mapping[Place, AccountSnapshot], plan: JetStreamPlan, recopied: Collection[Link]
) -> list[PlanEntry]:
    return list(_Describer(topology, live, plan, recopied).changes()) if plan.changes else []


class _Describer:
    def __init__(
        self, topology: Topology, live: Mapping[Place, AccountSnapshot], plan: JetStreamPlan, recopied: Collection[Link]
    ) -> None:
        self._topology, self._live, self._plan, self._grants = topology, live, plan, Grants(topology)
        self._recopied = {(link.origin, link.copy) for link in recopied}
        self._links = {(link.origin, link.copy): link for link in topology.links}
        self._consumers = {str(consumer): consumer for consumer in topology.consumers}
        self._outgoing: dict[Address, list[Link]] = defaultdict(list)
        for link in topology.links:
            self._outgoing[link.origin].append(link)
        self._marks: dict[Address, dict[Address, ownership.LinkMark]] = {}
        self._sources: dict[Address, dict[str, JSON]] = {}
        # The links that this round works on, each with what its consumers lose, and those that only get a new mark.
        self._worked_on: dict[_Ends, list[Loss]] = defaultdict(list)
        self._marked: set[_Ends] = set()
        # The links whose consumer changes in a way that needs consent.
        self._consented: set[_Ends] = set()

    def changes(self) -> Iterator[PlanEntry]:
        for change in self._plan.changes:
            site, account, stream, *consumer = change.name.split("/")
            address = Address(site, account, stream)
            if not consumer:
                self._note_links_of(address, change)
                yield self._stream(address, change)
            elif ends := self._link_served_by(address, consumer[0]):
                self._worked_on[ends].append(self._plan.losses.get(change.name, Loss(0)))
                if change.name in self._plan.consented:
                    self._consented.add(ends)
            else:
                yield self._consumer(address, consumer[0], change)
        for ends in sorted({*self._worked_on, *self._marked}):
            yield self._link(*ends)

    def _stream(self, address: Address, change: JetStreamEdit) -> PlanEntry:
        stream = self._topology.streams.get(address)
        declared, is_bucket = stream.config if stream else {}, bool(stream and stream.bucket)
        declared = {**BucketCopies(self._topology, self._live).inherited(address), **declared}
        # A plan picks a first_seq by itself, from where the copies stand.
        before, after = ({**config, "first_seq": 0} for config in (change.before, change.after))
        if change.action == "recreate" and declared.get("first_seq", 0) > change.before.get("first_seq", 0):
            after["first_seq"] = declared["first_seq"]
        described = self._object(
            "bucket" if is_bucket else "stream", self._topology.name_of(address), change, before, after, declared
        )
        if after.get("sealed") and not before.get("sealed"):
            described = replace(described, needs_consent=True)
        # The life is part of the digest, so neither traffic nor a consent that is given later may decide on it.
        is_cut = described.action == "update" and may_cut(before, after)
        info = self._stream_info(address)
        if info and (is_cut or described.action in ("delete", "recreate")):
            return replace(described, life=info["created"])
        return described

    def _consumer(self, stream: Address, name: str, change: JetStreamEdit) -> PlanEntry:
        declared = self._consumers[change.name].config if change.name in self._consumers else {}
        return self._object(
            "consumer", f"{self._topology.name_of(stream)}/{name}", change, change.before, change.after, declared
        )

    def _object(
        self, kind: str, address: str, change: JetStreamEdit, before: JSON, after: JSON, declared: JSON
    ) -> PlanEntry:
        fields = field_changes(before, declared if change.action == "create" else after, kind == "bucket")
        action = "mark" if change.action == "update" and not fields else change.action
        described = PlanEntry(
            action,
            kind,
            address,
            fields={} if action == "delete" else fields,
            needs_consent=change.name in self._plan.consented,
        )
        return _with_loss(described, self._plan.losses.get(change.name, Loss(0)))

    def _note_links_of(self, address: Address, change: JetStreamEdit) -> None:
        """Find the links that a change to one of their ends works on."""
        before, after = self._marks_of(address), ownership.links({"config": change.after})
        attached = {sources.fingerprint(source): compare.normal(source) for source in sources.of(change.after)}
        for origin in {*before, *after}:
            old = self._source(origin, address)
            new = attached.get(after[origin].fingerprint) if origin in after else None
            if change.action != "update" or (compare.normal(old) if old else None) != new:
                self._worked_on.setdefault((origin, address), [])
            elif before.get(origin) != after.get(origin):
                self._marked.add((origin, address))
        if change.action in ("create", "recreate"):
            for link in self._outgoing[address]:
                if self._source(address, link.copy):
                    self._worked_on.setdefault((address, link.copy), [])

    def _link_served_by(self, origin: Address, name: str) -> _Ends | None:
        info = self._consumer_info(origin, name)
        copy = ownership.address(ownership.metadata(info).get(ownership.COPY, ""))
        if copy and ((origin, copy) in self._links or origin in self._marks_of(copy)):
            return origin, copy
        for link in self._outgoing[origin]:
            domain = self._topology.sites[link.copy.site].domain if link.copy.site in self._topology.sites else ""
            if link.wiring.consumer == name or (info and ownership.is_managed_for(info, link.copy, domain)):
                return origin, link.copy
        return None

    def _link(self, origin: Address, copy: Address) -> PlanEntry:
        link, mark = self._links.get((origin, copy)), self._marks_of(copy).get(origin)
        name = link.name if link else mark.name if mark else ""
        change = PlanEntry(
            "delete", "link", name, origin=self._topology.name_of(origin), copy=self._topology.name_of(copy)
        )
        if losses := [loss for loss in self._worked_on.get((origin, copy), ()) if loss.messages]:
            change = _with_loss(change, together(losses, sum(loss.messages for loss in losses)))
        if not link or link.absent:
            return change
        wanted = _view(link.name, link.mirror, link.source, link.durable.config if link.durable else {})
        needs_consent = (origin, copy) in self._consented or (origin, copy) in self._recopied
        change = replace(change, grants=len(self._grants.of(link.wiring)), needs_consent=needs_consent)
        if not mark and not self._source(origin, copy):
            starts = {word: link.reading.get(key) for key, word in _STARTS.items()}
            given = {key: (None, value) for key, value in {**wanted, **starts}.items() if value}
            return replace(change, action="create", fields=given)
        fields = self._link_fields(link, mark.name if mark else link.name, wanted)
        action = "update" if fields else "repair" if (origin, copy) in self._worked_on else "mark"
        note = "copies its origin's history again" if (origin, copy) in self._recopied else ""
        if action == "repair" and "recopy" in link.allow:
            # Only a later round may find out that the repair doubles messages.
            change = replace(change, needs_consent=True)
        return replace(change, action=action, fields=fields, note=note)

    def _link_fields(self, link: Link, old_name: str, wanted: JSON) -> dict[str, tuple[Any, Any]]:
        """How the link differs from its declaration, and so what all rounds together change."""
        info = self._stream_info(link.copy)
        handover = ownership.handovers(info).get(link.origin)
        source = self._source(link.origin, link.copy) or (handover.source if handover else link.source)
        if sources.identity(source) == sources.identity(
            respelling.resumed(link.source, ownership.resumes(info).get(link.origin))
        ):
            # A source that was moved spells its filters in another way.
            source = {**source, **{key: link.source.get(key) for key in ("filter_subject", "subject_transforms")}}
        declared = link.durable.config if link.durable else {}
        found = self._consumer_info(link.origin, sources.durable_of(source))
        durable = found["config"] if found else declared if sources.durable_of(source) else {}
        now = _view(old_name, bool(info["config"].get("mirror")) if info else link.mirror, source, durable)
        fields = {key: (now[key], wanted[key]) for key in wanted if now[key] != wanted[key]}
        if bool(durable) != bool(declared):
            holds_back = self._topology.streams[link.origin].retention != "limits"
            fields["consumer"] = ("durable" if durable else "managed" if holds_back else "ephemeral", link.kind)
        settings = {key: value for key, value in declared.items() if durable and key not in _TOLD_BY_THE_LINK}
        for key, values in field_changes({key: durable.get(key) for key in settings}, settings).items():
            fields[f"durable.{key}"] = values
        return fields

    def _source(self, origin: Address, copy: Address) -> JSON | None:
        """A link's live source. One that was written by hand has no mark, and is known by what it reads."""
        if copy not in self._sources:
            info = self._stream_info(copy)
            self._sources[copy] = {sources.fingerprint(one): one for one in sources.of(info["config"] if info else {})}
        mark, link = self._marks_of(copy).get(origin), self._links.get((origin, copy))
        fingerprint = mark.fingerprint if mark else sources.fingerprint(link.source) if link else ""
        return self._sources[copy].get(fingerprint)

    def _marks_of(self, copy: Address) -> dict[Address, ownership.LinkMark]:
        if copy not in self._marks:
            self._marks[copy] = ownership.links(self._stream_info(copy))
        return self._marks[copy]

    def _stream_info(self, address: Address) -> JSON | None:
        return self._live[address.place].streams.get(address.name) if address.place in self._live else None

    def _consumer_info(self, stream: Address, name: str) -> JSON | None:
        return self._live[stream.place].consumers.get(stream.name, {}).get(name) if stream.place in self._live else None


def _view(name: str, is_mirror: bool, source: JSON, durable: JSON) -> JSON:
    """A link in the words of its declaration. `durable` is the config of the consumer that it reads through."""
    filters = sorted(respelling.plain_filters(filters_of(durable or source)))
    transforms = source.get("subject_transforms") or ()
    return {
        "name": name,
        "mode": "mirror" if is_mirror else "source",
        "filter_subjects": filters if filters != [">"] else None,
        "subject_transforms": {one.get("src") or ">": one["dest"] for one in transforms if one.get("dest")} or None,
        "api_prefix": sources.api_prefix(source) or None,
        "deliver_prefix": (source.get("external") or {}).get("deliver") or None,
        "durable.name": sources.durable_of(source) or None,
        "durable.deliver_subject": (source.get("consumer") or {}).get("deliver_subject"),
    }


def _with_loss(change: PlanEntry, loss: Loss) -> PlanEntry:
    return replace(change, destroys=loss.messages, destroys_bound=loss.bound) if loss.messages else change
