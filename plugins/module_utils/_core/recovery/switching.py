"""Decide what a standby link's two streams need, on the way from one primary to the other."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from ..base import units
from ..history.tracking import own_subjects
from ..jetstream import closing, ownership, work
from ..jetstream.snapshot import AccountSnapshot
from ..nats.schema import JSON
from ..planning import holds, terms
from ..planning.plan import Step
from ..topology.model import Link, Topology
from ..topology.objects import Place
from ..topology.standbys import OF_THE_PRIMARY, duplicate_window
from . import carrying, detaching, tails
from .carrying import Carried
from .stakes import Stakes

# A mirror that has heard nothing for this long is cut off, so waiting for it is of no use.
_SILENT = 10 * units.SECOND
_NOT_OF_A_MIRROR = (*OF_THE_PRIMARY, "sources", "first_seq", "subject_transform")


class Promotion(NamedTuple):
    """The mark on a new primary: its last sequence as a mirror, and how it took over."""

    last_seq: int
    # `opening` until it takes publishes. Then `equal` if it had all that the old primary holds, `aligned` if it has
    # also given a tail the numbers that it had there, and else `alone`.
    state: str

    @classmethod
    def of(cls, info: JSON | None) -> Promotion | None:
        number, _space, state = ownership.metadata(info).get(ownership.PROMOTED, "").partition(" ")
        return cls(int(number), state) if number.isdigit() else None

    @property
    def was_equal(self) -> bool:
        """That is no proof for a later run, which has to find each message again."""
        return self.state in ("equal", "aligned")

    def opened(self, stakes: Stakes | None) -> Promotion:
        """The mark once the new primary takes publishes. There are `stakes` if the old one was there to compare."""
        if not stakes or not stakes.is_proved:
            return self._replace(state="alone")
        return self._replace(state="aligned" if stakes.is_aligned else "equal")

    def __str__(self) -> str:
        return f"{self.last_seq} {self.state}"


def promoted_at(primary: JSON) -> int | None:
    """The new primary's last sequence as a mirror, or None if it was promoted by hand."""
    promotion = Promotion.of(primary)
    if promotion and not primary["config"].get("mirror"):
        return promotion.last_seq
    return int(primary["state"]["last_seq"]) if holds.awaits_promotion(primary) else None


@dataclass(frozen=True)
class Pair:
    """A standby link's ends. `new` is the declared primary's account, and `old` the other, if it answered."""

    link: Link
    new: AccountSnapshot
    old: AccountSnapshot | None

    @property
    def primary(self) -> JSON | None:
        return self.new.streams.get(self.link.origin.name)

    @property
    def other(self) -> JSON | None:
        """The declared standby, whatever it is now."""
        return self.old.streams.get(self.link.copy.name) if self.old else None

    @property
    def former(self) -> JSON | None:
        """The other end, for as long as it is no mirror."""
        return self.other if holds.is_former_primary(self.link, self.primary, self.other) else None

    @property
    def missing_mirror(self) -> JSON:
        """The note of a run that deleted the old primary, and ended before it had made the mirror."""
        if not self.old or self.other or not self.primary or holds.awaits_promotion(self.primary):
            return {}
        return work.unfinished(self.old, self.link.copy.name, work.MIRROR)

    @property
    def needs_work(self) -> bool:
        return bool(self.former or holds.awaits_promotion(self.primary) or self.missing_mirror)

    @property
    def refusal(self) -> str:
        """Why the declared primary cannot take over, or an empty text."""
        link, former = self.link, self.former
        for end, account in ((link.origin, self.new), (link.copy, self.old)):
            if account and work.is_being_restored(account, end.name):
                return work.describe_restore(str(end), account, end.name)
        if former and not self.primary:
            return (
                f"{link.origin} does not exist, so it cannot take over from {link.copy}. Keep {link.copy} the primary."
            )
        if former and not holds.awaits_promotion(self.primary) and not holds.took_over(self.primary or {}, link.copy):
            return (
                f"{link.copy} was promoted, and {link.origin} has not become its mirror since. Deploy with "
                f"{link.copy} as the primary first, and then switch back."
            )
        return ""

    @property
    def is_cut_off(self) -> bool:
        state = (self.primary or {}).get("mirror") or {}
        return not 0 <= state.get("active", -1) < _SILENT

    @property
    def last_seq(self) -> int:
        return int((self.primary or {})["state"]["last_seq"])

    @property
    def behind(self) -> int:
        return int((self.former or {})["state"]["last_seq"]) - self.last_seq

    @property
    def old_consumers(self) -> Mapping[str, JSON]:
        return self.old.consumers.get(self.link.copy.name, {}) if self.old and self.former else {}

    @property
    def new_consumers(self) -> Mapping[str, JSON]:
        return self.new.consumers.get(self.link.origin.name, {})

    @property
    def is_planned_promotion(self) -> bool:
        """Whether the old primary is there, and the new one has yet to open. Both then number their messages alike."""
        return bool(self.former) and holds.awaits_promotion(self.primary)

    def consumers_to_carry(self, topology: Topology, up_to: int) -> dict[str, Carried]:
        """List the consumers to create at the new primary. No position of the old primary counts beyond `up_to`.

        A consumer that the new primary already has is among them only if a planned switch has to replace it.
        """
        to_carry = {}
        for name, wanted in self._consumers_wanted(topology, up_to).items():
            existing = self.new_consumers.get(name)
            if not existing:
                to_carry[name] = wanted
                continue
            replacement = carrying.in_place_of(existing, self.primary or {}, wanted)
            if replacement and self.is_planned_promotion:
                to_carry[name] = replacement
        return to_carry

    def _consumers_wanted(self, topology: Topology, up_to: int) -> dict[str, Carried]:
        """Take the consumers' positions from the old primary, or else from the checkpoint, or else from the start."""
        if self.former and self.old:
            return carrying.positions(self.old, self.link.copy, self.primary or {}, up_to)
        declared = (one for one in topology.consumers if one.stream == self.link.origin and not one.absent)
        found = {one.name: Carried(0, {"ack_policy": "explicit", **one.config}) for one in declared}
        saved = carrying.checkpoints(self.primary)
        return {**found, **{name: one.not_beyond(up_to) for name, one in saved.items()}}


def switched_by_others(topology: Topology, live: Mapping[Place, AccountSnapshot]) -> Iterator[Link]:
    """The standby links that have another primary than the declared one, although this run's failover has passed."""
    for link in (link for link in topology.present_links if link.standby and link.origin.place in live):
        pair = Pair(link, live[link.origin.place], live.get(link.copy.place))
        if holds.awaits_promotion(pair.primary) or (pair.former and pair.refusal):
            yield link


def fence(link: Link, former: JSON) -> Step:
    """Its subjects stay in the mark, in case none are declared."""
    config = closing.reopened(former["config"])
    marks = {ownership.FENCED: json.dumps(own_subjects(config)), ownership.PROMOTED: "", **terms.marks(link)}
    return detaching.update(str(link.copy), closing.closed(tails.without_tail_subject(config)), marks)


def is_fenced(former: JSON) -> bool:
    return ownership.FENCED in ownership.metadata(former) and closing.is_shut(former["config"])


def end_mirroring(topology: Topology, link: Link, primary: JSON) -> Step:
    """Only once it has stopped mirroring is its last sequence final, so it is not opened yet."""
    config = {key: value for key, value in primary["config"].items() if key not in ("mirror", "mirror_direct")}
    config["duplicate_window"] = duplicate_window({**config, **topology.streams[link.origin].config})
    marks = {ownership.PROMOTED: holds.OPENING, f"{ownership.LINK}{link.copy}": "", **terms.marks(link)}
    return detaching.update(str(link.origin), closing.shut(config), marks)


def open_to_publishers(topology: Topology, pair: Pair, promotion: Promotion) -> Step:
    link, primary = pair.link, pair.primary or {}
    declared = topology.streams[link.origin]
    config = {**primary["config"], **{key: declared.config[key] for key in OF_THE_PRIMARY if key in declared.config}}
    fenced = json.loads(ownership.metadata(pair.former).get(ownership.FENCED, "[]"))
    config["subjects"] = declared.subjects or fenced or primary["config"]["subjects"]
    return detaching.update(
        str(link.origin), config, {**carrying.checkpoint_marks(primary, {}), ownership.PROMOTED: str(promotion)}
    )


def durable_for(link: Link) -> Iterator[Step]:
    """It has to be there before the mirror, which would otherwise back off."""
    if link.durable:
        body = {"stream_name": link.origin.name, "config": {"durable_name": link.durable.name, **link.durable.config}}
        yield Step(link.path, f"CONSUMER.CREATE.{link.origin.name}.{link.durable.name}", body)


def as_mirror(link: Link, former: JSON, marks: Mapping[str, str]) -> JSON:
    """The config of the mirror that replaces the old primary. The marks of links that wait for a failback stay."""
    config = {key: value for key, value in former["config"].items() if key not in _NOT_OF_A_MIRROR}
    spent = (ownership.FENCED, ownership.CLOSED, ownership.TAIL, ownership.FIRST_SEQ, ownership.RESTORED)
    return ownership.with_marks({**config, "mirror": link.source}, {**dict.fromkeys(spent, ""), **marks})


def with_declared_limits(topology: Topology, link: Link, noted: JSON) -> JSON:
    """A mirror's config that an earlier run noted. The user may have changed the topology since, to make it fit."""
    declared = topology.streams[link.copy].config
    changed = {key: value for key, value in declared.items() if key not in (*_NOT_OF_A_MIRROR, "metadata")}
    return {**noted, **changed, "mirror": link.source}
