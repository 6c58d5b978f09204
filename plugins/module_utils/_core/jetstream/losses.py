"""Updates after which a stream holds fewer messages, and how many they cost."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ..base import units
from ..nats import subjects
from ..nats.fields import STREAM_FIELDS, Trait, names_with
from ..nats.schema import JSON
from ..nats.versions import KEEPS_FIRST_SEQ, Version
from ..topology.objects import filters_of
from .snapshot import AccountSnapshot

HEADER_FEATURES = names_with(Trait.ACTS_ON_STORED_HEADERS, STREAM_FIELDS)
_LIMITS = names_with(Trait.DELETES_IF_LOWERED, STREAM_FIELDS)


class Loss(NamedTuple):
    """A number of messages. `bound` is empty if it is exact, or else "up to" or "about"."""

    messages: int
    bound: str = ""

    def __str__(self) -> str:
        return f"{self.bound} {self.messages} message{'' if self.messages == 1 else 's'}".strip()


def of_stream(
    info: JSON, after: JSON, changed: list[str], live: AccountSnapshot, copied_headers: bool
) -> dict[str, Loss]:
    """What each changed key would delete. `copied_headers` says that stored messages may have a TTL or a schedule."""
    state, name = info["state"], after["name"]
    held = state["messages"]
    if not held:
        return {}
    unknown, found = Loss(held, "up to"), {}
    limit = {key: max(after.get(key, 0), 0) for key in _LIMITS}
    if 0 < limit["max_msgs"] < held:
        found["max_msgs"] = Loss(held - limit["max_msgs"])
    if 0 < limit["max_bytes"] < state["bytes"]:
        found["max_bytes"] = Loss(held - held * limit["max_bytes"] // state["bytes"], "about")
    if "max_age" in changed and is_aged(info, limit["max_age"], live.now):
        passed = live.expiring.get(name)
        found["max_age"] = Loss(min(passed, held), "up to" if state.get("num_deleted") else "") if passed else unknown
    if lowers_history(info, limit["max_msgs_per_subject"]):
        surplus = live.surplus.get(name)
        found["max_msgs_per_subject"] = unknown if surplus is None else Loss(surplus)
    if after.get("retention") == "interest":
        found["retention"] = unknown if state.get("consumer_count") else Loss(held)
    if copied_headers:
        found.update({key: unknown for key in HEADER_FEATURES if after.get(key)})
    return {key: loss for key, loss in found.items() if key in changed and loss.messages}


def may_cut(before: JSON, after: JSON) -> bool:
    """Whether this update of a stream's config can delete messages, whatever the stream holds now."""
    is_lowered = any(after.get(key, 0) > 0 and not 0 < before.get(key, 0) <= after[key] for key in _LIMITS)
    becomes_interest = after.get("retention") == "interest" and before.get("retention") != "interest"
    return is_lowered or becomes_interest or any(after.get(key) and not before.get(key) for key in HEADER_FEATURES)


def together(losses: Iterable[Loss], held: int) -> Loss:
    """Several limits may take the same messages."""
    first, *more = losses
    return Loss(min(held, sum(loss.messages for loss in (first, *more))), "up to") if more else first


def purges_at_start(config: JSON, version: Version) -> bool:
    """Whether the server empties this stream at each start, if it has a first_seq and still holds that message."""
    return version < KEEPS_FIRST_SEQ and config.get("storage") != "memory"


def is_aged(info: JSON, max_age: int, now: int) -> bool:
    state = info["state"]
    return bool(state["messages"]) and 0 < max_age < now - units.epoch_nanoseconds(state["first_ts"])


def lowers_history(info: JSON, most: int) -> bool:
    return 0 < most < info["state"]["messages"] and not 0 < info["config"].get("max_msgs_per_subject", 0) <= most


def of_interest(stream: JSON, consumer: JSON, kept: list[str], keepers: list[str], live: AccountSnapshot) -> Loss:
    """What an interest stream drops once this consumer reads only `kept`. Others still wait for all of `keepers`."""
    old, waiting = filters_of(consumer["config"]), consumer["num_pending"] + consumer["num_ack_pending"]
    if not waiting or all(_covered(subject, kept + keepers) for subject in old):
        return Loss(0)
    counts = live.subject_counts.get(stream["config"]["name"])
    if counts is None:
        return Loss(waiting, "up to")
    dropped = _count(counts, old, kept + keepers)
    return Loss(min(dropped, waiting), "up to" if len(live.consumers[stream["config"]["name"]]) > 1 else "")


def of_workqueue(stream: JSON, consumer: JSON, wanted: list[str], live: AccountSnapshot) -> Loss:
    """What a workqueue never delivers once this consumer reads `wanted`: all that lies behind its position."""
    old, state = filters_of(consumer["config"]), stream["state"]
    behind = min(state["messages"], consumer["delivered"]["stream_seq"] - state["first_seq"] + 1)
    if behind <= 0 or all(_covered(subject, old) for subject in wanted):
        return Loss(0)
    counts = live.subject_counts.get(stream["config"]["name"])
    return Loss(behind if counts is None else min(behind, _count(counts, wanted, old)), "up to")


def has_read_nothing(consumer: JSON, stream: JSON) -> bool:
    """Whether this consumer still waits for every stored message that its filter matches."""
    return bool(consumer["delivered"]["stream_seq"] < stream["state"]["first_seq"])


def _count(counts: Mapping[str, int], within: list[str], outside: list[str]) -> int:
    return sum(count for one, count in counts.items() if _covered(one, within) and not _covered(one, outside))


def _covered(subject: str, filters: list[str]) -> bool:
    return any(subjects.covers(one, subject) for one in filters)
