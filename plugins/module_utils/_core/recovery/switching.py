"""Decide what a standby link's two streams need, on the way from one primary to the other."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..base import units
from ..history.tracking import own_subjects
from ..jetstream import ownership
from ..jetstream.snapshot import AccountSnapshot
from ..nats.schema import JSON
from ..planning import holds
from ..planning.consumer_planner import START_KEYS
from ..planning.plan import Step
from ..topology import derived_names
from ..topology.model import Link, Topology
from ..topology.objects import Address
from ..topology.standbys import OF_THE_PRIMARY, duplicate_window
from . import detaching

# The two ends may drop a message for its age this far apart.
_EXPIRY_SLACK = 5 * units.SECOND
# A mirror that has heard nothing for this long is cut off, so waiting for it is of no use.
_SILENT = 10 * units.SECOND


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
        return self.state in ("equal", "aligned")

    def __str__(self) -> str:
        return f"{self.last_seq} {self.state}"


class Carried(NamedTuple):
    """A consumer's config, and the last sequence that it does not need again."""

    position: int
    config: JSON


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
    def former(self) -> JSON | None:
        """The other end, for as long as it is no mirror."""
        info = self.old.streams.get(self.link.copy.name) if self.old else None
        return info if holds.is_former_primary(self.link, self.primary, info) else None

    @property
    def refusal(self) -> str:
        link, former = self.link, self.former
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
    def holds_all_history(self) -> bool:
        """Whether the new primary reaches as far back as the old one."""
        old, new = (self.former or {})["state"], (self.primary or {})["state"]
        if not old["messages"] or new["first_seq"] <= old["first_seq"]:
            return True
        later = units.epoch_nanoseconds(new["first_ts"]) - units.epoch_nanoseconds(old["first_ts"])
        return bool((self.former or {})["config"]["max_age"] and new["messages"] and later < _EXPIRY_SLACK)

    @property
    def has_holes(self) -> bool:
        """Whether the new primary has reached the old one's end with fewer messages, and age does not explain it."""
        old, new = (self.former or {}), (self.primary or {})
        return not self.behind and not old["config"]["max_age"] and new["state"]["messages"] < old["state"]["messages"]

    def consumers_to_carry(self, topology: Topology, up_to: int) -> dict[str, Carried]:
        """From the old primary, or else from the checkpoint, or else from the start. None goes beyond `up_to`."""
        if self.former and self.old:
            found = durables_of(self.old, self.link.copy)
        else:
            declared = (one for one in topology.consumers if one.stream == self.link.origin and not one.absent)
            defaults = {"ack_policy": "explicit"}
            found = {one.name: Carried(0, {**defaults, **one.config}) for one in declared}
            found.update(checkpoints(self.primary))
        existing = self.new.consumers.get(self.link.origin.name, {})
        return {
            name: one._replace(position=min(one.position, up_to)) for name, one in found.items() if name not in existing
        }


def durables_of(account: AccountSnapshot, stream: Address) -> dict[str, Carried]:
    """The applications' durable consumers. Those that links read through stay with their links."""
    found = {}
    for name, info in account.consumers.get(stream.name, {}).items():
        config = info["config"]
        if config.get("durable_name") and config["ack_policy"] != "flow_control" and not config.get("sourcing"):
            floor = max(info["ack_floor"]["stream_seq"], config.get("opt_start_seq", 1) - 1)
            position = floor if info["num_ack_pending"] else info["delivered"]["stream_seq"]
            found[name] = Carried(position, ownership.with_marks(config, {}))
    return found


def checkpoints(info: JSON | None) -> dict[str, Carried]:
    marks = ownership.metadata(info).items()
    prefix = ownership.CHECKPOINT
    return {key.removeprefix(prefix): Carried(*json.loads(text)) for key, text in marks if key.startswith(prefix)}


def checkpoint_marks(standby: JSON, consumers: Mapping[str, Carried]) -> dict[str, str]:
    """The marks that replace the standby's earlier ones."""
    marks = {ownership.CHECKPOINT + name: "" for name in checkpoints(standby)}
    marks.update({ownership.CHECKPOINT + name: json.dumps(one, sort_keys=True) for name, one in consumers.items()})
    return marks


def carry(stream: Address, consumers: Mapping[str, Carried]) -> Iterator[Step]:
    """A mirror keeps its origin's sequences, so a start there is exact."""
    for name, (position, old) in consumers.items():
        config = {key: value for key, value in old.items() if key not in (*START_KEYS, "num_replicas", "name")}
        config.update(durable_name=name, deliver_policy="by_start_sequence", opt_start_seq=position + 1)
        body = {"stream_name": stream.name, "config": ownership.with_marks(config, {ownership.CARRIED: "true"})}
        yield Step(f"consumer {stream}/{name}", f"CONSUMER.CREATE.{stream.name}.{name}", body)


def fence(link: Link, former: JSON) -> Step:
    """Its subjects stay in the mark, in case none are declared."""
    config = former["config"]
    subjects = ownership.metadata(former).get(ownership.FENCED) or json.dumps(own_subjects(config))
    return detaching.update(
        str(link.copy), detaching.shut(config), {ownership.FENCED: subjects, ownership.PROMOTED: ""}
    )


def is_fenced(former: JSON) -> bool:
    config = former["config"]
    return ownership.FENCED in ownership.metadata(former) and not own_subjects(config) and not config.get("sources")


def end_mirroring(topology: Topology, link: Link, primary: JSON) -> Step:
    """Only once it has stopped mirroring is its last sequence final, so it is not opened yet."""
    config = {key: value for key, value in primary["config"].items() if key not in ("mirror", "mirror_direct")}
    config["duplicate_window"] = duplicate_window({**config, **topology.streams[link.origin].config})
    marks = {ownership.PROMOTED: holds.OPENING, f"{ownership.LINK}{link.copy}": ""}
    return detaching.update(str(link.origin), detaching.shut(config), marks)


def open_to_publishers(topology: Topology, pair: Pair, promotion: Promotion) -> Step:
    link, primary = pair.link, pair.primary or {}
    declared = topology.streams[link.origin]
    config = {**primary["config"], **{key: declared.config[key] for key in OF_THE_PRIMARY if key in declared.config}}
    fenced = json.loads(ownership.metadata(pair.former).get(ownership.FENCED, "[]"))
    config["subjects"] = declared.subjects or fenced or primary["config"]["subjects"]
    return detaching.update(
        str(link.origin), config, {**checkpoint_marks(primary, {}), ownership.PROMOTED: str(promotion)}
    )


def taking_tail(config: JSON, takes: bool) -> JSON:
    """The primary's config with or without the subject on which the old primary's last messages arrive."""
    pattern = f"{derived_names.tail_prefix(config['name'])}.>"
    plain = {key: value for key, value in config.items() if key != "subject_transform"}
    subjects = [subject for subject in config["subjects"] if subject != pattern]
    if not takes:
        return {**plain, "subjects": subjects}
    return {**plain, "subjects": [*subjects, pattern], "subject_transform": {"src": pattern, "dest": ">"}}


def durable_for(link: Link) -> Iterator[Step]:
    """It has to be there before the mirror, which would otherwise back off."""
    if link.durable:
        body = {"stream_name": link.origin.name, "config": {"durable_name": link.durable.name, **link.durable.config}}
        yield Step(link.path, f"CONSUMER.CREATE.{link.origin.name}.{link.durable.name}", body)


def as_mirror(link: Link, former: JSON, marks: Mapping[str, str]) -> Sequence[Step]:
    """No update makes a mirror. The marks of the links that wait for a failback stay."""
    left_out = (*OF_THE_PRIMARY, "sources", "first_seq", "subject_transform")
    config = {key: value for key, value in former["config"].items() if key not in left_out}
    gone = dict.fromkeys((ownership.FENCED, ownership.FIRST_SEQ, ownership.RESTORED), "")
    body, label = ownership.with_marks({**config, "mirror": link.source}, {**gone, **marks}), f"stream {link.copy}"
    return Step(label, f"STREAM.DELETE.{link.copy.name}"), Step(label, f"STREAM.CREATE.{link.copy.name}", body)
