"""The rule of the gate: a request that destroys messages, or a consumer's position, needs proof or consent.

Whoever plans such a request gives it a warrant. Just before it is sent, `_client/gate.py` reads the stream again and
asks `refusal` whether the warrant still holds.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import NamedTuple, Union

from ..base import units
from ..nats.schema import JSON
from ..topology import derived_names
from . import closing, compare, losses, object_stores, replicas, sources, work
from .snapshot import AccountSnapshot

DELETE_STREAM, PURGE, DELETE_MESSAGE, UPDATE = "STREAM.DELETE", "STREAM.PURGE", "STREAM.MSG.DELETE", "STREAM.UPDATE"
DELETE_CONSUMER, RESET = "CONSUMER.DELETE", "CONSUMER.RESET"
_GUARDED = re.compile(
    rf"({'|'.join(map(re.escape, (DELETE_STREAM, PURGE, DELETE_MESSAGE, UPDATE, DELETE_CONSUMER, RESET)))})"
    r"\.([^.]+)(?:\.([^.]+))?"
)
# These take a node's replicas away without copying from them.
REMOVE_SERVER = "SERVER.REMOVE"
_REMOVES_PEER = re.compile(r"SERVER\.REMOVE|STREAM\.PEER\.REMOVE\.[^.]+")
_ANY_API_PREFIX = r"(?:\$JS|ACC)(?:\.[^.]+)*?\.API"
# The words that consent to deleting a stream so that another takes its name.
RECREATE = "allow: [recreate]"
_RUN_AGAIN = "Nothing was deleted. Run this again."


@dataclass(frozen=True)
class Consent:
    """The user has agreed, with these words. `life` is the `created` of the stream that the run saw."""

    words: str
    life: str


@dataclass(frozen=True)
class HeldElsewhere:
    """Once the stream was fenced at `last_seq`, each of its messages was found in the stream `holder`."""

    holder: str
    life: str
    last_seq: int


@dataclass(frozen=True)
class CopiedUpTo:
    """The link into `holder` owes it nothing up to this sequence. `life` is empty if the same plan makes the stream."""

    holder: str
    life: str
    sequence: int


@dataclass(frozen=True)
class KeptBy:
    """This other consumer keeps the stream's messages while one consumer is replaced."""

    consumer: str


@dataclass(frozen=True)
class CarriedAgain:
    """The old primary `holder` has a consumer of the same name, from which the deleted one is made anew."""

    holder: str


@dataclass(frozen=True)
class FromBackup:
    """The stream is an unfinished upload, so each of its messages is in the backup with this checksum."""

    sha256: str


@dataclass(frozen=True)
class UnusedChunks:
    """The origin has purged the `count` chunks that its copy holds on `subject`, and no object of the copy uses them.

    The copy's descriptions were read up to the sequence `read_to`, while its sources had the summary `sources`.
    """

    life: str
    sources: str
    subject: str
    count: int
    read_to: int


Warrant = Union[Consent, HeldElsewhere, CopiedUpTo, KeptBy, CarriedAgain, FromBackup, UnusedChunks]
KINDS = (Consent, HeldElsewhere, CopiedUpTo, KeptBy, CarriedAgain, FromBackup, UnusedChunks)


class Request(NamedTuple):
    """A request that has to pass the gate."""

    verb: str
    stream: str
    consumer: str
    body: JSON


def guarded(api: str, body: JSON | None = None) -> Request | None:
    """The request, if it is of a kind that can destroy something. `api` is the subject after the API prefix."""
    found = _GUARDED.fullmatch(api)
    return Request(found[1], found[2], found[3] or "", body or {}) if found else None


def is_guarded_subject(subject: str, api_prefix: str) -> bool:
    """Whether this is a guarded request to any JetStream: the connection's own, a domain's or an imported one."""
    found = re.match(rf"(?:{re.escape(api_prefix)}|{_ANY_API_PREFIX})\.(.*)", subject)
    return bool(found and (guarded(found[1]) or _REMOVES_PEER.fullmatch(found[1])))


def is_on_own_scratch(request: Request) -> bool:
    """Whether the request touches only what the collection made for a moment, which holds no message of a user."""
    if request.verb == PURGE:
        return request.body == {"filter": derived_names.idle_subject(request.stream)}
    if request.verb == DELETE_CONSUMER and derived_names.is_scratch(request.consumer):
        return True
    return derived_names.is_scratch(request.stream)


def consumer_to_read(request: Request, warrant: Warrant | None) -> str:
    """The name of the consumer whose info `refusal` needs. It is empty if none is needed."""
    if isinstance(warrant, KeptBy):
        return warrant.consumer
    return request.consumer if request.verb == RESET and not warrant else ""


def refusal(request: Request, warrant: Warrant | None, live: AccountSnapshot, consumer: JSON | None) -> str:
    """Why the request may not be sent, or an empty text. `live` holds its stream as it is now."""
    info = live.streams[request.stream]
    cost = _cost(request, live, consumer)
    if not cost:
        return ""
    if warrant is None:
        return f"this would {cost}, which the plan did not foresee. {_RUN_AGAIN}"
    if isinstance(warrant, (Consent, HeldElsewhere, CopiedUpTo, UnusedChunks)) and not _is_same_life(
        warrant.life, info
    ):
        return f"the stream has been created anew since this run looked at it, and this would {cost}. {_RUN_AGAIN}"
    if isinstance(warrant, UnusedChunks):
        is_proved = _are_still_unused(warrant, request, live)
        return (
            "" if is_proved else f"this would {cost}, which an object may use by now. They were kept. Run this again."
        )
    if not _covers(warrant, request, info, consumer):
        return f"this would {cost}, and the proof that they are held elsewhere no longer stands. {_RUN_AGAIN}"
    makes_way = isinstance(warrant, HeldElsewhere) or (isinstance(warrant, Consent) and warrant.words == RECREATE)
    return replicas.replacement_fault(info, live.version) if request.verb == DELETE_STREAM and makes_way else ""


def _cost(request: Request, live: AccountSnapshot, consumer: JSON | None) -> str:
    """What the request destroys, in words. It is empty if the stream and the consumer prove that to be nothing."""
    info = live.streams[request.stream]
    held = losses.Loss(info["state"]["messages"])
    if request.verb == UPDATE:
        return _cost_of_update(request.body, live)
    if request.verb == RESET and consumer and consumer["name"] == request.consumer:
        first_unacknowledged = consumer["ack_floor"]["stream_seq"] + 1
        if request.body.get("seq", 0) <= first_unacknowledged:
            return ""
    if request.verb in (RESET, DELETE_CONSUMER):
        return f"drop the position of consumer {request.consumer}"
    return f"delete the stream with its {held}" if request.verb == DELETE_STREAM else f"delete some of its {held}"


def _cost_of_update(after: JSON, live: AccountSnapshot) -> str:
    info = live.streams[after["name"]]
    changed = compare.differences(info["config"], after)
    if "sealed" in changed:
        return "seal the stream for good"
    lost = losses.of_stream(info, after, changed, live, copied_headers=False)
    return f"delete {losses.together(lost.values(), info['state']['messages'])}" if lost else ""


def _is_same_life(life: str, info: JSON) -> bool:
    return not life or units.epoch_nanoseconds(life) == units.epoch_nanoseconds(info["created"])


def _are_still_unused(warrant: UnusedChunks, request: Request, live: AccountSnapshot) -> bool:
    """Whether the request purges just these chunks, and nothing has happened to them since they were found unused."""
    if request.verb != PURGE or request.body.keys() != {"filter", "seq"} or request.body["filter"] != warrant.subject:
        return False
    if not object_stores.is_chunk_subject(request.stream, warrant.subject):
        return False
    config = live.streams[request.stream]["config"]
    is_same_copy = bool(sources.of(config)) and sources.summary(config) == warrant.sources
    has_grown = live.subject_counts.get(request.stream, {}).get(warrant.subject, 0) > warrant.count
    named = live.chunks_named.get(request.stream, (object_stores.ANY_CHUNKS,))
    is_named = warrant.subject in named or object_stores.ANY_CHUNKS in named
    return is_same_copy and not has_grown and not is_named and 1 < request.body["seq"] <= warrant.read_to + 1


def _covers(
    warrant: Consent | HeldElsewhere | CopiedUpTo | KeptBy | CarriedAgain | FromBackup,
    request: Request,
    info: JSON,
    consumer: JSON | None,
) -> bool:
    if isinstance(warrant, Consent):
        return True
    if isinstance(warrant, HeldElsewhere):
        is_unchanged = closing.is_shut(info["config"]) and info["state"]["last_seq"] == warrant.last_seq
        return request.verb == DELETE_STREAM and is_unchanged
    if isinstance(warrant, KeptBy):
        # Only an interest stream drops messages when a consumer goes.
        return request.verb == DELETE_CONSUMER and bool(consumer or info["config"]["retention"] != "interest")
    if isinstance(warrant, CarriedAgain):
        return request.verb == DELETE_CONSUMER and info["config"]["retention"] == "limits"
    if isinstance(warrant, FromBackup):
        return bool(warrant.sha256) and work.upload_of(info) == warrant.sha256
    # A server takes a purge up to sequence 0, and before 2.11 also up to 1, for a purge of everything.
    if "seq" not in request.body or (request.verb == PURGE and request.body["seq"] <= 1):
        return False
    # A purge and a reset name the first sequence that stays, and a delete names the one that goes.
    last_given_up = request.body["seq"] if request.verb == DELETE_MESSAGE else request.body["seq"] - 1
    return bool(last_given_up <= warrant.sequence)
