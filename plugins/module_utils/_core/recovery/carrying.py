"""Carry consumers from one stream to another that has the same messages under the same sequences."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from ..base import units
from ..jetstream import ownership
from ..jetstream.losses import Loss
from ..jetstream.snapshot import AccountSnapshot
from ..jetstream.warrants import CarriedAgain
from ..nats.schema import JSON
from ..planning.consumer_planner import START_KEYS
from ..planning.plan import Step
from ..topology.objects import Address, filters_of

# The clients' ordered consumers have names too, and stay for five minutes.
_SHORT_LIVED = 5 * 60 * units.SECOND
_STARTS_LATE = ("new", "last", "by_start_time")


class Carried(NamedTuple):
    """A consumer's config, and the last sequence that it does not need again. A checkpoint stores these two."""

    position: int
    config: JSON

    def not_beyond(self, sequence: int) -> Carried:
        return self._replace(position=min(self.position, sequence))


def is_an_applications(config: JSON) -> bool:
    """Whether a consumer is an application's durable. Those that links read through stay with their links."""
    return bool(config.get("durable_name")) and config["ack_policy"] != "flow_control" and not config.get("sourcing")


def long_lived_ephemerals(consumers: Mapping[str, JSON]) -> list[str]:
    """Name the consumers that are not carried, although an application seems to use them as it would a durable."""
    return [
        name
        for name, info in consumers.items()
        if not info["config"].get("durable_name") and not info["config"].get("sourcing")
        if info["config"].get("inactive_threshold", 0) > _SHORT_LIVED
    ]


def positions(account: AccountSnapshot, primary: Address, standby: JSON, up_to: int) -> dict[str, Carried]:
    """Where the primary's consumers have to go on at its standby. A position counts only up to `up_to`.

    A primary that was created anew never had the standby's older messages. Its consumers cannot have read those, so
    the checkpoint stands for as long as the standby holds any that the checkpoint has not passed.
    """
    saved, found = checkpoints(standby), {}
    never_had = _last_that_primary_never_had(account.streams[primary.name], standby)
    for name, info in account.consumers.get(primary.name, {}).items():
        if not is_an_applications(info["config"]):
            continue
        config = ownership.with_marks(info["config"], {})
        saved_position = saved[name].position if name in saved else 0
        if max(saved_position, standby["state"]["first_seq"] - 1) < never_had:
            found[name] = Carried(saved_position, config)
        else:
            found[name] = Carried(position_of(info, account.streams[primary.name]), config).not_beyond(up_to)
    return found


def to_checkpoint(account: AccountSnapshot, primary: Address, standby: JSON) -> dict[str, Carried]:
    """The positions to save. A consumer is read after its stream, so it may be beyond that stream's last sequence."""
    delivered = (info["delivered"]["stream_seq"] for info in account.consumers.get(primary.name, {}).values())
    return positions(account, primary, standby, max([account.streams[primary.name]["state"]["last_seq"], *delivered]))


def position_of(consumer: JSON, stream: JSON) -> int:
    """A consumer has one start, so it goes on from its first message that is not acknowledged."""
    config = consumer["config"]
    delivered = consumer["delivered"]
    if not consumer["num_ack_pending"]:
        return int(delivered["stream_seq"])
    floor = consumer["ack_floor"]["stream_seq"]
    if not floor and config.get("deliver_policy") in _STARTS_LATE and _gets_every_sequence(consumer, stream):
        # Older servers show no floor until the first acknowledgement. The number of deliveries tells where it began.
        return int(max(delivered["stream_seq"] - delivered["consumer_seq"], 0))
    return int(max(floor, config.get("opt_start_seq", 1) - 1))


def _gets_every_sequence(consumer: JSON, stream: JSON) -> bool:
    return filters_of(consumer["config"]) == [">"] and not stream["state"].get("num_deleted")


def in_place_of(existing: JSON, standby: JSON, wanted: Carried) -> Carried | None:
    """Decide what replaces a consumer that the standby already has under the same name. None lets that one stay.

    The clients of both ends share the name from now on, so the consumer goes on from the earlier of both positions.
    A consumer that a killed run has carried, and that nobody has read from, has no position of its own.
    """
    own_position = position_of(existing, standby)
    if not is_carried_and_unread(existing):
        wanted = wanted.not_beyond(own_position)
    has_same_filters = sorted(filters_of(existing["config"])) == sorted(filters_of(wanted.config))
    return None if has_same_filters and wanted.position == own_position else wanted


def is_carried_and_unread(consumer: JSON) -> bool:
    return ownership.CARRIED in ownership.metadata(consumer) and not consumer["delivered"]["consumer_seq"]


def _last_that_primary_never_had(primary: JSON, standby: JSON) -> int:
    held = standby["state"]
    if not held["messages"]:
        return 0
    is_younger = units.epoch_nanoseconds(primary["created"]) > units.epoch_nanoseconds(held["last_ts"])
    if is_younger and primary["state"]["last_seq"] < held["last_seq"]:
        return int(held["last_seq"])
    return ownership.first_ever(primary) - 1


def redelivered(consumer: JSON, stream: JSON, position: int) -> Loss:
    """How many messages that the consumer has acknowledged it gets again, if it goes on after `position`."""
    # A consumer that is to start at a later sequence counts as having come that far.
    reached = min(consumer["delivered"]["stream_seq"], stream["state"]["last_seq"])
    passed = reached - max(position, stream["state"]["first_seq"] - 1)
    is_exact = _gets_every_sequence(consumer, stream)
    count = max(passed - consumer["num_ack_pending"], 0)
    return Loss(count, "" if is_exact or not count else "up to")


def checkpoints(info: JSON | None) -> dict[str, Carried]:
    marks = ownership.metadata(info).items()
    prefix = ownership.CHECKPOINT
    return {key.removeprefix(prefix): Carried(*json.loads(text)) for key, text in marks if key.startswith(prefix)}


def checkpoint_marks(standby: JSON, consumers: Mapping[str, Carried]) -> dict[str, str]:
    """The marks that replace the standby's earlier ones."""
    marks = {ownership.CHECKPOINT + name: "" for name in checkpoints(standby)}
    marks.update({ownership.CHECKPOINT + name: json.dumps(one, sort_keys=True) for name, one in consumers.items()})
    return marks


def make_way(stream: Address, names: Iterable[str], old_primary: Address) -> Iterator[Step]:
    """The steps that delete these consumers of a standby, so that those of the old primary can take their place."""
    for name in names:
        warrant = CarriedAgain(str(old_primary))
        yield Step(f"consumer {stream}/{name}", f"CONSUMER.DELETE.{stream.name}.{name}", warrant=warrant)


def carry(stream: Address, stream_config: JSON, consumers: Mapping[str, Carried]) -> Iterator[Step]:
    """The steps that create these consumers on this stream, each just after its position."""
    for name, (position, old) in consumers.items():
        config = {key: value for key, value in old.items() if key not in (*START_KEYS, "name")}
        config.update(durable_name=name, deliver_policy="by_start_sequence", opt_start_seq=position + 1)
        # Only on a limits stream may a consumer have fewer replicas than its stream. It can never have more.
        if stream_config["retention"] != "limits" or config.get("num_replicas", 0) > stream_config["num_replicas"]:
            config.pop("num_replicas", None)
        body = {"stream_name": stream.name, "config": ownership.with_marks(config, {ownership.CARRIED: "true"})}
        yield Step(f"consumer {stream}/{name}", f"CONSUMER.CREATE.{stream.name}.{name}", body)
