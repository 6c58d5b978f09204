"""Decide how one stream is restored: whether it may be, with which config, and where its links go on."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from ..base import units
from ..base.errors import Problems
from ..history.standing import Standing
from ..history.tracking import own_subjects
from ..jetstream import closing, ownership, replicas, sources, work
from ..jetstream.ownership import Replacement, Restored
from ..jetstream.snapshot import AccountSnapshot
from ..jetstream.warrants import RECREATE, Consent, FromBackup, Warrant
from ..nats.fields import STREAM_FIELDS, Trait, names_with
from ..nats.schema import JSON
from ..planning import terms
from ..planning.plan import JetStreamPlan
from ..planning.stream_planner import StreamPlanner
from ..topology.objects import Address, Stream
from . import backups, detaching, uploading
from .backups import Backup

_OF_THE_SITE = names_with(Trait.DEPENDS_ON_SITE, STREAM_FIELDS)
_LIMITS = names_with(Trait.STORAGE_LIMIT, STREAM_FIELDS)


@dataclass(frozen=True)
class Restoration:
    """`incoming` and `outgoing` are the links into and out of the stream. `uploaded` is the new stream."""

    stream: Stream
    backup: Backup
    live: AccountSnapshot
    incoming: Sequence[Standing] = ()
    outgoing: Sequence[Standing] = ()
    uploaded: AccountSnapshot | None = None

    @property
    def info(self) -> JSON | None:
        return self.live.streams.get(self.stream.address.name)

    @property
    def is_done(self) -> bool:
        """Restoring it again would destroy what has come since, which no consent of then covers."""
        restored, is_at_work = ownership.restored(self.info), ownership.RESTORING in ownership.metadata(self.info)
        return bool(restored and restored.sha256 == self.backup.sha256 and not is_at_work)

    @property
    def noted(self) -> JSON:
        """What an earlier run, which was cut short, has noted in the stream's work record."""
        name = self.stream.address.name
        return work.unfinished(self.live, name, work.RESTORE) if work.is_being_restored(self.live, name) else {}

    def note(self, saved_in: str) -> JSON:
        """What the next run needs if this one is cut short. `saved_in` is the directory of the old stream's copy."""
        life = self.info["created"] if self.info else ""
        return {
            "kind": work.RESTORE,
            "life": life,
            "sha256": self.backup.sha256,
            "saved": saved_in,
            "old": self.old_state,
        }

    @property
    def is_old_stream_there(self) -> bool:
        """False if the stream is missing, or is an earlier run's upload."""
        return bool(self.info) and not work.upload_of(self.info)

    @property
    def old_config(self) -> JSON:
        """The config that the old stream had before a restore closed it."""
        return ownership.with_marks(closing.reopened((self.info or {})["config"]), {ownership.RESTORING: ""})

    @property
    def warrant(self) -> Warrant:
        """What lets the stream that is there be deleted. `check` has made sure of the consent."""
        if self.is_old_stream_there:
            return Consent(RECREATE, (self.info or {})["created"])
        return FromBackup(work.upload_of(self.info))

    @property
    def closed_state(self) -> JSON:
        """The old stream's state when a restore closed it. It is empty if none has."""
        marked = ownership.metadata(self.info).get(ownership.RESTORING, "")
        state: JSON = json.loads(marked) if marked.startswith("{") else {}
        if "same_to" in state:
            return {key: value for key, value in state.items() if key != "upload"}
        return {} if self.is_old_stream_there else self.noted.get("old", {})

    @property
    def old_state(self) -> JSON:
        """The `last_seq`, `messages`, `same_to` and `term` of the stream that is replaced, also once it is deleted."""
        if closed := self.closed_state:
            # The run that closed it may have had a later backup.
            return {**closed, "same_to": min(closed["same_to"], self.backup.state["last_seq"])}
        state = {key: self.info["state"][key] if self.info else 0 for key in ("last_seq", "messages")}
        term = terms.highest([self.info, {"config": self.backup.config}])
        return {**state, "same_to": self._same_to(), "term": str(term or "")}

    def _same_to(self) -> int:
        """The last sequence that means the same message in the backup and in the stream.

        A stream that was created anew or restored since the backup has given later numbers to other messages.
        """
        handovers = (one.ends.handover for one in self.outgoing if one.ends.handover)
        limits = [self.backup.state["last_seq"], *(one.replacement.same_to for one in handovers if one.replacement)]
        if self.info:
            began_at, began_after = units.epoch_nanoseconds(self.info["created"]), ownership.first_ever(self.info) - 1
            if restored := ownership.restored(self.info):
                began_after, began_at = restored.last_seq, restored.time
            if began_after and units.epoch_nanoseconds(self.backup.state["last_ts"]) < began_at:
                limits.append(began_after)
        return int(min(limits))

    @property
    def refills_alike(self) -> bool:
        """Whether its one origin gives it what came after the backup again, under the same numbers."""
        config = self.backup.config
        if config.get("mirror"):
            return True
        if len(self.incoming) != 1 or len(sources.of(config)) != 1 or own_subjects(config):
            return False
        ends = self.incoming[0].ends
        if not ends.origin or ends.holds_back:
            return False
        state = ends.origin["state"]
        if not state["messages"]:
            # An origin that has been emptied has no first time.
            return not state["last_seq"] or _is_not_after(state["last_ts"], self.backup.state["last_ts"])
        return _is_not_after(state["first_ts"], self.backup.state["last_ts"])

    @property
    def padded_to(self) -> int:
        """A mirror cannot be moved back, so the stream has to go on after the mirror's last sequence.

        The same holds for a consumer that was given messages which came too late for the snapshot.
        """
        mirrors = [one.position or 0 for one in self.outgoing if one.ends.is_mirror]
        consumers = self.uploaded.consumers.get(self.stream.address.name, {}) if self.uploaded else {}
        delivered = [consumer["delivered"]["stream_seq"] for consumer in consumers.values()]
        return 0 if self.refills_alike else max([0, *mirrors, *delivered])

    @property
    def has_lagging_mirror(self) -> bool:
        """Mirrors that all stand at the stream's end cannot copy a filler."""
        end = self.info["state"]["last_seq"] if self.info else 0
        mirrors = [one for one in self.outgoing if one.ends.is_mirror and not one.ends.is_filtered]
        return any((one.position or 0) < end for one in mirrors)

    def replacement(self, last_seq: int) -> Replacement:
        """`last_seq` is the restored stream's, before any padding."""
        if self.refills_alike:
            return Replacement.same_numbers()
        old = self.old_state
        if old["same_to"] < self.backup.state["last_seq"]:
            return Replacement(old["same_to"], old["same_to"] + 1, max(old["last_seq"], old["same_to"]))
        return Replacement(last_seq, max(last_seq, self.padded_to) + 1, max(old["last_seq"], last_seq))

    def handovers(self, filled: Iterable[Standing]) -> dict[str, str]:
        """Marks for the links whose origins were restored after this backup, given where the restored stream stands.

        A source that is merely put back would take such an origin for a new one, and copy all of it again.
        """
        marks, saved_at = {}, units.epoch_nanoseconds(self.backup.state["last_ts"])
        for one in filled:
            restored = ownership.restored(one.ends.origin)
            if restored and restored.time > saved_at and one.position and not one.ends.is_mirror:
                same_to = restored.last_seq
                replacement = Replacement(same_to, same_to + 1, max(one.position, same_to))
                marks.update(
                    detaching.marks(one, Replacement.same_numbers() if restored.refills_alike else replacement)
                )
        return marks

    def final_config(self) -> JSON:
        """Without its links' sources, which the next plan attaches once their durables have been set back."""
        config = {**self.backup.config, "name": self.stream.address.name}
        if ownership.FENCED not in ownership.metadata({"config": config}):
            # The backup may be from a moment in which another run had closed the stream.
            config = closing.reopened(config)
        config.update({key: self.stream.config[key] for key in _OF_THE_SITE if key in self.stream.config})
        config.update(_raised_limits(config, self.stream.config))
        if not config.get("mirror"):
            marked = (
                {mark.fingerprint for mark in ownership.links({"config": config}).values()}
                if self.stream.linked
                else ()
            )
            theirs = [source for source in sources.of(config) if sources.fingerprint(source) not in marked]
            config["sources"] = sources.without(theirs, (one.ends.link.source for one in self.incoming))
            # That plan also opens it to publishers, once the consumers that keep its messages are there.
            if (self.stream.linked and self.stream.config.get("subjects")) or not (
                config.get("subjects") or config["sources"]
            ):
                config["subjects"] = closing.shut({"name": config["name"]})["subjects"]
        restored = Restored(self.backup.sha256, self.backup.state["last_seq"], self.live.now, self.refills_alike)
        marks = {ownership.RESTORED: str(restored), ownership.RESTORING: ""}
        if term := self.old_state.get("term"):
            marks[ownership.TERM] = term
        return ownership.with_marks(config, marks)

    def upload_config(self) -> JSON:
        return uploading.upload_config(self.final_config(), self.backup, self.live, self.old_state)

    def check(self, problems: Problems) -> None:
        """Everything that can be known before anything is deleted."""
        stream, address = self.stream, self.stream.address
        if fault := backups.restore_fault(self.backup, address.name, self.live.version):
            problems.add(stream.path, fault)
        if self.info and "recreate" not in stream.allow and ownership.RESTORING not in ownership.metadata(self.info):
            problems.add(
                stream.path,
                f"{address} exists, and a restore deletes its {self.info['state']['messages']} messages and its "
                "consumers. Back it up to another directory, and consent with allow: [recreate].",
            )
        if self.is_old_stream_there and (fault := replicas.replacement_fault(self.info or {}, self.live.version)):
            problems.add(stream.path, fault)
        for fault in uploading.room_faults(self.final_config(), self.backup, self.live):
            problems.add(stream.path, fault)
        wants_mirror = any(one.ends.link.mirror for one in self.incoming)
        if stream.linked and wants_mirror != bool(self.backup.config.get("mirror")):
            was, now = ("a plain stream", "a mirror") if wants_mirror else ("a mirror", "a plain stream")
            problems.add(stream.path, f"the backup is of {was}, and the topology has {now} here. Use another backup.")
        for one in self.incoming:
            link, origin = one.ends.link, one.ends.origin
            if link.kind == "managed" and origin and origin["config"]["retention"] == "interest" and one.ends.consumer:
                problems.add(
                    f"{link.path}.consumer",
                    f"the server deletes its own consumer with the copy, and {link.origin} would then drop what it has "
                    "not sent. Deploy consumer: durable first.",
                )
        self._check_config(problems)

    def _check_config(self, problems: Problems) -> None:
        """The server must take the backup's config, and the topology must not have it recreated or cut afterwards."""
        address, config = self.stream.address, self.final_config()
        others = {name: info for name, info in self.live.streams.items() if name != address.name}
        restored = {"config": config, "state": self.backup.state, "created": self.backup.state["last_ts"]}
        as_backed_up = {
            **self.backup.config,
            **config,
            "subjects": self.backup.config.get("subjects") or [],
            "sealed": False,
        }
        for streams, declared in (
            (others, replace(self.stream, config=as_backed_up, defaults={})),
            ({**others, address.name: restored}, replace(self.stream, allow=self.stream.allow - {"recreate"})),
        ):
            plan = JetStreamPlan(problems=Problems())
            StreamPlanner({address.place: replace(self.live, streams=streams)}, plan).add([declared])
            for error in plan.problems.errors:
                cause = error.partition(" Recreating the stream")[0]
                problems.add("", f"{cause} That is about the backup of {address}, so nothing was restored.")


def _raised_limits(saved: JSON, declared: JSON) -> JSON:
    """The declared limits that are higher than the backup's. Under the backup's, the stream could drop messages."""
    return {
        key: declared[key]
        for key in _LIMITS
        if key in declared and saved.get(key, 0) > 0 and not 0 < declared[key] <= saved[key]
    }


def _is_not_after(time: str, other: str) -> bool:
    return units.epoch_nanoseconds(time) <= units.epoch_nanoseconds(other)


def in_order(due: Sequence[Restoration]) -> list[Restoration]:
    """An origin's restore has to see how far its copies are, so a copy that is missing comes first.

    One that exists comes after its origin, or it would copy again what that origin is about to lose.
    """
    origins = {one.stream.address: {link.ends.link.origin for link in one.incoming} for one in due}

    def depth(address: Address, passed: frozenset[Address]) -> int:
        upstream = (origin for origin in origins[address] if origin in origins and origin not in passed)
        return max((depth(origin, passed | {address}) + 1 for origin in upstream), default=0)

    def place(one: Restoration) -> tuple[bool, int]:
        steps = depth(one.stream.address, frozenset())
        return (True, steps) if one.info else (False, -steps)

    return sorted(due, key=place)
